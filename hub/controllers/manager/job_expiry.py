"""Deletes jobs from the manager some time after they have finished. Their history stays in Postgres.

These are the backlog's jobs, and those with a time to live that their operator skips because of `managedBy`.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from hub.api.resources import Key
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.workload_cache import WorkloadCache
from hub.jobs.job import Job
from hub.kube.client import Cluster
from hub.store.leader.lease import Lease


class JobExpiry:
    def __init__(
        self, manager: Cluster, manager_jobs: ManagerJobs, workload_cache: WorkloadCache, lease: Lease, keep: timedelta
    ) -> None:
        self._manager = manager
        self._manager_jobs = manager_jobs
        self._workload_cache = workload_cache
        self._keep = keep
        self.queue: WorkQueue[Key] = WorkQueue("deleting a finished job", self._expire, lease, 8)

    def looked_at(self, keys: Iterable[Key]) -> None:
        for key in filter(self._finished, keys):
            self.queue.add(key)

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
        if (seconds := (finished_at + min(self._limits(job)) - datetime.now(UTC)).total_seconds()) > 0:
            self.queue.add_after(key, seconds)
        else:
            await self._manager.delete(job.kind.resource, job.meta)
