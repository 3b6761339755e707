"""Finds out whether a job that was created some time ago, and has no record yet, will still get one.

Its expectation must stay for as long as it may. Without that, the job would be outside its submission and its cap.
"""

from hub.controllers.backlog.expectations import CreateExpectations
from hub.controllers.runtime.controller import Context
from hub.lifecycle.model.backlog import CreateExpectation


class LateJobs:
    def __init__(self, context: Context, expectations: CreateExpectations) -> None:
        self._manager = context.replica.manager
        self._config_cache = context.replica.config_cache
        self._manager_jobs = context.manager_jobs
        self._workload_cache = context.workload_cache
        self._expectations = expectations
        self._lookups = context.work_queue("looking for a created job", self._look_up, 2)

    def may_still_come(self, expectation: CreateExpectation, uid: str) -> bool:
        """However slow the watch or the cycle is."""
        if (jobs := self._manager_jobs.jobs.get(expectation.job_kind)) is None:
            return False
        job = jobs.get(expectation.key)
        if job is None or job.meta.uid != uid:
            # Unknown is not gone. After a restore of the manager, the cache ignores even the answer to the create.
            self._lookups.add((expectation.id, uid))
            return True
        if job.meta.deleting or job.result or self._workload_cache.get(job.workload_key):
            return False
        return job.backlog_id == expectation.id and self._config_cache.manages(job.meta.namespace)

    async def _look_up(self, created: tuple[str, str]) -> None:
        job_id, uid = created
        if (expectation := self._expectations.get(job_id)) is None:
            return
        resource = self._manager_jobs.jobs[expectation.job_kind].resource
        found = await self._manager.metadata(resource, expectation.key)
        if found is None or found.uid != uid:
            self._expectations.job_is_gone(job_id)
