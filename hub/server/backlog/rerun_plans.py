"""Tells `hub rerun` which jobs a selection means, and why it must skip some. It changes nothing."""

from collections import defaultdict
from dataclasses import asdict
from typing import Annotated, Literal

from aiohttp import web
from pydantic import Field

from hub.api.aggregated.backlog import Skip
from hub.api.model import Json, Model, Name
from hub.api.selectors import selects
from hub.jobs.registry import JobKinds
from hub.lifecycle.model.backlog import GroupState
from hub.lifecycle.model.records import State
from hub.server.aggregated import failure
from hub.server.backlog.part import ID, JobId
from hub.server.user_request import STATEMENT_SECONDS, UserRequest, selector_in
from hub.store.db.database import Database, Transaction
from hub.store.queries import reruns

_NAMED = 20
_WAITING = (GroupState.WAITING.value, GroupState.HELD.value, State.SUSPENDED.value)
_PUBLIC = ("id", "jobKind", "name", "endedAt", "submission", "firstSubmissionId", "size", "finishedUid")
_START_OF_BACKLOG = "0/-1"


class PlanRequest(Model):
    jobs: Annotated[list[Annotated[str, Field(pattern=r"^[-A-Za-z0-9./]{1,510}$")]], Field(max_length=1000)] = []  # noqa: RUF012
    selector: Annotated[str, Field(max_length=4096)] = ""
    submission: Name | Literal[""] = ""
    workload_id: JobId | Literal[""] = ""
    failed: bool = False
    after: Annotated[str, Field(pattern=rf"^({ID}|[0-9]{{1,18}}/-?[0-9]{{1,9}})$")] = reruns.NIL
    """The last answer's `next`: the id of a workload, and after those a group and a number in the backlog."""


class RerunPlans:
    def __init__(self, kinds: JobKinds, database: Database) -> None:
        self._kinds = kinds
        self._database = database

    async def page(self, request: UserRequest, asked: PlanRequest) -> Json:
        if not (asked.jobs or asked.selector or asked.submission):
            raise failure(web.HTTPBadRequest, "name a job, a selector or a submission")
        selector = selector_in(asked.selector)
        names = [job.rpartition("/")[2] for job in asked.jobs]
        scope = await request.viewer.required_scope(request.namespace)
        wanted = reruns.Wanted(scope, asked.submission, names, selector, skips_successes=asked.failed and not names)
        page = _Page(self._kinds, asked, wanted)
        async with request.viewer.turn(), self._database.aside(STATEMENT_SECONDS) as transaction:
            if asked.submission and not await reruns.has_submission(transaction, wanted):
                why = f'there is no submission "{asked.submission}" in the namespace "{request.namespace}"'
                raise failure(web.HTTPNotFound, why)
            following = await (page.of_backlog if "/" in asked.after else page.of_workloads)(transaction)
        return page.to_json() | {"next": following}


class _Page:
    def __init__(self, kinds: JobKinds, asked: PlanRequest, wanted: reruns.Wanted) -> None:
        self._kinds = kinds
        self._asked = asked
        self._wanted = wanted
        self._said_kinds = defaultdict[str, list[str]](list)
        for kind, _, name in (job.rpartition("/") for job in asked.jobs):
            self._said_kinds[name].append(kind.lower())
        self._items: list[Json] = []
        self._skipped: list[Json] = []
        self._found: set[str] = set()

    async def of_workloads(self, transaction: Transaction) -> str:
        found = await reruns.workloads(transaction, self._wanted, self._asked.after)
        for job in found:
            self._add(job, is_superseded=job["latestId"] != job["id"])
        return found[-1]["id"] if len(found) == reruns.PAGE else _START_OF_BACKLOG

    async def of_backlog(self, transaction: Transaction) -> str | None:
        wanted, (group, number) = self._wanted, map(int, self._asked.after.split("/"))
        states = [] if wanted.skips_successes else [GroupState.CANCELLED.value]
        if wanted.names or wanted.selector:
            states += [*_WAITING, GroupState.REFUSED.value]
        elif self._asked.after == _START_OF_BACKLOG:  # There may be a million, and the groups have counted them.
            for why, among in ((Skip.NOT_ENDED, _WAITING), (Skip.REFUSED, [GroupState.REFUSED.value])):
                if jobs := await reruns.count_in_backlog(transaction, wanted, among):
                    first = await reruns.in_backlog(transaction, wanted, among, (group, number), _NAMED)
                    self._skipped.append({"why": why, "jobs": jobs, "names": [job["name"] for job in first]})
        found = await reruns.in_backlog(transaction, wanted, states, (group, number))
        for job in found:
            has_run_since = job["endedAt"] and job["latestEnd"] and job["latestEnd"] > job["endedAt"]
            if job["latestId"] != job["id"]:  # Else it has just been created.
                self._add(job, is_superseded=bool(has_run_since or (job["endedAt"] and job["isInUse"])))
        return f"{found[-1]['groupId']}/{found[-1]['number']}" if len(found) == reruns.PAGE else None

    def to_json(self) -> Json:
        kinds = filter(None, map(self._kinds.get, {job["jobKind"] for job in self._items}))
        resources = {kind.name: asdict(kind.resource) for kind in kinds}
        return {"items": self._items, "skipped": self._skipped, "found": sorted(self._found), "resources": resources}

    def _add(self, job: Json, *, is_superseded: bool) -> None:
        """A name or a selector means the latest job of each name. A submission means its own."""
        asked, name = self._asked, job["name"]
        said = [kind for kind in self._said_kinds[name] if not kind or self._kinds.is_called(job["jobKind"], kind)]
        if (asked.jobs and not said) or not selects(self._wanted.selector, job["labels"] or {}):
            return
        if is_superseded and not (asked.submission or asked.workload_id == job["id"]):
            return
        self._found.update(f"{kind}/{name}".lstrip("/") for kind in said)
        if asked.workload_id and (is_superseded or asked.workload_id != job["id"]):
            self._skipped = self._skipped or [{"why": Skip.SUPERSEDED, "jobs": 1, "names": [name]}]
        elif why := self._hindrance(job):
            self._skipped.append({"why": why, "jobs": 1, "names": [name]})
        else:
            self._items.append({field: job[field] for field in _PUBLIC})

    def _hindrance(self, job: Json) -> Skip | None:
        if job["endedAt"] is None:
            return Skip.REFUSED if job["state"] == GroupState.REFUSED else Skip.NOT_ENDED
        if self._asked.failed and job["state"] != State.FAILED:
            return Skip.NOT_FAILED
        if job["isInUse"]:
            return Skip.NAME_IN_USE
        return Skip.NOT_KEPT if job["size"] is None or not self._kinds.get(job["jobKind"]) else None
