"""The changes that the cycle has decided and not yet committed. It decides on top of them; no actor sees them.

Changes that cannot be stored are undone, and any other failure of a commit ends the term.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from hub import clock
from hub.api.resources import Key
from hub.controllers.capacity.budgets import Budgets
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committing
from hub.errors import DatabaseError, LeaseLostError
from hub.lifecycle.model.records import Growth
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.lifecycle.transitions import resizing
from hub.scheduling.budgets.count import BudgetCount
from hub.scheduling.config.policy import Policy
from hub.store.db.batches import Rows, Write
from hub.store.db.database import rehearsal
from hub.store.leader.watch_checkpoint import checkpoint_rows, load_checkpoint
from hub.store.rollups.queues import replace_cluster_queues
from hub.store.state import workloads
from hub.store.state.ledger import unsaved_rows
from hub.store.state.recent_use import save_recent_use


class Commit(NamedTuple):
    changes: list[WorkloadChange]
    refused: dict[Key, Exception]
    """Workloads whose changes were undone, since they cannot be stored."""


class Staging(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._scheduler_cache = context.workload_cache.scheduler_cache
        self._budgets = context.use(Budgets)
        self._commits = 0
        self._staged: dict[Key, Workload] = {}
        self._changes: list[WorkloadChange] = []
        self.searching: dict[Key, Workload] = {}

    async def load(self) -> None:
        async with self._database.transaction() as transaction:
            self._commits = (await load_checkpoint(transaction)).commits
        self.searching = {workload.key: workload for workload in self._workload_cache if workload.search}

    def latest(self, key: Key) -> Workload | None:
        """Of a workload or of its growth. `stage` takes either."""
        return resizing.record_at(key, self._latest)

    def __iter__(self) -> Iterator[Workload]:
        """The latest record of every open workload."""
        keys = dict.fromkeys([*(workload.key for workload in self._workload_cache), *self._staged])
        return filter(None, map(self._latest, keys))

    def _latest(self, key: Key) -> Workload | None:
        workload = self._staged.get(key) or self._workload_cache.get(key)
        return None if workload is None or workload.closed else workload

    def stage(self, workload: Workload, now: datetime) -> None:
        old = self._latest(Growth.workload_of(workload.key))
        if old and old.key != workload.key:
            workload = resizing.with_decision(old, workload, now)
            self._dirty_set.workload_changed(old.key)
        self._index(old, None if workload.closed else workload)
        self._staged[workload.key] = workload
        self._changes.append(change := WorkloadChange(old, workload, now))
        self._budgets.ledger.follow(change)

    def revert(self, key: Key) -> None:
        """Undoes what is staged for it."""
        if key in self._staged:
            self._index(self.latest(key), self._workload_cache.get(key))
            del self._staged[key]
            for change in (change for change in reversed(self._changes) if change.new.key == key):
                self._budgets.ledger.follow(change, -1)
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
        for workload in self._staged.values():
            self._workload_cache.put(workload)
        self._staged.clear()
        self._workload_cache.policy = policy
        counted = dict.fromkeys(key.queue for key in self._budgets.ledger.unsaved.counts)
        self._budgets.ledger.saved()
        for queue in counted:
            self._topics.budgets_counted.publish(queue)
        return Commit(changes, refused)

    async def _write(self, policy: Policy) -> None:
        recent_use, has_new_policy = self._scheduler_cache.recent_use, policy is not self._workload_cache.policy
        ledger = self._budgets.ledger
        ledger.review(clock.now())
        if self._changes or recent_use.unsaved or has_new_policy or ledger.has_unsaved:
            async with self._lease.transaction() as transaction:
                if has_new_policy:
                    await replace_cluster_queues(transaction, policy.cluster_queues.values())
                self._commits += 1
                rows = {**checkpoint_rows(self._manager_jobs.versions(), self._commits), **unsaved_rows(ledger)}
                rows |= self._rows_of_others(self._changes, ledger.unsaved.alerts)
                await workloads.save(transaction, self._changes, rows)
                await save_recent_use(transaction, recent_use)

    def _rows_of_others(self, changes: Sequence[WorkloadChange], alerts: Sequence[BudgetCount]) -> dict[Write, Rows]:
        committing = Committing(changes, alerts, {})
        self._topics.committing.publish(committing)
        return committing.rows

    async def _find_refused(self) -> dict[Key, Exception]:
        """Tries each workload's changes alone, and stores none."""
        by_key: dict[Key, list[WorkloadChange]] = defaultdict(list)
        for change in self._changes:
            by_key[change.new.key].append(change)
        refused = {}
        for key, changes in by_key.items():
            try:
                async with self._lease.transaction() as transaction, rehearsal(transaction):
                    await workloads.save(transaction, changes, self._rows_of_others(changes, ()))
            except (DatabaseError, LeaseLostError):
                raise
            except Exception as error:
                refused[key] = error
        return refused

    def _index(self, old: Workload | None, new: Workload | None) -> None:
        self._scheduler_cache.replace(old, new)
        if old:
            self.searching.pop(old.key, None)
        if new and new.search:
            self.searching[new.key] = new
