"""Makes one worker hold what the hub has committed for it: creates, releases, edits and removes.

Only the job of a record's own attempt is touched here. Any other is for the garbage collector.
"""

from hub.api.resources import Key
from hub.controllers.dispatch.steps.edit_forwarder import EditForwarder
from hub.controllers.dispatch.steps.job_creation import JobCreator
from hub.controllers.dispatch.steps.job_release import JobReleaser
from hub.controllers.dispatch.steps.job_removal import JobRemover
from hub.controllers.dispatch.steps.job_resizer import JobResizer
from hub.controllers.dispatch.steps.pod_dispatcher import PodDispatcher
from hub.controllers.dispatch.steps.remote_workloads import RemoteWorkloadReconciler
from hub.controllers.pods.log_keeper import LogKeeper
from hub.controllers.runtime.call_budget import CallBudget, Priority
from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.workers.session import WorkerSession
from hub.jobs.job import Job
from hub.jobs.kinds.pod import POD
from hub.lifecycle.model.phases import Admitted, Running, Searching
from hub.lifecycle.model.records import Attempt, State
from hub.lifecycle.model.workload import Workload

_PLACES = 8
_SPARE_PLACES = 4


class WorkerReconciler:
    """It lasts as long as its session."""

    def __init__(
        self, context: Context, session: WorkerSession, rejections: RejectionReporter, logs: LogKeeper
    ) -> None:
        self._manager_jobs = context.manager_jobs
        self._workload_cache = context.workload_cache
        self._session = session
        self._rejections = rejections
        budget = CallBudget(context.lease, _PLACES, spare=_SPARE_PLACES)
        self.queue = WorkQueue(
            f"call to {session.name}", self._act, budget, priority_of=self._priority, on_fault=context.dirty_set.fault
        )
        self._creator = JobCreator(context, session, rejections, self.queue)
        self._releaser = JobReleaser(context, session, rejections)
        self._edits = EditForwarder(session, context.manager_jobs, context.topics.notice)
        self._resizer = JobResizer(context, session, rejections)
        self._remover = JobRemover(session, context.manager_jobs, rejections, logs, self.queue)
        self._pods = PodDispatcher(context, session, rejections, self.queue)
        self._remote_workloads = RemoteWorkloadReconciler(context, session, rejections)

    def forget(self, key: Key) -> None:
        """Its attempt on this worker has ended."""
        for step in (self._creator, self._releaser, self._edits, self._resizer, self._pods):
            step.forget(key)

    async def _act(self, key: Key) -> None:
        workload = self._workload_cache.get(key)
        is_here = workload and workload.attempt and workload.attempt.worker == self._session.name
        if workload and workload.attempt and is_here and not self._session.blind_to(workload.job_kind):
            await self._act_on_job(workload, workload.attempt)
        if self._session.queued:
            await self._remote_workloads.act(key, self._workload_cache.get(key))

    def _priority(self, key: Key) -> Priority:
        """Somebody may be waiting for the logs of a failure, or for the name of a job that they have deleted."""
        workload = self._workload_cache.get(key)
        if workload is None or (workload.state is State.SUCCEEDED and self._manager_jobs.job_of(workload)):
            return Priority.CLEAN_UP
        return Priority.DISPATCH if isinstance(workload.phase, Searching | Admitted) else Priority.URGENT

    async def _act_on_job(self, workload: Workload, attempt: Attempt) -> None:
        if not isinstance(workload.phase, Admitted | Running):
            self.forget(workload.key)
            await self._remover.remove(workload, attempt)
        elif attempt.id in self._rejections:
            return
        elif workload.job_kind == POD.name:
            await self._pods.dispatch(workload, attempt)
        elif (remote := self._session.job_of(workload)) is None:
            if workload.may_be_created:
                await self._creator.create_released(workload, attempt)
            elif isinstance(workload.phase, Admitted) and self._session.can_release(workload):
                await self._creator.create(workload, attempt)
        elif isinstance(workload.phase, Running) and not remote.meta.deleting:
            await self._let_run(workload, attempt, remote)

    async def _let_run(self, workload: Workload, attempt: Attempt, remote: Job) -> None:
        if not (remote.released or self._creator.is_as_sent(workload, attempt, remote)):
            return
        if not await self._releaser.copy_references(workload, attempt, remote):
            return
        if not remote.released:
            await self._releaser.release(workload, attempt, remote)
        elif not await self._releaser.resume(attempt, remote):
            await self._edits.forward(workload, await self._resizer.resize(workload, attempt, remote))
