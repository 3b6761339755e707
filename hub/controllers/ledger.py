"""The open workloads in memory: a cache of Postgres with one writer, the cycle.

The cycle stages changes and decides on top of them. Everything else sees a record only once it
is committed. A failed commit ends the term, so staged changes never need to be undone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime

from hub.api.resources import Key
from hub.lifecycle.records import State, Workload
from hub.scheduling.line import Line
from hub.scheduling.policy import Policy
from hub.scheduling.tally import Tallies
from hub.store import workloads
from hub.store.database import Database
from hub.store.lease import Lease
from hub.store.queues import replace_cluster_queues
from hub.store.workloads import Change


class Ledger:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._committed: dict[Key, Workload] = {}
        self._staged: dict[Key, Workload] = {}
        self._changes: list[Change] = []
        self.policy = Policy({}, {})
        """What the committed records were decided against."""
        # These include what is staged.
        self.line = Line()
        self.tallies = Tallies()
        self._by_worker: dict[str, dict[Key, Workload]] = defaultdict(dict)
        self._by_attempt: dict[str, Workload] = {}

    async def load(self, database: Database) -> None:
        async for workload in workloads.load_open(database):
            self._committed[workload.key] = workload
            self._index(workload)

    def get(self, key: Key) -> Workload | None:
        return self._committed.get(key)

    def __iter__(self) -> Iterator[Workload]:
        return iter(list(self._committed.values()))

    def last_sent_to(self, worker: str) -> Collection[Workload]:
        return self._by_worker[worker].values()

    def by_attempt(self, attempt: str) -> Workload | None:
        return self._by_attempt.get(attempt)

    def latest(self, key: Key) -> Workload | None:
        workload = self._staged.get(key) or self._committed.get(key)
        return None if workload is None or workload.closed else workload

    def stage(self, workload: Workload, now: datetime) -> None:
        old = self.latest(workload.key)
        if old:
            self._unindex(old)
        if not workload.closed:
            self._index(workload)
        self._staged[workload.key] = workload
        self._changes.append(Change(old, workload, now))

    async def commit(self, policy: Policy) -> list[Change]:
        changes, self._changes = self._changes, []
        if changes or policy is not self.policy:
            async with self._lease.transaction() as transaction:
                if policy is not self.policy:
                    await replace_cluster_queues(transaction, policy.cluster_queues.values())
                await workloads.save(transaction, changes)
        for key, workload in self._staged.items():
            if workload.closed:
                self._committed.pop(key, None)
            else:
                self._committed[key] = workload
        self._staged.clear()
        self.policy = policy
        return changes

    def _index(self, workload: Workload) -> None:
        if workload.state is State.PENDING:
            self.line.add(workload)
        if workload.attempt:
            self._by_worker[workload.attempt.worker][workload.key] = workload
            self._by_attempt[workload.attempt.id] = workload
        self.tallies.count(workload, 1)

    def _unindex(self, workload: Workload) -> None:
        if workload.state is State.PENDING:
            self.line.remove(workload)
        if workload.attempt:
            del self._by_worker[workload.attempt.worker][workload.key]
            self._by_attempt.pop(workload.attempt.id, None)
        self.tallies.count(workload, -1)
