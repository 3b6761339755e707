"""Creates jobs of the backlog on the manager, if their submitter still could."""

import asyncio
from collections.abc import Coroutine
from typing import NamedTuple

import orjson
import structlog

from hub.api import keys
from hub.api.meta import key_of
from hub.api.resources import Key
from hub.controllers.backlog.expectations import CreateExpectations
from hub.controllers.runtime.controller import Vetting
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.errors import ClusterError, ConflictError, RefusalKind
from hub.jobs.kind import JobKind
from hub.jobs.manifest import annotation
from hub.jobs.paths import descend
from hub.kube.client import Cluster
from hub.kube.reviews import is_allowed
from hub.lifecycle.model.backlog import CreateExpectation, JobGroup
from hub.store.backlog.feeding import Row

log = structlog.get_logger()


class CreationResult(NamedTuple):
    refusals: dict[str, str]
    """By job: why the manager will not have it."""
    hindrance: str
    """What held up jobs that may yet be created."""


class _Refusal(NamedTuple):
    """The manager will not have the job."""

    why: str


class _Hindrance(NamedTuple):
    """It may pass."""

    why: str


class Creation:
    def __init__(
        self, manager: Cluster, manager_jobs: ManagerJobs, expectations: CreateExpectations, vet: Vetting
    ) -> None:
        self._manager = manager
        self._manager_jobs = manager_jobs
        self._expectations = expectations
        self._vet = vet

    def begin(self, group: JobGroup, rows: list[Row]) -> Coroutine[None, None, CreationResult]:
        """The expectations are issued at once, so that a change to the group can revoke them."""
        group_key = group.group_key
        for row in rows:
            key = Key(group_key.namespace, row.name)
            self._expectations.issue(
                CreateExpectation(row.id, group_key.job_kind, key, group.submitted_at, group_key, group.verdict)
            )
        return self._create_all(group, rows)

    async def _create_all(self, group: JobGroup, rows: list[Row]) -> CreationResult:
        kind = self._manager_jobs.kinds.get(group.group_key.job_kind)
        assert kind
        if hindrance := await self._lack_of_right(kind, group):
            for row in rows:
                self._expectations.revoke(row.id)
            return CreationResult({}, hindrance)
        results = await asyncio.gather(*(self._create(kind, group, row) for row in rows))
        by_job = dict(zip((row.id for row in rows), results, strict=True))
        refusals = {job_id: result.why for job_id, result in by_job.items() if isinstance(result, _Refusal)}
        hindrances = (result.why for result in results if isinstance(result, _Hindrance))
        return CreationResult(refusals, next(hindrances, ""))

    async def _lack_of_right(self, kind: JobKind, group: JobGroup) -> str | None:
        resource, namespace = kind.resource, group.group_key.namespace
        attributes = {"verb": "create", "group": resource.group, "resource": resource.plural, "namespace": namespace}
        try:
            if await is_allowed(self._manager, group.caller, attributes):
                return None
        except ClusterError as error:
            return _hindrance("its jobs", error)
        return f'User "{group.caller["user"]}" may no longer create {resource.plural} in {namespace}'

    async def _create(self, kind: JobKind, group: JobGroup, row: Row) -> _Refusal | _Hindrance | None:
        if row.id not in self._expectations:
            return None  # Its group has been changed meanwhile.
        failure: _Refusal | _Hindrance | None
        try:
            failure = await self._send(kind, group, row)
        except ClusterError as error:
            may_pass = not error.is_rejection or error.kind is RefusalKind.QUOTA_EXCEEDED
            failure = _Hindrance(_hindrance(row.name, error)) if may_pass else _Refusal(str(error))
        except Exception as error:
            log.info("cannot create a job of the backlog", job=row.name, error=repr(error))
            failure = _Refusal(f"it is not a valid {kind.resource.kind}")
        if failure:
            self._expectations.revoke(row.id)
        return failure

    async def _send(self, kind: JobKind, group: JobGroup, row: Row) -> _Refusal | None:
        manifest = orjson.loads(row.manifest)
        labels = descend(manifest, "metadata.labels")
        if group.group_key.priority_class:
            labels[keys.PRIORITY_CLASS] = group.group_key.priority_class
        descend(manifest, "metadata.annotations").pop(keys.HOLD, None)  # Its group has been released since.
        if rejection := await self._vet(kind, manifest, group.caller["user"]):
            return _Refusal(rejection)
        labels[keys.SUBMISSION] = group.submission
        descend(manifest, "metadata.annotations")[keys.BACKLOG_ID] = row.id
        try:
            created = await self._manager.create(kind.resource, manifest, strict=True)
        except ConflictError as error:
            # An earlier try may have landed although its answer did not.
            if (found := await self._manager.get(kind.resource, key_of(manifest))) is None:
                raise
            if annotation(found, keys.BACKLOG_ID) != row.id:
                return _Refusal(str(error))
            created = found
        self._expectations.created(row.id, created["metadata"]["uid"])
        self._manager_jobs.jobs[kind.name].wrote(created)
        if annotation(created, keys.BACKLOG_ID) != row.id:
            raise ClusterError(f"a policy changed the annotation {keys.BACKLOG_ID}, which keeps its place", 500)
        return None


def _hindrance(what: str, error: ClusterError) -> str:
    """Without an answer, the text names the hub's own servers."""
    return f"The manager does not take {what} just now: {error if error.status else 'it gave no answer'}"
