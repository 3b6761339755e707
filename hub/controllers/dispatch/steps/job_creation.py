"""Creates the remote job of an attempt on one worker.

A create can arrive late, from a call that timed out or a leader that was paused, so a create starts nothing:
the job is made suspended. Where the hub may not patch jobs, the create itself has to wait for the committed
decision to release it.
"""

from datetime import timedelta

from hub import clock
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ConflictError
from hub.jobs.job import Job
from hub.jobs.remote.remote_job import difference, hold, release_patch, remote_job, resumption_patch
from hub.kube.patches import patched
from hub.lifecycle.model.records import Attempt, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.slices import job_marks
from hub.lifecycle.transitions.observation import Rejection

# People delete a job and apply it again at once. The old job's pods get this long to go.
NAME_TIMEOUT = timedelta(minutes=1)


class JobCreator:
    def __init__(
        self, context: Context, session: WorkerSession, rejections: RejectionReporter, queue: WorkQueue[Key]
    ) -> None:
        self._origin = context.origin
        self._config_cache = context.replica.config_cache
        self._manager_jobs = context.manager_jobs
        self._workload_cache = context.workload_cache
        self._dirty_set = context.dirty_set
        self._collector = context.use(GarbageCollector)
        self._reference_copier = context.use(ReferenceCopier)
        self._session = session
        self._rejections = rejections
        self._queue = queue
        self._checked: dict[Key, str] = {}
        """UIDs of jobs that the worker was seen to store as they were sent, until their release."""

    async def create_released(self, workload: Workload, attempt: Attempt) -> None:
        """While the call is under way, the cycle must not take the absence of the job for the end of the attempt."""
        self._session.starting.add(attempt.id)
        try:
            await self.create(workload, attempt)
        finally:
            self._session.starting.discard(attempt.id)
            if (committed := self._workload_cache.get(workload.key)) and committed.state is State.STOPPING:
                self._dirty_set.attempt_changed(attempt.id)

    async def create(self, workload: Workload, attempt: Attempt) -> None:
        job, session = self._manager_jobs.job_of(workload), self._session
        if job is None or workload.reservation is None:
            return
        # It may have been edited since its admission, and the worker may have changed.
        obstacle = session.lacks(job.kind) or self._config_cache.pod_security_violation(job)
        if obstacle := obstacle or session.name_blocker(workload):
            self._rejections.report(attempt.id, not_taken(attempt, obstacle, passing=True))
        elif session.jobs.occupant(workload) and clock.now() < attempt.assigned_at + NAME_TIMEOUT:
            self._collector.queue.add(session.name)
            self._queue.add_after(workload.key, 0.5)
        else:
            manifest = remote_job(job, self._origin, attempt.id, workload.reservation.grants())
            manifest = patched(manifest, job_marks(session.slices_of(workload).bound))
            if attempt.awaits_create:
                manifest = patched(manifest, release_patch(job.kind, workload.key.name, queued=attempt.queued))
                manifest = patched(manifest, resumption_patch(job.kind))
            elif attempt.queued:
                hold(manifest, attempt.id)
            await self._send(workload.key, attempt, job, manifest)

    def is_as_sent(self, workload: Workload, attempt: Attempt, remote: Job) -> bool:
        """The answer to the create may have been lost, or have gone to an earlier leader."""
        if self._checked.get(workload.key) == remote.meta.uid:
            return True
        job = self._manager_jobs.job_of(workload)
        if job is None or workload.reservation is None:
            return False
        if changed := difference(remote_job(job, self._origin, attempt.id, workload.reservation.grants()), remote):
            self._rejections.report(attempt.id, not_taken(attempt, changed))
        return changed is None

    def forget(self, key: Key) -> None:
        self._checked.pop(key, None)

    async def _send(self, key: Key, attempt: Attempt, job: Job, manifest: Json) -> None:
        resource, session, create = job.kind.resource, self._session, self._reference_copier.create_in_namespace
        try:
            # A create that starts the job leaves no moment in which to look at what the worker made of it.
            created = await create(session, resource, manifest, dry_run=attempt.awaits_create)
            changed = difference(manifest, Job.of(job.kind, created))
            if attempt.awaits_create and not changed:
                created = await create(session, resource, manifest)
        except ConflictError:
            # The first try of this very create may have landed although its answer did not.
            found = await session.cluster.get(resource, job.meta.key)
            if found is None:
                raise
            if Job.of(job.kind, found).attempt != attempt.id:
                why = f"it already has another {resource.kind} named {job.meta.key}"
                self._rejections.report(attempt.id, not_taken(attempt, why))
        except ClusterError as error:
            # Giving up is safe even if the create did land, unless it was one that starts the job.
            if attempt.awaits_create and not error.refused:
                raise
            session.doubt(error)
            self._rejections.report(attempt.id, not_taken(attempt, str(error), passing=not error.refused))
        else:
            if changed:
                self._rejections.report(attempt.id, not_taken(attempt, changed))
                if not attempt.awaits_create:
                    await session.delete(Job.of(job.kind, created))
                return
            session.jobs.wrote(job.kind, created)
            if not attempt.awaits_create:
                self._checked[key] = created["metadata"]["uid"]


def not_taken(attempt: Attempt, why: str, *, passing: bool = False) -> Rejection:
    return Rejection(f"Worker {attempt.worker} did not take the job: {why}", passing)
