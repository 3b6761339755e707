"""Suspends each job on the manager that runs while its queued ancestor does not.

It resumes none. An operator resumes its own children, in its own order and with their new node selectors.
"""

from hub.api.resources import Key
from hub.controllers.manager.events import Events
from hub.controllers.runtime.controller import Context, Controller
from hub.jobs.ancestry import reason_to_suspend
from hub.jobs.job import Job
from hub.kube.jobs.ancestors import queued_ancestors
from hub.lifecycle.status.notices import Notice

_RECHECK_SECONDS = 1


class ChildJobs(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._events = context.use(Events)
        self.queue = context.work_queue("suspending a child job", self._check, 4)
        context.topics.child_job_changed.subscribe(self._changed)

    def _changed(self, job: Job) -> None:
        if self._runs_without_quota(job):
            self.queue.add(job.meta.key)

    def _runs_without_quota(self, job: Job) -> bool:
        """By the caches."""
        if job.suspended or job.result or job.fault or job.meta.deleting:
            return False
        ancestors = self._manager_jobs.queued_ancestors(job, self._config)
        if not ancestors or any(each.fault for each in ancestors) or not reason_to_suspend(ancestors):
            return False
        return self._config_cache.manages(job.meta.namespace) and not job.is_exempt

    async def _check(self, key: Key) -> None:
        """Jobs of several kinds can have one name."""
        for informer in self._manager_jobs.jobs.values():
            if (job := informer.get(key)) and self._runs_without_quota(job) and not self._has_own_quota(job):
                await self._suspend(job)

    def _has_own_quota(self, job: Job) -> bool:
        """It was queued before it was given an owner."""
        workload = self._workload_cache.get(job.workload_key)
        return workload is not None and workload.source_uid == job.meta.uid

    async def _suspend(self, job: Job) -> None:
        # The child of a job that has just been unsuspended can reach its cache first, and nobody might resume it.
        meta, kind = job.meta, job.kind
        ancestors = await queued_ancestors(
            self._manager, self._config_cache.kinds, self._config, meta.namespace, meta.controller
        )
        if not (ancestors and (why := reason_to_suspend(ancestors))):
            self.queue.add_after(meta.key, _RECHECK_SECONDS)
            return
        self._manager_jobs.jobs[kind.name].wrote(await self._manager.patch(kind.resource, meta, kind.suspending(True)))
        self._events.tell(kind.resource, meta, Notice(False, "Suspended", f"The job is suspended, since {why}"))
