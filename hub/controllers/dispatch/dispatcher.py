"""Makes one worker hold what the hub has committed for it.

A create can arrive late, from a call that timed out or a leader that was paused, so a create
starts nothing: the job is made suspended, and is released only by a later, committed decision.
Where the hub may not patch jobs, the create itself has to wait for that decision.
Only the job of a record's own attempt is touched here. Any other is for the garbage collector.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.edit_forwarder import EditForwarder
from hub.controllers.dispatch.job_removal import JobRemover
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.dispatch.remote_workloads import RemoteWorkloadDispatcher
from hub.controllers.pods.log_keeper import LogKeeper
from hub.controllers.runtime.rush import Rush
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ConflictError, NotFoundError
from hub.jobs.job import Job
from hub.jobs.remote.remote_job import difference, hold, release_patch, remote_job
from hub.kube.patches import patched
from hub.lifecycle.model.records import Attempt, State
from hub.lifecycle.model.workload import Workload
from hub.store.leader.lease import Lease

_CALLS_AT_ONCE = 8
_SPARE_CALLS = 4
# People delete a job and apply it again at once. The old copy's pods get this long to go.
_PATIENCE_FOR_NAME = timedelta(minutes=1)


class Dispatcher:
    def __init__(
        self,
        session: WorkerSession,
        origin: str,
        manager_jobs: ManagerJobs,
        workload_cache: WorkloadCache,
        dirty_set: DirtySet,
        lease: Lease,
        collect_garbage: Callable[[str], None],
        reference_copier: ReferenceCopier,
        fleet_limits: FleetLimits,
        logs: LogKeeper,
        rush: Rush,
        edits: EditForwarder,
    ) -> None:
        self._session = session
        self._origin = origin
        self._manager_jobs = manager_jobs
        self._workload_cache = workload_cache
        self._dirty_set = dirty_set
        self._collect_garbage = collect_garbage
        self._copies = RemoteWorkloadDispatcher(session, origin, manager_jobs, dirty_set, self._create_there)
        self._reference_copier = reference_copier
        self._fleet_limits = fleet_limits
        self._rush = rush
        self._edits = edits
        self._supplied: dict[Key, str] = {}
        """Attempts that could not be held back until their copies were made, and have them now."""
        self._checked: dict[Key, str] = {}
        """UIDs of jobs that the worker was seen to store as they were sent, until their release."""
        self.queue: WorkQueue[Key] = WorkQueue(
            f"call to {session.name}", self._act, lease, _CALLS_AT_ONCE, spare=_SPARE_CALLS, on_fault=dirty_set.fault
        )
        self._remover = JobRemover(session, manager_jobs, dirty_set, logs, self.queue)

    def has_remote_workload(self, key: Key) -> bool:
        return self._session.workloads.get(key) is not None

    async def _act(self, key: Key) -> None:
        workload = self._workload_cache.get(key)
        if workload and self._is_only_tidying(workload) and self._rush.holds_back(self.queue, key):
            return
        is_here = workload and workload.attempt and workload.attempt.worker == self._session.name
        if workload and workload.attempt and is_here and not self._session.blind_to(workload.job_kind):
            await self._act_on_job(workload, workload.attempt)
        if self._session.queued:
            await self._copies.act(key, self._workload_cache.get(key))

    def _is_only_tidying(self, workload: Workload) -> bool:
        """Somebody may be waiting for the logs of a failure, or for the name of a job that they have deleted."""
        return workload.state is State.SUCCEEDED and self._manager_jobs.job_of(workload) is not None

    async def _act_on_job(self, workload: Workload, attempt: Attempt) -> None:
        if workload.state not in (State.ADMITTED, State.RUNNING):
            self._supplied.pop(workload.key, None)
            self._checked.pop(workload.key, None)
            self._edits.forget(workload.key)
            await self._remover.remove(workload, attempt)
        elif attempt.id in self._dirty_set.refusals:
            return
        elif (remote := self._session.job_of(workload)) is None:
            if attempt.awaits_create:
                await self._create_released(workload, attempt)
            elif workload.state is State.ADMITTED and self._session.can_release(workload):
                await self._create(workload, attempt)
        elif workload.state is State.RUNNING and not remote.meta.deleting:
            if not (remote.released or self._is_as_sent(workload, attempt, remote)):
                return
            is_supplied = await self._supply(workload, attempt, remote)
            if is_supplied and not remote.released:
                await self._release(workload, attempt, remote)
            elif is_supplied:
                await self._edits.forward(workload, remote)

    async def _create_released(self, workload: Workload, attempt: Attempt) -> None:
        """While the call is under way, the cycle must not take the absence of the job for the end of the attempt."""
        latest = self._workload_cache.latest(workload.key)
        if latest and latest.live_attempt == attempt:
            self._session.starting.add(attempt.id)
            try:
                await self._create(workload, attempt)
            finally:
                self._session.starting.discard(attempt.id)
                if (latest := self._workload_cache.latest(workload.key)) and latest.state is State.STOPPING:
                    self._dirty_set.attempt_changed(attempt.id)

    async def _create(self, workload: Workload, attempt: Attempt) -> None:
        job = self._manager_jobs.job_of(workload)
        if job is None or workload.reservation is None:
            return
        if lack := self._session.lacks(job.kind):
            self._refused(attempt, lack, passing=True)
            return
        if violation := self._reference_copier.pod_security_violation(job):  # It was edited after its admission.
            self._refused(attempt, violation, passing=True)
            return
        if blocker := self._session.name_blocker(workload):
            self._refused(attempt, blocker, passing=True)
            return
        if self._session.occupant(workload) and datetime.now(UTC) < attempt.assigned_at + _PATIENCE_FOR_NAME:
            self._collect_garbage(self._session.name)
            self.queue.add_after(workload.key, 0.5)
            return
        resource = job.kind.resource
        manifest = remote_job(job, self._origin, attempt.id, workload.reservation.grants())
        if attempt.awaits_create:
            manifest = patched(manifest, release_patch(job.kind, workload.key.name, queued=attempt.queued))
        elif attempt.queued:
            hold(manifest, attempt.id)
        try:
            # A create that starts the job leaves no moment in which to look at what the worker made of it.
            created = await self._create_there(resource, manifest, dry_run=attempt.awaits_create)
            changed = difference(manifest, Job.of(job.kind, created))
            if attempt.awaits_create and not changed:
                created = await self._create_there(resource, manifest)
        except ConflictError:
            # The first try of this very create may have landed although its answer did not.
            found = await self._session.cluster.get(resource, job.meta.key)
            if found is None:
                raise
            if Job.of(job.kind, found).attempt != attempt.id:
                self._refused(attempt, f"it already has another {resource.kind} named {job.meta.key}")
        except ClusterError as error:
            # Giving up is safe even if the create did land, unless it was one that starts the job.
            if attempt.awaits_create and not error.refused:
                raise
            self._session.doubt(error)
            self._refused(attempt, str(error), passing=not error.refused)
        else:
            if changed:
                self._refused(attempt, changed)
                if not attempt.awaits_create:
                    await self._session.delete(Job.of(job.kind, created))
                return
            self._session.jobs[job.kind.name].wrote(created)
            if not attempt.awaits_create:
                self._checked[workload.key] = created["metadata"]["uid"]

    def _is_as_sent(self, workload: Workload, attempt: Attempt, remote: Job) -> bool:
        """The answer to the create may have been lost, or have gone to an earlier leader."""
        if self._checked.get(workload.key) == remote.meta.uid:
            return True
        job = self._manager_jobs.job_of(workload)
        if job is None or workload.reservation is None:
            return False
        if changed := difference(remote_job(job, self._origin, attempt.id, workload.reservation.grants()), remote):
            self._refused(attempt, changed)
        return changed is None

    async def _create_there(self, resource: Resource, manifest: Json, *, dry_run: bool = False) -> Json:
        try:
            return await self._session.cluster.create(resource, manifest, dry_run=dry_run)
        except NotFoundError:
            if not self._fleet_limits.of(self._session.name).copies:
                raise
        await self._reference_copier.make_namespace(self._session, manifest["metadata"]["namespace"])
        return await self._session.cluster.create(resource, manifest, dry_run=dry_run)

    async def _supply(self, workload: Workload, attempt: Attempt, remote: Job) -> bool:
        """The job owns its copies, so they come after it and, where the hub may patch, before its release."""
        had_its_turn = remote.released and (self._session.can_release(workload) or workload.timing.readiness_changed_at)
        if (
            had_its_turn
            or self._supplied.get(workload.key) == attempt.id
            or not self._fleet_limits.of(attempt.worker).copies
        ):
            return True
        try:
            await self._reference_copier.copy_for(self._session, remote, workload.demand.references)
        except ClusterError as error:
            if not error.is_rejection:
                raise
            self._refused(attempt, str(error))
            return False
        if remote.released:
            self._supplied[workload.key] = attempt.id
        return True

    async def _release(self, workload: Workload, attempt: Attempt, remote: Job) -> None:
        resource = remote.kind.resource
        patch = release_patch(remote.kind, workload.key.name, queued=attempt.queued)
        try:
            # The worker's own controller is writing the status just now, which is no reason to fail.
            released = await self._session.cluster.patch(resource, remote.meta, patch, if_unchanged=False)
        except ClusterError as error:
            if not error.status or isinstance(error, NotFoundError):
                raise
            self._session.doubt(error)
            if not error.refused:
                raise  # The patch may have landed behind a 502, and then the job is running.
            self._refused(attempt, str(error))
        else:
            self._checked.pop(workload.key, None)
            self._session.jobs[remote.kind.name].wrote(released)

    def _refused(self, attempt: Attempt, why: str, *, passing: bool = False) -> None:
        self._dirty_set.refused(attempt.id, f"Worker {attempt.worker} did not take the job: {why}", passing=passing)
