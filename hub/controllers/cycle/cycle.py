"""The loop that decides: observe what changed, decide, commit, and tell the actors.

It makes no call to any cluster, so no cluster can slow it down. An error in any step for one workload puts that
workload in quarantine, and the rest go on.
"""

import asyncio
from collections.abc import Collection, Iterable
from datetime import datetime

import structlog

from hub import clock
from hub.api import resources
from hub.api.resources import Key
from hub.controllers.capacity.budgets import Budgets
from hub.controllers.cycle.advancer import Advancer
from hub.controllers.cycle.auditor import Auditor
from hub.controllers.cycle.observer import Observer
from hub.controllers.cycle.policy_change import PolicyChange
from hub.controllers.cycle.reports import AttemptReports
from hub.controllers.cycle.scheduler_runner import SchedulerRunner
from hub.controllers.cycle.staging import Staging
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed, ConfigChanged
from hub.controllers.state.config_cache import SHAPING_REQUESTS
from hub.controllers.state.dirty_set import Dirty
from hub.pacing import Pace
from hub.scheduling.cache.queue_usage import queues_of
from hub.scheduling.config.demand import Priorities
from hub.scheduling.config.policy import Policy
from hub.scheduling.decisions import (
    Admission,
    Preemption,
)

log = structlog.get_logger()

_BATCH = 250
_FEW = 4


class Cycle(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._staging = context.use(Staging)
        self._observer = context.use(Observer)
        self._advancer = context.use(Advancer)
        self._scheduler_runner = context.use(SchedulerRunner)
        self._reports = context.use(AttemptReports)
        self._auditor = context.use(Auditor)
        self._budgets = context.use(Budgets)
        self._recovery = context.recovery
        self._scheduler_cache = context.workload_cache.scheduler_cache
        self._policy = Policy({}, {})
        self._priorities: Priorities | None = None
        self._next_cycle: asyncio.TimerHandle | None = None
        context.topics.config_changed.subscribe(self._config_changed)

    async def run(self) -> None:
        self._dirty_set.wake()
        while True:
            dirty = await self._dirty_set.take()
            awaited_workers = self._budgets.awaits_workers()
            if dirty.audit:
                await self._auditor.audit()
            self._take_reports(dirty)
            keys = self._affected(dirty)
            self._budgets.begin_cycle(self._policy, clock.now())
            # Every arrival is in its queue before any is admitted, or a large batch could jump the order.
            last = await self._advance_in_batches(keys)
            if not awaited_workers:
                self._budgets.ledger.confirm()
            self._announce_arrivals(keys)
            await self._schedule(keys)
            await self._commit(last)
            self._workload_cache.reviewed.set()
            self._set_next_cycle()

    def _config_changed(self, change: ConfigChanged) -> None:
        """A new policy is noticed by itself. These change what jobs request."""
        if change.resource is resources.RUNTIME_CLASSES or change.resource in self._config_cache.kinds.runtimes:
            self._dirty_set.everything_changed()
        elif change.resource in SHAPING_REQUESTS:
            self._dirty_set.namespace_changed(change.meta.namespace or change.meta.name)
        self._dirty_set.wake()

    def _take_reports(self, dirty: Dirty) -> None:
        for key, error in dirty.faults.items():
            self._advancer.quarantine.add(key, error)
        self._reports.take(dirty)
        if dirty.backlog:
            self._scheduler_cache.set_gates(dirty.backlog.gates)
            before, after = self._scheduler_cache.usage_by_queue.backlog, dirty.backlog.counts
            self._scheduler_cache.usage_by_queue.backlog = after
            for queue in sorted(queue for queue in {*before, *after} if before.get(queue) != after.get(queue)):
                self._topics.backlog_counted.publish(queue)

    def _announce_arrivals(self, keys: Collection[Key]) -> None:
        """With more than a few, those that can start must be told from those that cannot, which takes the commit."""
        for key in keys if len(keys) <= _FEW else ():
            if (workload := self._staging.latest(key)) and not self._workload_cache.get(key):
                self._topics.workload_arrived.publish(workload)

    def _follow_rules(self, dirty: Dirty) -> None:
        """Takes up a new policy or new priorities, and marks the workloads that they concern."""
        policy, priorities = self._config_cache.policy, self._config_cache.priorities
        if (policy, priorities) == (self._policy, self._priorities):
            return
        change = PolicyChange.between(self._policy, policy) if priorities == self._priorities else None
        self._policy, self._priorities = policy, priorities
        self._scheduler_runner.follow(policy, change.untouched if change else ())
        if change is None:
            dirty.everything = True
            return
        if change.reroutes:
            dirty.workloads |= {workload.key: None for workload in self._workload_cache if change.concerns(workload)}

    def _affected(self, dirty: Dirty) -> list[Key]:
        self._scheduler_cache.changes.room |= dirty.room
        self._follow_rules(dirty)
        keys = dirty.workloads
        if dirty.everything or dirty.namespaces:
            known = (*(workload.key for workload in self._workload_cache), *self._observer.unfinished_jobs())
            keys |= {key: None for key in known if dirty.everything or key.namespace in dirty.namespaces}
        keys |= {workload.key: None for workload in map(self._workload_cache.by_attempt, dirty.attempts) if workload}
        for worker in dirty.workers:
            keys |= {workload.key: None for workload in self._workload_cache.last_sent_to(worker)}
        return list(keys)

    async def _advance_in_batches(self, keys: list[Key]) -> list[Key]:
        """Commits all but the last batch, which it gives."""
        *earlier, last = [keys[start : start + _BATCH] for start in range(0, len(keys) or 1, _BATCH)]
        for batch in earlier:
            await self._advance_all(batch)
            await self._commit(batch)
        await self._advance_all(last)
        return last

    async def _enforce_budgets(self) -> datetime:
        """Gives the present time, at which every record agrees with the budgets. Whatever admits must use it."""
        ledger = self._budgets.ledger
        while True:
            ledger.review(now := clock.now())
            if not ledger.outdated:
                return now
            outdated, ledger.outdated = ledger.outdated, set()
            concerned = [workload.key for workload in self._staging if outdated.intersection(queues_of(workload))]
            await self._advance_in_batches(concerned)

    async def _advance_all(self, keys: Iterable[Key]) -> None:
        pace = Pace()
        for key in keys:
            self._budgets.ledger.review(now := clock.now())
            self._advancer.advance(key, self._policy, now)
            await pace.keep()

    async def _schedule(self, arrivals: Collection[Key]) -> None:
        runner = self._scheduler_runner
        # Those that hold quota get free room before any other does, but for what a preemptor has freed.
        searching = self._staging.searching if self._scheduler_cache.changes.room else arrivals
        await runner.dispatch(searching, await self._enforce_budgets())
        runner.outdate_explanations()
        # Time limits count from the moment at which they were judged, or a job could end after a start that it passed.
        decisions = await runner.decide(await self._enforce_budgets(), most=_BATCH)
        admitted = [decision.key for decision in decisions if isinstance(decision, Admission)]
        await runner.dispatch(admitted, await self._enforce_budgets())
        runner.explain(arrivals)
        # What was admitted may be what another workload can now reclaim, and what was evicted may have stopped.
        for key in (victim.key for d in decisions if isinstance(d, Preemption) for victim, _ in d.victims):
            self._dirty_set.workload_changed(key)

    def _set_next_cycle(self) -> None:
        ledger, now = self._budgets.ledger, clock.now()
        if self._scheduler_cache.changes or ledger.outdated:
            self._dirty_set.wake()
        if self._next_cycle:
            self._next_cycle.cancel()
        if due := min(filter(None, (self._scheduler_runner.wakes_at(now), ledger.review_at)), default=None):
            self._next_cycle = asyncio.get_running_loop().call_later((due - now).total_seconds(), self._dirty_set.wake)

    async def _commit(self, looked_at: Collection[Key]) -> None:
        has_new_policy = self._policy is not self._workload_cache.policy
        changes, refused = await self._staging.commit(self._policy)
        if refused:
            for key, error in refused.items():
                self._advancer.set_aside(key, error)
            changes += (await self._staging.commit(self._policy)).changes
            self._dirty_set.wake()
        self._recovery.committed(changes)
        for change in changes:
            new = change.new
            if change.is_transition:
                log.debug("transition", workload=str(new.key), state=new.state.value, message=new.cause.message)
            # Its stop has waited for this commit, before which the reconciler might still have created its job.
            if change.old and change.old.may_be_created and not new.may_be_created:
                self._dirty_set.workload_changed(new.key)
        keys = dict.fromkeys([*looked_at, *(change.new.key for change in changes)])
        self._topics.committed.publish(Committed(keys, changes, has_new_policy))
        await asyncio.sleep(0)
