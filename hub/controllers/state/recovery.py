"""What a term must assume about its database: that it may be older than the clusters, or they older than it.

An attempt is on the manager's Workload before it is released, so the Workloads name all that can be running.
"""

from collections.abc import Iterable

from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.workload_cache import WorkloadCache
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions.intake import attempt_shown
from hub.store.db.database import Database
from hub.store.leader.lease import Lease
from hub.store.state import history


class Recovery:
    def __init__(self, manager_jobs: ManagerJobs, workload_cache: WorkloadCache, lease: Lease) -> None:
        self.unknown_attempts: set[str] = set()
        """Attempts that the manager shows and the database has never heard of, until they are adopted."""
        self.in_doubt: set[str] = set()
        """Attempts that the database has as unreleased, although their release may be among its lost commits."""
        self._manager_jobs = manager_jobs
        self._workload_cache = workload_cache
        self._lease = lease

    async def load(self, database: Database) -> None:
        """Loads the workload cache, and compares it with the manager."""
        await self._reopen_finished()
        await self._workload_cache.load(database)
        await self._compare()

    def committed(self, changes: Iterable[WorkloadChange]) -> None:
        for change in changes if self.unknown_attempts else ():
            if change.new.attempt:
                self.unknown_attempts.discard(change.new.attempt.id)

    async def _reopen_finished(self) -> None:
        """A restored manager shows jobs as unfinished whose result is history."""
        jobs = [job.meta.uid for jobs in self._manager_jobs.jobs.values() for job in jobs if job.result is None]
        async with self._lease.transaction() as transaction:
            await history.reopen_finished(transaction, jobs)

    async def _compare(self) -> None:
        for seen in self._manager_jobs.objects:
            job = self._manager_jobs.job(seen.meta.key)
            if job is None or job.result or (shown := attempt_shown(seen, job)) is None:
                continue
            workload = self._workload_cache.by_attempt(attempt := shown[1])
            if workload is None or workload.attempt is None or workload.attempt.id != attempt:
                self.unknown_attempts.add(attempt)
            elif workload.attempt.started_at is None:
                self.in_doubt.add(attempt)
        if self.unknown_attempts:
            async with self._lease.transaction() as transaction:
                self.unknown_attempts -= await history.known_attempts(transaction, self.unknown_attempts)
