"""Deletes from one worker the job of an attempt that must stop, or has ended."""

from functools import partial

from hub import clock
from hub.api.resources import PODS, Key
from hub.controllers.pods.log_keeper import LogKeeper
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.workers.caches.pod_tracker import AttemptKey
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.jobs.job import Job
from hub.jobs.pod_groups.pod_job import PodJob
from hub.lifecycle.model.records import FINISHED, Attempt
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.observation import Rejection, Step

# A preemptor looks for another victim once one cannot be stopped. An error that a retry mends must not cause that.
_SECONDS_OF_ERRORS = 10


class JobRemover:
    def __init__(
        self,
        session: WorkerSession,
        manager_jobs: ManagerJobs,
        rejections: RejectionReporter,
        logs: LogKeeper,
        queue: WorkQueue[Key],
    ) -> None:
        self._session = session
        self._manager_jobs = manager_jobs
        self._rejections = rejections
        self._logs = logs
        self._queue = queue
        self._failing_since: dict[str, float] = {}
        """By attempt."""

    async def remove(self, workload: Workload, attempt: Attempt) -> None:
        try:
            await self._delete(workload, attempt)
        except ClusterError as error:
            if error.status and workload.live_attempt:
                since = self._failing_since.setdefault(attempt.id, clock.monotonic())
                if error.refused or clock.monotonic() > since + _SECONDS_OF_ERRORS:
                    message = f"Worker {attempt.worker} did not delete the job: {error}"
                    self._rejections.report(attempt.id, Rejection(message, step=Step.STOP))
            raise
        if self._failing_since.pop(attempt.id, None):
            self._rejections.withdraw(attempt.id)

    async def _delete(self, workload: Workload, attempt: Attempt) -> None:
        remote = self._session.job_of(workload)
        if remote is None:
            if workload.live_attempt:
                await self._delete_pods(AttemptKey(workload.key.namespace, attempt.id))
        elif seconds := self._seconds_for_logs(workload, remote):
            self._queue.add_after(workload.key, seconds)
        elif self._awaits_mirror(workload):
            return
        elif isinstance(remote, PodJob) and isinstance(job := self._manager_jobs.job_of(workload), PodJob):
            await self._session.jobs.pods.delete(remote.members, job.members)
        else:
            await self._session.delete(remote)

    async def _delete_pods(self, key: AttemptKey) -> None:
        """They are left behind when someone deletes the job with --cascade=orphan."""
        for pod in self._session.pods.report(key).live:
            if not pod.meta.deleting:
                await self._session.cluster.delete(PODS, pod.meta)

    def _seconds_for_logs(self, workload: Workload, remote: Job) -> float:
        """It stays for readers only if it holds no quota, and its pods are still shown on the manager."""
        if seconds := self._logs.seconds_needed(remote, partial(self._queue.add, workload.key)):
            return seconds
        job = self._manager_jobs.job_of(workload)
        can_be_read = workload.state in FINISHED and not workload.live_attempt and job and not job.meta.deleting
        return self._logs.seconds_for_readers(remote) if can_be_read else 0

    def _awaits_mirror(self, workload: Workload) -> bool:
        """Until the manager has the result, the remote job is its only copy outside the database."""
        job = self._manager_jobs.job_of(workload)
        if job is None:
            return bool(workload.final_status and self._manager_jobs.blind_to(workload.job_kind))
        if isinstance(job, PodJob):
            remote = self._session.job_of(workload)
            return bool(workload.live_attempt and isinstance(remote, PodJob) and job.lacks_an_end_of(remote))
        return bool(workload.final_status and job.result is None and not job.meta.deleting)
