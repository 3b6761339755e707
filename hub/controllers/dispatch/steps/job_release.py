"""Releases a remote job on one worker: the call that lets it start, once the cycle has committed that it may."""

from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.dispatch.steps.job_creation import not_taken
from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, NotFoundError
from hub.jobs.job import Job
from hub.jobs.remote.remote_job import awaits_resumption, release_patch, resumption_patch
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.workload import Workload


class JobReleaser:
    def __init__(self, context: Context, session: WorkerSession, rejections: RejectionReporter) -> None:
        self._reference_copier = context.use(ReferenceCopier)
        self._fleet_limits = context.use(FleetLimits)
        self._session = session
        self._rejections = rejections
        self._supplied: dict[Key, str] = {}
        """Attempts that could not be held back until their copies were made, and have them now."""

    async def copy_references(self, workload: Workload, attempt: Attempt, remote: Job) -> bool:
        """The job owns its copies, so they come after it and, where the hub may patch, before its release."""
        had_its_turn = remote.released and (self._session.can_release(workload) or workload.timing.readiness_changed_at)
        takes_copies = self._fleet_limits.of(attempt.worker).copies
        if had_its_turn or self._supplied.get(workload.key) == attempt.id or not takes_copies:
            return True
        try:
            await self._reference_copier.copy_for(self._session, dict.fromkeys(workload.demand.references, (remote,)))
        except ClusterError as error:
            if not error.is_rejection:
                raise
            self._rejections.report(attempt.id, not_taken(attempt, str(error)))
            return False
        if remote.released:
            self._supplied[workload.key] = attempt.id
        return True

    async def release(self, workload: Workload, attempt: Attempt, remote: Job) -> None:
        await self._patch(attempt, remote, release_patch(remote.kind, workload.key.name, queued=attempt.queued))

    async def resume(self, attempt: Attempt, remote: Job) -> bool:
        """The second step, for a kind that a worker's queue starts only in part. False if none was due."""
        is_due = attempt.queued and awaits_resumption(remote)
        if is_due:
            await self._patch(attempt, remote, resumption_patch(remote.kind))
        return is_due

    async def _patch(self, attempt: Attempt, remote: Job, patch: Json) -> None:
        try:
            # The worker's own controller is writing the status just now, which is no reason to fail.
            released = await self._session.cluster.patch(remote.kind.resource, remote.meta, patch, if_unchanged=False)
        except ClusterError as error:
            if not error.status or isinstance(error, NotFoundError):
                raise
            self._session.doubt(error)
            if not error.refused:
                raise  # The patch may have landed behind a 502, and then the job is running.
            self._rejections.report(attempt.id, not_taken(attempt, str(error)))
        else:
            self._session.jobs.wrote(remote.kind, released)

    def forget(self, key: Key) -> None:
        self._supplied.pop(key, None)
