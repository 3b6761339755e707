"""The loop that decides: observe what changed, decide, commit, and tell the actors.

It makes no call to any cluster, so no cluster can slow it down. An error in any step for one workload puts that
workload in quarantine, and the rest go on.
"""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime

import structlog

from hub import clock, ids, metrics
from hub.api import resources
from hub.api.resources import Key
from hub.controllers.capacity.budgets import Budgets
from hub.controllers.cycle.auditor import Auditor
from hub.controllers.cycle.node_failures import NodeFailures
from hub.controllers.cycle.observer import Observer
from hub.controllers.cycle.policy_change import PolicyChange
from hub.controllers.cycle.quarantine import Quarantine, kept_from_starting
from hub.controllers.cycle.reports import AttemptReports
from hub.controllers.cycle.staging import Staging
from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.pods.surcharges import Surcharges
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed, ConfigChanged
from hub.controllers.state.config_cache import SHAPING_REQUESTS
from hub.controllers.state.dirty_set import Dirty
from hub.errors import InvalidObjectError
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.phases import Running
from hub.lifecycle.model.records import WAITING, Growth, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import deadlines, intake, moves, state_machine
from hub.lifecycle.transitions.observation import Observation
from hub.pacing import Pace
from hub.scheduling.cache.pending_queue import sort_key_of
from hub.scheduling.cache.queue_usage import queues_of
from hub.scheduling.config.demand import Priorities
from hub.scheduling.config.policy import Policy
from hub.scheduling.decisions import (
    Admission,
    Change,
    Decision,
    Preemption,
    Refusal,
    Withdrawal,
    records_after,
    to_apply,
)
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.recharge import recharge
from hub.scheduling.reporting.explanations import Explanations
from hub.scheduling.scheduler import AssignmentError, Scheduler

log = structlog.get_logger()

_BATCH = 250
_FEW = 4
_MOST_STEPS = 50
_EXPLAIN_SECONDS = 1


class Cycle(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._staging = context.use(Staging)
        self._observer = context.use(Observer)
        self._worker_snapshots = context.use(WorkerSnapshots)
        self._reports = context.use(AttemptReports)
        self._node_failures = context.use(NodeFailures)
        self._auditor = context.use(Auditor)
        self._surcharges = context.use(Surcharges)
        self._budgets = context.use(Budgets)
        self._recovery = context.recovery
        self._quarantine = Quarantine(context.manager_jobs, context.dirty_set)
        self._scheduler_cache = context.workload_cache.scheduler_cache
        self._policy = Policy({}, {})
        self._priorities: Priorities | None = None
        self._scheduler = Scheduler(self._policy, self._scheduler_cache)
        self._explanations = Explanations(self._scheduler_cache, self._staging.latest)
        self._explained_at = 0.0
        """ClusterQueues that this cycle tries again only because a new policy has brought a new scheduler."""
        self._was_blocked = False
        self._next_cycle: asyncio.TimerHandle | None = None
        self._alarms: dict[Key, asyncio.TimerHandle] = {}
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
            self._quarantine.add(key, error)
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
        self._scheduler = self._scheduler.successor(policy, change.untouched if change else ())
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
            try:
                self._set_alarm(key, self._advance(key, now), now)
            except Exception as error:
                self._set_aside(key, error)
            await pace.keep()

    def _advance(self, key: Key, now: datetime) -> Observation | None:
        """Until its record is at rest. Gives what was seen of it last."""
        trouble = self._quarantine.cause_for(key)
        for _ in range(_MOST_STEPS):
            known, seen = self._staging.latest(key), None
            if (workload := known or self._newcomer(key)) is None:
                return None
            if known and (cause := self._observer.frozen(known)):
                following = moves.freeze(known, cause)
            elif known and (joined := self._observer.joined(known)):
                following = joined
            else:
                seen = self._observer.observe(workload, self._policy)
                following = self._next(workload, kept_from_starting(workload, seen, trouble) if trouble else seen, now)
                if trouble and following.state is State.RUNNING:
                    following = replace(following, cause=trouble)
            if following == known:
                return seen
            self._staging.stage(following, now)
        raise InvalidObjectError(f"its record has not come to rest after {_MOST_STEPS} steps")

    def _newcomer(self, key: Key) -> Workload | None:
        if (source := self._observer.newcomer(key)) is None:
            return None
        workload, expectation = intake.new_workload(ids.new_id(), source), self._observer.expectation_of(source)
        return intake.from_backlog(workload, expectation) if expectation else workload

    def _next(self, workload: Workload, seen: Observation, now: datetime) -> Workload:
        if workload.state not in WAITING and self._is_behind_manager(workload, seen):
            return moves.supersede(workload, seen.remote.last_seen_at, now)
        if given_up := intake.without_outdated(workload, self._recovery.outdated, now):
            return given_up
        following = state_machine.step(workload, seen, now)
        if seen.object and following.state in WAITING and self._is_behind_manager(following, seen):
            following = intake.adopt(following, seen.object, seen.job, ids.new_id(), now)
        return self._node_failures.revised(self._recharged(following, seen, now), now)

    def _is_behind_manager(self, workload: Workload, seen: Observation) -> bool:
        return bool(seen.object and intake.is_ahead(workload, seen.object, seen.job, self._recovery.unknown_attempts))

    def _recharged(self, workload: Workload, seen: Observation, now: datetime) -> Workload:
        if not (isinstance(workload.phase, Running) and seen.remote.pod_report):
            return workload
        config, rules = self._config_cache, self._config_cache.request_rules(workload.key.namespace)
        found = recharge(
            workload, seen.remote.pod_report, rules, config.policy, config.forest, self._scheduler_cache, now
        )
        if found is None:
            return workload
        self._surcharges.learn(workload, found.worker, found.added)
        return found.workload

    def _set_aside(self, key: Key, error: Exception) -> None:
        """Back to its committed record, or to a bare one, and with the error as its reason."""
        key = Growth.workload_of(key)
        cause = self._quarantine.add(key, error)
        self._staging.revert(key)
        known = self._staging.latest(key)
        if workload := known or self._newcomer(key):
            # A reserved one first gives up its quota, and then leaves its queue.
            frozen = moves.freeze(moves.freeze(workload, cause), cause)
            if frozen != known:
                self._staging.stage(frozen, clock.now())

    def _set_alarm(self, key: Key, seen: Observation | None, now: datetime) -> None:
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()
        workload, config = self._staging.latest(key), self._config_cache.config
        seen = seen or Observation(
            None, None, None, wait_for_pods_ready=config.pods_ready_rules, limits=config.multi_kueue
        )
        if due := workload and deadlines.wakes_at(workload, seen, now):
            seconds = (due - now).total_seconds()
            self._alarms[key] = asyncio.get_running_loop().call_later(seconds, self._dirty_set.workload_changed, key)

    async def _schedule(self, arrivals: Collection[Key]) -> None:
        scheduler_cache, searching = self._scheduler_cache, self._staging.searching
        # Those that hold quota get free room before any other does, but for what a preemptor has freed.
        await self._dispatch(searching if scheduler_cache.changes.room else arrivals)
        self._explanations.outdate(scheduler_cache.changes.queues | scheduler_cache.changes.holdings)
        if (blocked := self._policy.one_at_a_time and scheduler_cache.unready > 0) != self._was_blocked:
            self._was_blocked = blocked
            self._explanations.outdate(self._policy.cluster_queues)
        # Time limits count from the moment at which they were judged, or a job could end after a start that it passed.
        decided_at = await self._enforce_budgets()
        decisions = await self._decide(decided_at)
        now, pace = clock.now(), Pace()
        # A growth is gone if this very pass has preempted its job.
        for decision in (each for each in decisions if self._staging.latest(each.key)):
            try:
                for workload in records_after(decision, self._existing, ids.new_id, decided_at):
                    self._staging.stage(workload, now)
                    self._set_alarm(workload.key, None, now)
            except Exception as error:
                self._set_aside(decision.key, error)
            await pace.keep()
        await self._dispatch([decision.key for decision in decisions if isinstance(decision, Admission)])
        self._explain(arrivals, now)
        # What was admitted may be what another workload can now reclaim, and what was evicted may have stopped.
        for key in (victim.key for d in decisions if isinstance(d, Preemption) for victim, _ in d.victims):
            self._dirty_set.workload_changed(key)

    def _set_next_cycle(self) -> None:
        ledger, now = self._budgets.ledger, clock.now()
        if self._scheduler_cache.changes or ledger.outdated:
            self._dirty_set.wake()
        waits = [_EXPLAIN_SECONDS] if self._explanations.has_work else []
        dues = filter(None, (self._scheduler.wakes_at, ledger.review_at))
        if self._next_cycle:
            self._next_cycle.cancel()
        if seconds := [*waits, *((due - now).total_seconds() for due in dues)]:
            self._next_cycle = asyncio.get_running_loop().call_later(min(seconds), self._dirty_set.wake)

    async def _dispatch(self, keys: Iterable[Key]) -> None:
        searching, now, pace = self._staging.searching, await self._enforce_budgets(), Pace()
        fleet = self._worker_snapshots.fleet()
        if not (due := sorted(filter(None, map(searching.get, keys)), key=sort_key_of)):
            return
        calendar = self._scheduler.calendar(fleet, now)
        dispatch = Dispatch(self._policy, fleet, self._reports.rejections, ids.new_id, now, calendar)
        self._scheduler.keep_room_for_preemptors(fleet)
        for workload in due:
            try:
                self._scheduler.claims.release(workload.key, fleet)
                following = dispatch.advance(workload, self._observer.requested(workload))
                if following != workload:
                    self._staging.stage(following, now)
                    self._set_alarm(workload.key, None, now)
                if following.state is not State.RESERVED:
                    self._dirty_set.workload_changed(workload.key)
            except Exception as error:
                self._set_aside(workload.key, error)
            await pace.keep()
        self._worker_snapshots.start_lookups(fleet)

    async def _decide(self, now: datetime) -> list[Change]:
        taken: list[Decision] = []
        refusing: set[str] = set()
        began, pace, fleet = clock.monotonic(), Pace(), self._worker_snapshots.fleet()
        try:
            for decision in self._scheduler.cycle(fleet, now):
                if isinstance(decision, Refusal):
                    refusing.add(decision.equivalence_class.cluster_queue)
                else:
                    taken.append(decision)
                # A withdrawal is never the last, since it is made for the decision that follows.
                if len(taken) >= _BATCH and not isinstance(decision, Withdrawal):
                    self._dirty_set.wake()
                    break
                await pace.keep()  # Nothing but the cycle changes the scheduler cache meanwhile.
        except AssignmentError as failure:
            self._set_aside(failure.key, failure.error)
            self._scheduler = Scheduler(self._policy, self._scheduler_cache)
            self._dirty_set.wake()
        self._worker_snapshots.start_lookups(fleet)
        self._explanations.outdate(refusing)
        decisions = to_apply(taken)
        if decisions or refusing:
            admitted = any(isinstance(decision, Admission) for decision in decisions)
            labels = ("success" if admitted else "inadmissible", *metrics.ROLE.values())
            metrics.ADMISSION_ATTEMPTS.labels(*labels).inc()
            metrics.ADMISSION_ATTEMPT_DURATION.labels(*labels).observe(clock.monotonic() - began)
        return decisions

    def _explain(self, arrivals: Collection[Key], now: datetime) -> None:
        keys = [
            key
            for key in arrivals
            if (workload := self._staging.latest(key)) and workload.cause.reason is Reason.QUEUED
        ]
        if clock.monotonic() >= self._explained_at + _EXPLAIN_SECONDS:
            keys += self._explanations.next_pass()
            self._explained_at = clock.monotonic()
        for workload in self._explanations.rewritten(keys, self._scheduler):
            self._staging.stage(workload, now)

    def _existing(self, key: Key) -> Workload:
        workload = self._staging.latest(key)
        assert workload
        return workload

    async def _commit(self, looked_at: Collection[Key]) -> None:
        has_new_policy = self._policy is not self._workload_cache.policy
        changes, refused = await self._staging.commit(self._policy)
        if refused:
            for key, error in refused.items():
                self._set_aside(key, error)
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
