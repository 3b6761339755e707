"""Makes each job on the manager follow its record: suspended while it waits, and running once it may.

A job that runs on a worker also gets its progress and result from there.
"""

from hub import clock
from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.manager.budget import ManagerBudget
from hub.controllers.manager.pod_writer import PodWriter
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.topics import Committed
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.workers.connections import Connections
from hub.errors import ClusterError
from hub.jobs import elastic
from hub.jobs.edits.reapply import BY_SERVER_SIDE_APPLY
from hub.jobs.job import Job
from hub.jobs.kind import Result
from hub.jobs.kinds.pod import POD
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.start import start
from hub.kube.jobs.field_ownership import disown
from hub.kube.patches import replacing
from hub.lifecycle.model.records import WAITING, Attempt, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.observation import Rejection
from hub.lifecycle.transitions.state_machine import shows_pods

# Progress is gathered for this long, so a short job costs one status write and a busy one no more than one a second.
_PROGRESS_SECONDS = 1


class JobWriter(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._rejections = RejectionReporter(context)
        budget = context.use(ManagerBudget)
        self.queue = WorkQueue(
            "job write", self._write, budget.calls, priority_of=budget.priority_of, on_fault=self._dirty_set.fault
        )
        self._pods = PodWriter(context, self._rejections, self.queue)
        context.topics.committed.subscribe(self._committed)

    def _committed(self, committed: Committed) -> None:
        for key in committed.keys:
            self.queue.add(key)

    async def _write(self, key: Key) -> None:
        async with self._manager_jobs.writing(self, key):
            await self._follow_record(key)

    async def _follow_record(self, key: Key) -> None:
        await self._pods.write(key)
        workload = self._workload_cache.get(key)
        job = self._manager_jobs.job_of(workload) if workload else None
        if workload is None or job is None or job.result or job.fault or job.kind is POD:
            return
        attempt = workload.attempt
        if attempt and attempt.is_local and workload.state is State.STOPPING:
            await self._suspend(job)
        elif job.meta.deleting:
            if workload.live_attempt is None and shows_pods(job):
                # Someone's finalizer may be waiting for this.
                await self._write_status(job, job.kind.outcomes.progress(job.manifest(), {}))
        elif workload.state in WAITING or workload.state in (State.RESERVED, State.ADMITTED):
            await self._show_waiting(workload, job)
        elif attempt and attempt.is_local and workload.state is State.RUNNING:
            await self._run_here(workload, attempt, job)
        elif attempt and (workload.state is State.RUNNING or workload.final_status):
            await self._show_run(workload, attempt, await self._start(workload, attempt, job))

    async def _show_waiting(self, workload: Workload, job: Job) -> None:
        job = await self._suspend(job)
        job = await self._edit(job, job.as_submitted())
        if job.managed_by != keys.MULTIKUEUE:
            return  # Its status belongs to the manager's own controller.
        status = job.kind.outcomes.idle(job.manifest(), clock.now())
        if status == job.status():
            return
        # What is left of an earlier attempt goes at once. A job that is about to start needs nothing.
        has_run = workload.attempt and job.status()
        if has_run or (workload.state is not State.ADMITTED and self.queue.has_waited(workload.key, _PROGRESS_SECONDS)):
            await self._write_status(job, status)

    async def _run_here(self, workload: Workload, attempt: Attempt, job: Job) -> None:
        try:
            started = await self._start(workload, attempt, job)
            if started is not job and started.suspended:
                raise ClusterError(f"a webhook kept it suspended; the hub needs `skip` on webhooks.{keys.HUB}", 403)
        except ClusterError as error:
            if not error.is_rejection:
                raise
            self._rejections.report(attempt.id, Rejection(f"The manager did not start the job: {error}"))

    async def _show_run(self, workload: Workload, attempt: Attempt, job: Job) -> None:
        if workload.final_status:
            await self._conclude(workload, workload.final_status, job)
            return
        session = self._connections.session(attempt.worker)
        remote = session.job_of(workload) if session else None
        if remote and not job.suspended:
            status = job.kind.outcomes.progress(job.manifest(), remote.status())
            if status != job.status() and self.queue.has_waited(workload.key, _PROGRESS_SECONDS):
                await self._write_status(job, status)

    async def _conclude(self, workload: Workload, remote: Json, job: Job) -> None:
        kind, now = job.kind, clock.now()
        try:
            await self._write_status(job, kind.outcomes.conclusion(job.manifest(), remote, now))
        except (ClusterError, LookupError, TypeError, AttributeError) as error:
            if isinstance(error, ClusterError) and not error.is_rejection:
                raise
            # The worker's details are not to be had, but the result must still arrive.
            bare = kind.outcomes.ended(Result(workload.state is State.SUCCEEDED, workload.cause.message), now)
            await self._write_status(job, kind.outcomes.conclusion(job.manifest(), bare, now))

    async def _start(self, workload: Workload, attempt: Attempt, job: Job) -> Job:
        if job.running_attempt == attempt.id or job.suspended_by_user or attempt.id in self._rejections:
            return job
        if attempt.is_local:
            job = await self._suspend(job)
        grants = workload.reservation.grants() if workload.reservation else {}
        if not attempt.is_local:
            grants = {name: (pods, PodSetInfo()) for name, (pods, _) in grants.items()}
        elif elastic.is_elastic(job):
            grants = elastic.gated(grants, attempt.id)
        manifest = job.as_submitted()
        start(job.kind, manifest, attempt.id, grants)
        if (session := self._connections.session(attempt.worker)) and not session.can_release(workload):
            manifest["metadata"]["annotations"][keys.NO_EDITS] = attempt.id
        job = await self._edit(job, manifest)
        if job.meta.annotations.get(keys.CREATED_SUSPENDED) == BY_SERVER_SIDE_APPLY:
            disowned = await disown(self._manager, job.kind.resource, job.meta.key)
            job = (disowned and self._manager_jobs.jobs[job.kind.name].wrote(disowned)) or job
        return job

    async def _suspend(self, job: Job) -> Job:
        if job.suspended:
            return job
        return await self._patch(job, job.kind.suspending(True) | {"metadata": {"annotations": {keys.ATTEMPT: None}}})

    async def _edit(self, job: Job, wanted: Json) -> Job:
        current = job.manifest()
        if not (changes := replacing(current, wanted)):
            return job
        started = {field: None for field in job.kind.start_marks if field in job.status()}
        if started and any(
            a.template != b.template for a, b in zip(*map(job.kind.roles, (current, wanted)), strict=True)
        ):
            job = await self._patch(job, {"status": started}, "status")
        return await self._patch(job, changes)

    async def _write_status(self, job: Job, status: Json) -> None:
        await self._patch(job, {"status": replacing(job.status(), status) if status else None}, "status")

    async def _patch(self, job: Job, changes: Json, subresource: str = "") -> Job:
        resource = job.kind.resource
        manifest = await self._manager.patch(resource, job.meta, changes, subresource)
        return self._manager_jobs.jobs[job.kind.name].wrote(manifest) or Job.of(job.kind, manifest)
