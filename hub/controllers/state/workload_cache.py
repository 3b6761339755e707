"""The open workloads as they are committed: a cache of Postgres with one writer, the cycle."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator

from hub.api.resources import Key
from hub.lifecycle.model.phases import Reserved, Searching
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.model.workload import Workload
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy
from hub.store.db.database import Database
from hub.store.state import workloads
from hub.store.state.recent_use import load_recent_use


class WorkloadCache:
    def __init__(self, scheduler_cache: SchedulerCache) -> None:
        self._records: dict[Key, Workload] = {}
        self._by_worker: dict[str, dict[Key, Workload]] = defaultdict(dict)
        self._by_attempt: dict[str, Workload] = {}
        self.policy = Policy({}, {})
        """What the records were decided against."""
        self.scheduler_cache = scheduler_cache
        """Its totals can be one commit ahead of the records, so nothing is started or stopped by them alone."""
        self.usage_by_queue = scheduler_cache.usage_by_queue
        self.reviewed = asyncio.Event()
        """The term's first cycle has looked at every record. No job starts before, so long reports wait for it."""

    async def load(self, database: Database) -> None:
        async with database.transaction() as transaction:
            self.scheduler_cache.recent_use.by_queue = await load_recent_use(transaction)
        await self.load_records(database)

    async def load_records(self, database: Database, ids: Collection[str] | None = None) -> None:
        """All, or those that have been opened again since."""
        async for workload in workloads.load_open(database, ids):
            self.put(workload)
            self.scheduler_cache.replace(None, workload)

    def get(self, key: Key) -> Workload | None:
        return self._records.get(key)

    def __iter__(self) -> Iterator[Workload]:
        return iter(list(self._records.values()))

    def last_sent_to(self, worker: str) -> Collection[Workload]:
        """By their latest attempt, or by a nomination."""
        return self._by_worker[worker].values()

    def live_on(self, worker: str) -> list[Workload]:
        return [w for w in self._by_worker.get(worker, {}).values() if _runs_on(w, worker)]

    def workers_in_use(self) -> set[str]:
        in_use = {name for name, sent in self._by_worker.items() if any(_runs_on(w, name) for w in sent.values())}
        return in_use - {MANAGER}

    def by_attempt(self, attempt: str) -> Workload | None:
        """Or by what stands for one until there is one: a nomination, or the reservation."""
        return self._by_attempt.get(attempt)

    def is_open(self, attempt: str) -> bool:
        workload = self.by_attempt(attempt)
        return workload is not None and attempt in workload.open_ids

    def put(self, workload: Workload) -> None:
        """Once it is committed."""
        if old := self._records.get(workload.key):
            self._unindex(old)
        if workload.closed:
            self._records.pop(workload.key, None)
        else:
            self._records[workload.key] = workload
            self._index(workload)

    def _index(self, workload: Workload) -> None:
        if isinstance(workload.phase, Reserved | Searching):
            self._by_attempt[workload.phase.reservation.id] = workload
        for sent in workload.sendings:
            self._by_worker[sent.worker][workload.key] = workload
            self._by_attempt[sent.id] = workload

    def _unindex(self, workload: Workload) -> None:
        if isinstance(workload.phase, Reserved | Searching):
            del self._by_attempt[workload.phase.reservation.id]
        for sent in workload.sendings:
            self._by_worker[sent.worker].pop(workload.key, None)
            self._by_attempt.pop(sent.id, None)


def _runs_on(workload: Workload, worker: str) -> bool:
    return workload.live_attempt is not None and workload.live_attempt.worker == worker
