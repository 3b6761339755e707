"""The open workloads in memory: a cache of Postgres with one writer, the cycle.

The cycle stages changes and decides on top of them. Nothing is promised or started on a record
until it is committed. Changes that cannot be stored are undone, and any other failure of a commit ends the term.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from hub.api.resources import Key
from hub.errors import DatabaseError, LeaseLostError
from hub.lifecycle.model.records import MANAGER, State
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy
from hub.store.db.database import Database, rehearsal
from hub.store.leader.lease import Lease
from hub.store.leader.watch_checkpoint import checkpoint_rows, load_checkpoint
from hub.store.rollups.queues import replace_cluster_queues
from hub.store.state import workloads
from hub.store.state.recent_use import load_recent_use, save_recent_use


class Commit(NamedTuple):
    changes: list[WorkloadChange]
    refused: dict[Key, Exception]
    """Workloads whose changes were undone, since they cannot be stored."""


class WorkloadCache:
    def __init__(
        self, lease: Lease, scheduler_cache: SchedulerCache, versions: Callable[[], Mapping[str, int]]
    ) -> None:
        self._versions = versions
        self._commits = 0
        self._lease = lease
        self._committed: dict[Key, Workload] = {}
        self._staged: dict[Key, Workload] = {}
        self._changes: list[WorkloadChange] = []
        self.policy = Policy({}, {})
        """What the committed records were decided against."""
        # These include what is staged.
        self.scheduler_cache = scheduler_cache
        self.usage_by_queue = scheduler_cache.usage_by_queue
        self.searching: dict[Key, Workload] = {}
        self._by_worker: dict[str, dict[Key, Workload]] = defaultdict(dict)
        self._by_attempt: dict[str, Workload] = {}

    async def load(self, database: Database) -> None:
        async with database.transaction() as transaction:
            self.scheduler_cache.recent_use.by_queue = await load_recent_use(transaction)
            self._commits = (await load_checkpoint(transaction)).commits
        async for workload in workloads.load_open(database):
            self._committed[workload.key] = workload
            self._index(None, workload)

    def get(self, key: Key) -> Workload | None:
        return self._committed.get(key)

    def __iter__(self) -> Iterator[Workload]:
        return iter(list(self._committed.values()))

    def last_sent_to(self, worker: str) -> Collection[Workload]:
        """By their latest attempt, or by a nomination."""
        return self._by_worker[worker].values()

    def live_on(self, worker: str) -> list[Workload]:
        return [w for w in self._by_worker.get(worker, {}).values() if _runs_on(w, worker)]

    def workers_in_use(self) -> set[str]:
        return {name for name, sent in self._by_worker.items() if any(_runs_on(w, name) for w in sent.values())} - {
            MANAGER
        }

    def by_attempt(self, attempt: str) -> Workload | None:
        """Or by what stands for one until there is one: a nomination, or the reservation."""
        return self._by_attempt.get(attempt)

    def latest(self, key: Key) -> Workload | None:
        workload = self._staged.get(key) or self._committed.get(key)
        return None if workload is None or workload.closed else workload

    def stage(self, workload: Workload, now: datetime) -> None:
        old = self.latest(workload.key)
        self._index(old, None if workload.closed else workload)
        self._staged[workload.key] = workload
        self._changes.append(WorkloadChange(old, workload, now))

    def revert(self, key: Key) -> None:
        """Undoes what is staged for it."""
        if key in self._staged:
            self._index(self.latest(key), self._committed.get(key))
            del self._staged[key]
            self._changes = [change for change in self._changes if change.new.key != key]

    async def commit(self, policy: Policy) -> Commit:
        refused: dict[Key, Exception] = {}
        try:
            await self._write(policy)
        except (DatabaseError, LeaseLostError):
            raise
        except Exception:
            refused = await self._find_refused()
            for key in refused:
                self.revert(key)
            await self._write(policy)
        changes, self._changes = self._changes, []
        for key, workload in self._staged.items():
            if workload.closed:
                self._committed.pop(key, None)
            else:
                self._committed[key] = workload
        self._staged.clear()
        self.policy = policy
        return Commit(changes, refused)

    async def _write(self, policy: Policy) -> None:
        recent_use = self.scheduler_cache.recent_use
        if self._changes or recent_use.unsaved or policy is not self.policy:
            async with self._lease.transaction() as transaction:
                if policy is not self.policy:
                    await replace_cluster_queues(transaction, policy.cluster_queues.values())
                self._commits += 1
                await workloads.save(transaction, self._changes, checkpoint_rows(self._versions(), self._commits))
                await save_recent_use(transaction, recent_use)

    async def _find_refused(self) -> dict[Key, Exception]:
        """Tries each workload's changes alone, and stores none."""
        by_key: dict[Key, list[WorkloadChange]] = defaultdict(list)
        for change in self._changes:
            by_key[change.new.key].append(change)
        refused = {}
        for key, changes in by_key.items():
            try:
                async with self._lease.transaction() as transaction, rehearsal(transaction):
                    await workloads.save(transaction, changes)
            except (DatabaseError, LeaseLostError):
                raise
            except Exception as error:
                refused[key] = error
        return refused

    def _index(self, old: Workload | None, new: Workload | None) -> None:
        self.scheduler_cache.replace(old, new)
        if old:
            self.searching.pop(old.key, None)
            if old.state is State.RESERVED and old.reservation:
                del self._by_attempt[old.reservation.id]
            for sent in old.sendings:
                self._by_worker[sent.worker].pop(old.key, None)
                self._by_attempt.pop(sent.id, None)
        if new:
            if new.state is State.RESERVED and new.reservation:
                self._by_attempt[new.reservation.id] = new
            if new.search:
                self.searching[new.key] = new
            for sent in new.sendings:
                self._by_worker[sent.worker][new.key] = new
                self._by_attempt[sent.id] = new


def _runs_on(workload: Workload, worker: str) -> bool:
    return workload.live_attempt is not None and workload.live_attempt.worker == worker
