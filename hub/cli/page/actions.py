"""Cancels, holds, releases and reruns for the page, with the same functions and rights as the commands."""

from typing import Self
from uuid import UUID

from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hub.api.model import Json
from hub.cli.changes import changing
from hub.cli.changes.selection import Selection
from hub.cli.page.reports import check_namespace
from hub.cli.rerun.rerunning import rerun
from hub.errors import ConfigError
from hub.kube.client import Cluster

_CHANGES = {"cancel": changing.cancel, "hold": changing.hold, "release": changing.release}
ACTIONS = (*_CHANGES, "rerun")


class _Job(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: str
    name: str
    id: UUID
    """Of the workload that was shown, since its name may have gone to another job by now."""


class _Target(BaseModel):
    model_config = ConfigDict(extra="forbid")

    namespace: str
    job: _Job | None = None
    submission: str = ""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if bool(self.job) == bool(self.submission):
            raise ValueError("give either a job or a submission")
        return self

    @property
    def selection(self) -> Selection:
        if self.job is None:
            return Selection(submission=self.submission)
        return Selection((f"{self.job.kind}/{self.job.name}",), workload_id=str(self.job.id))


class Actions:
    def __init__(self, manager: Cluster) -> None:
        self._manager = manager

    async def act(self, request: web.Request) -> web.Response:
        target, action = _target(await request.read()), request.match_info["action"]
        return web.json_response(await (self._change(action, target) if action in _CHANGES else self._rerun(target)))

    async def _change(self, action: str, target: _Target) -> Json:
        outcome = await _CHANGES[action](self._manager, target.namespace, target.selection)
        return _result(outcome.in_backlog + outcome.on_manager, [(r.text, r.is_error) for r in outcome.remarks])

    async def _rerun(self, target: _Target) -> Json:
        done = await rerun(self._manager, target.namespace, target.selection, failed=target.job is None)
        remarks = [(each.text, each.is_error) for each in done.skipped]
        return _result(done.jobs, remarks + [(warning, False) for warning in done.warnings])


def _target(body: bytes) -> _Target:
    try:
        target = _Target.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"{'.'.join(map(str, first['loc'])) or 'the request'}: {first['msg']}") from None
    check_namespace(target.namespace)
    return target


def _result(jobs: int, remarks: list[tuple[str, bool]]) -> Json:
    problems = [text for text, is_error in remarks if is_error]
    return {"jobs": jobs, "problems": problems, "notes": [text for text, is_error in remarks if not is_error]}
