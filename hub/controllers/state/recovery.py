"""What a term must assume about its database: that it may be older than the clusters, or they older than it.

An attempt is on the manager's Workload before it is released, so the Workloads name all that can be running.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime

from hub.api.resources import Key
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.workload_cache import WorkloadCache
from hub.lifecycle.model.usage import size_since
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions.intake import attempt_shown
from hub.store.db.database import Database
from hub.store.leader.lease import Lease
from hub.store.rollups.samples import last_sampled_at
from hub.store.state import history


class Recovery:
    def __init__(self, manager_jobs: ManagerJobs, workload_cache: WorkloadCache, lease: Lease) -> None:
        self.unknown_attempts: set[str] = set()
        """Attempts that the manager shows and the database has never heard of, until they are adopted."""
        self.in_doubt: set[str] = set()
        """Attempts that the database has as unreleased, although their release may be among its lost commits."""
        self.outdated: set[str] = set()
        """Reservations that may have ended in the lost commits, so that adopted work now has their quota."""
        self.last_seen: dict[str, datetime] = {}
        """By attempt, until this term has seen its job: when an earlier leader last knew that it ran."""
        self.abandoned: dict[str, dict[str, Key]] = {}
        """By worker and UID: jobs that are back after their deletion, and whose attempt there was not seen to stop."""
        self._manager_jobs = manager_jobs
        self._workload_cache = workload_cache
        self._lease = lease

    async def load(self, database: Database) -> None:
        """Compares the workload cache, which is loaded by now, with the manager."""
        await self._find_restored_jobs(database)
        await self._compare()
        await self._find_last_seen()

    def committed(self, changes: Iterable[WorkloadChange]) -> None:
        for change in changes if self.unknown_attempts else ():
            if change.new.attempt:
                self.unknown_attempts.discard(change.new.attempt.id)

    async def _find_restored_jobs(self, database: Database) -> None:
        """A restored manager shows jobs as unfinished whose result, or whose deletion, is history."""
        jobs = {job.meta.uid: job for job in self._manager_jobs.all_jobs() if job.result is None}
        async with self._lease.transaction() as transaction:
            reopened = await history.reopen_finished(transaction, jobs)
            for worker, job_uid in await history.abandoned_attempts(transaction, jobs):
                self.abandoned.setdefault(worker, {})[job_uid] = jobs[job_uid].workload_key
        if reopened:
            await self._workload_cache.load_records(database, reopened)

    async def _find_last_seen(self) -> None:
        if running := [(each.attempt, since) for each in self._workload_cache if (since := size_since(each))]:
            async with self._lease.transaction() as transaction:
                watched = await last_sampled_at(transaction)
            self.last_seen = {attempt.id: max(since, watched) for attempt, since in running if attempt and watched}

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
        if self.unknown_attempts:
            self.outdated.update(self._reservations_not_shown())

    def _reservations_not_shown(self) -> Iterator[str]:
        for workload in self._workload_cache:
            seen = self._manager_jobs.objects.get(workload.key)
            if workload.reservation and not (seen and seen.has_admission):
                yield workload.reservation.id
