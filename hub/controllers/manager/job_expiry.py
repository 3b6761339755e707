"""Deletes jobs from the manager some time after they have finished. Their history stays in Postgres.

These are the backlog's jobs, and those with a time to live that their operator skips because of `managedBy`.
"""

from datetime import timedelta

from hub import clock
from hub.api.resources import Key
from hub.controllers.manager.budget import ManagerBudget
from hub.controllers.runtime.call_budget import Priority
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.controllers.runtime.work_queue import WorkQueue
from hub.jobs.job import Job


class JobExpiry(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._keep = self._config.backlog.keep_finished
        self.queue = WorkQueue("deleting a finished job", self._expire, context.use(ManagerBudget).calls)
        context.topics.committed.subscribe(self._committed)

    def _committed(self, committed: Committed) -> None:
        for key in filter(self._finished, committed.keys):
            self.queue.add(key, Priority.CLEAN_UP)

    def _finished(self, key: Key) -> Job | None:
        """With its record closed, so that nothing more is wanted of it."""
        job = None if self._workload_cache.get(key) else self._manager_jobs.job(key)
        return job if job and job.result and not job.meta.deleting and self._limits(job) else None

    def _limits(self, job: Job) -> list[timedelta]:
        return [limit for limit in (self._keep if job.backlog_id else None, job.time_to_live) if limit is not None]

    async def _expire(self, key: Key) -> None:
        if (job := self._finished(key)) is None:
            return
        seen = self._manager_jobs.objects.get(key)
        # The Workload has the hub's own clock, and the job a worker's.
        finished_at = (seen and seen.finished_at()) or job.finished_at() or job.meta.created_at
        if (seconds := (finished_at + min(self._limits(job)) - clock.now()).total_seconds()) > 0:
            self.queue.add_after(key, seconds, Priority.CLEAN_UP)
        else:
            await self._manager.delete(job.kind.resource, job.meta)
