"""Makes each job on the manager show its run: suspended while it waits, then its progress and result."""

from datetime import UTC, datetime

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.connections import Connections
from hub.controllers.ledger import Ledger
from hub.controllers.submissions import Submissions
from hub.controllers.work_queue import WorkQueue
from hub.jobs.job import Job
from hub.kube.client import Cluster
from hub.kube.patches import replacing
from hub.lifecycle.records import WAITING, Attempt, State, Workload
from hub.store.lease import Lease

# Progress is gathered for this long, so a short job costs one status write and a busy one no more than one a second.
_PROGRESS_SECONDS = 1


class JobWriter:
    def __init__(
        self,
        manager: Cluster,
        submissions: Submissions,
        ledger: Ledger,
        connections: Connections,
        lease: Lease,
    ) -> None:
        self._manager = manager
        self._submissions = submissions
        self._ledger = ledger
        self._connections = connections
        self.queue: WorkQueue[Key] = WorkQueue("job write", self._write, lease, 16)

    async def _write(self, key: Key) -> None:
        workload = self._ledger.get(key)
        job = self._submissions.job_of(workload) if workload else None
        if workload is None or job is None or job.result or job.meta.deleting:
            return
        if workload.state in WAITING or workload.state is State.ADMITTED:
            await self._show_waiting(workload, job)
        elif workload.attempt and (workload.state is State.RUNNING or workload.final_status):
            await self._show_run(workload, workload.attempt, job)

    async def _show_waiting(self, workload: Workload, job: Job) -> None:
        if not job.suspended:
            job = await self._set_running(job, None)
        if job.managed_by != keys.MULTIKUEUE:
            return  # Its status belongs to the manager's own controller.
        status = job.kind.idle(job.manifest(), datetime.now(UTC))
        if status == job.status():
            return
        # What is left of an earlier attempt goes at once. A job that is about to start needs nothing.
        has_run = workload.attempt and job.status()
        if has_run or (workload.state in WAITING and self.queue.has_waited(workload.key, _PROGRESS_SECONDS)):
            await self._write_status(job, status)

    async def _show_run(self, workload: Workload, attempt: Attempt, job: Job) -> None:
        if job.running_attempt != attempt.id and not job.suspended_by_user:
            job = await self._set_running(job, attempt.id)
        if workload.final_status:
            await self._write_status(job, job.kind.conclusion(job.manifest(), workload.final_status, datetime.now(UTC)))
            return
        session = self._connections.session(attempt.worker)
        remote = session.job_of(workload) if session else None
        if remote and not job.suspended:
            status = job.kind.progress(job.manifest(), remote.status())
            if status != job.status() and self.queue.has_waited(workload.key, _PROGRESS_SECONDS):
                await self._write_status(job, status)

    async def _set_running(self, job: Job, attempt: str | None) -> Job:
        changes = job.kind.control_patch(suspend=attempt is None)
        return await self._patch(job, changes | {"metadata": {"annotations": {keys.ATTEMPT: attempt}}})

    async def _write_status(self, job: Job, status: Json) -> None:
        await self._patch(job, {"status": replacing(job.status(), status)}, "status")

    async def _patch(self, job: Job, changes: Json, subresource: str = "") -> Job:
        resource = job.kind.resource
        manifest = await self._manager.patch(resource, job.meta, changes, subresource)
        self._submissions.jobs[resource.kind].wrote(manifest)
        return Job.of(job.kind, manifest)
