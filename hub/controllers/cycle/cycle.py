"""The loop that decides: observe what changed, decide, commit, and tell the actors.

It makes no call to any cluster, so no cluster can slow it down. An error in any step for one workload puts that
workload in quarantine, and the rest go on.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime

from hub import metrics
from hub.api.resources import Key
from hub.controllers.cycle.auditor import Auditor
from hub.controllers.cycle.observer import Observer
from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.pods.surcharges import Surcharges
from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.dirty_set import Dirty, DirtySet
from hub.controllers.state.quarantine import Quarantine, kept_from_starting
from hub.controllers.state.recovery import Recovery
from hub.controllers.state.workload_cache import WorkloadCache
from hub.errors import InvalidObjectError
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import WAITING, State
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.lifecycle.transitions import deadlines, intake, moves, state_machine
from hub.lifecycle.transitions.observation import Observation
from hub.pacing import Pace
from hub.scheduling.cache.pending_queue import sort_key_of
from hub.scheduling.config.demand import Priorities
from hub.scheduling.config.policy import Policy
from hub.scheduling.decisions import records_after
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.reporting.explanations import Explanations
from hub.scheduling.scheduler import Admission, AssignmentError, Preemption, Refusal, Scheduler

_BATCH = 250
_FEW = 4
_MOST_STEPS = 50
_EXPLAIN_SECONDS = 1

Committed = Callable[[Collection[Key], list[WorkloadChange]], None]
"""Told after each commit which workloads were looked at, and what changed."""


def _new_id() -> str:
    return str(uuid.uuid4())


class Cycle:
    def __init__(
        self,
        config_cache: ConfigCache,
        observer: Observer,
        worker_snapshots: WorkerSnapshots,
        workload_cache: WorkloadCache,
        dirty_set: DirtySet,
        recovery: Recovery,
        auditor: Auditor,
        surcharges: Surcharges,
        quarantine: Quarantine,
        arrived: Callable[[Key], None],
        committed: Committed,
    ) -> None:
        """`arrived` hears of a new workload before its record is committed."""
        self._arrived = arrived
        self._unknown_attempts = recovery.unknown_attempts
        self._auditor = auditor
        self._surcharges = surcharges
        self._quarantine = quarantine
        self._config_cache = config_cache
        self._observer = observer
        self._worker_snapshots = worker_snapshots
        self._workload_cache = workload_cache
        self._dirty_set = dirty_set
        self._committed = committed
        self._policy = Policy({}, {})
        self._priorities: Priorities | None = None
        self._scheduler = Scheduler(self._policy, workload_cache.scheduler_cache)
        self._explanations = Explanations(workload_cache.scheduler_cache, workload_cache.latest)
        self._explained_at = 0.0
        self._was_blocked = False
        self._next_cycle: asyncio.TimerHandle | None = None
        self._alarms: dict[Key, asyncio.TimerHandle] = {}

    async def run(self) -> None:
        self._dirty_set.wake()
        while True:
            news = await self._dirty_set.take()
            if news.audit:
                await self._auditor.audit()
            for key, error in news.faults.items():
                self._quarantine.add(key, error)
            keys = self._affected(news)
            # Every arrival is in line before any is admitted, or a large batch could jump the order.
            *earlier, last = [keys[start : start + _BATCH] for start in range(0, len(keys) or 1, _BATCH)]
            for batch in earlier:
                await self._advance_all(batch)
                await self._commit(batch)
            await self._advance_all(last)
            # With more, those that can start must be told from those that cannot, which takes the commit.
            if len(keys) <= _FEW:
                for key in (
                    key for key in keys if self._workload_cache.latest(key) and not self._workload_cache.get(key)
                ):
                    self._arrived(key)
            await self._schedule(keys)
            await self._commit(last)

    def _affected(self, news: Dirty) -> list[Key]:
        keys, rules = news.workloads, (self._config_cache.policy, self._config_cache.priorities)
        if rules != (self._policy, self._priorities):
            self._policy, self._priorities = rules
            self._scheduler = Scheduler(self._policy, self._workload_cache.scheduler_cache)
            news.everything = True
        self._workload_cache.scheduler_cache.changes.room |= news.room
        if news.everything or news.namespaces:
            known = (*(workload.key for workload in self._workload_cache), *self._observer.unfinished_jobs())
            keys |= {key: None for key in known if news.everything or key.namespace in news.namespaces}
        keys |= {workload.key: None for workload in map(self._workload_cache.by_attempt, news.attempts) if workload}
        for worker in news.workers:
            keys |= {workload.key: None for workload in self._workload_cache.last_sent_to(worker)}
        return list(keys)

    async def _advance_all(self, keys: Iterable[Key]) -> None:
        pace = Pace()
        for key in keys:
            now = datetime.now(UTC)
            try:
                self._set_alarm(key, self._advance(key, now), now)
            except Exception as error:
                self._set_aside(key, error)
            await pace.keep()

    def _advance(self, key: Key, now: datetime) -> Observation | None:
        """Until its record is at rest. Gives what was seen of it last."""
        trouble = self._quarantine.cause_for(key)
        for _ in range(_MOST_STEPS):
            known, seen = self._workload_cache.latest(key), None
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
            self._workload_cache.stage(following, now)
        raise InvalidObjectError(f"its record has not come to rest after {_MOST_STEPS} steps")

    def _newcomer(self, key: Key) -> Workload | None:
        if (source := self._observer.newcomer(key)) is None:
            return None
        workload, expectation = intake.new_workload(_new_id(), source), self._observer.expectation_of(source)
        return intake.from_backlog(workload, expectation) if expectation else workload

    def _next(self, workload: Workload, seen: Observation, now: datetime) -> Workload:
        if (
            seen.object
            and workload.state not in WAITING
            and intake.is_ahead(workload, seen.object, seen.job, self._unknown_attempts)
        ):
            return moves.supersede(workload, now)
        following = state_machine.step(workload, seen, now)
        if (
            seen.object
            and following.state in WAITING
            and intake.is_ahead(following, seen.object, seen.job, self._unknown_attempts)
        ):
            following = intake.adopt(following, seen.object, seen.job, _new_id(), now)
        return self._surcharges.charged(following, seen.remote.pod_report, now) or following

    def _set_aside(self, key: Key, error: Exception) -> None:
        """Back to its committed record, or to a bare one, and with the error as its reason."""
        cause = self._quarantine.add(key, error)
        self._workload_cache.revert(key)
        known = self._workload_cache.latest(key)
        if workload := known or self._newcomer(key):
            # A reserved one first gives up its quota, and then leaves the line.
            frozen = moves.freeze(moves.freeze(workload, cause), cause)
            if frozen != known:
                self._workload_cache.stage(frozen, datetime.now(UTC))

    def _set_alarm(self, key: Key, seen: Observation | None, now: datetime) -> None:
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()
        workload, config = self._workload_cache.latest(key), self._config_cache.config
        seen = seen or Observation(
            None, None, None, wait_for_pods_ready=config.pods_ready_rules, limits=config.multi_kueue
        )
        if due := workload and deadlines.wakes_at(workload, seen, now):
            seconds = (due - now).total_seconds()
            self._alarms[key] = asyncio.get_running_loop().call_later(seconds, self._dirty_set.workload_changed, key)

    async def _schedule(self, arrivals: Collection[Key]) -> None:
        scheduler_cache, searching = self._workload_cache.scheduler_cache, self._workload_cache.searching
        # Those that hold quota get free room before any other does.
        await self._dispatch(searching if scheduler_cache.changes.room else arrivals)
        self._explanations.outdate(scheduler_cache.changes.queues | scheduler_cache.changes.holdings)
        if (blocked := self._policy.one_at_a_time and scheduler_cache.unready > 0) != self._was_blocked:
            self._was_blocked = blocked
            self._explanations.outdate(self._policy.cluster_queues)
        decisions = await self._decide()
        now, pace = datetime.now(UTC), Pace()
        for decision in decisions:
            try:
                for workload in records_after(decision, self._existing, _new_id, now):
                    self._workload_cache.stage(workload, now)
                    self._set_alarm(workload.key, None, now)
            except Exception as error:
                self._set_aside(decision.key, error)
            await pace.keep()
        await self._dispatch([decision.key for decision in decisions if isinstance(decision, Admission)])
        self._explain(arrivals, now)
        # What was admitted may be what another workload can now reclaim, and what was evicted may have stopped.
        for key in (holder.key for d in decisions if isinstance(d, Preemption) for holder, _ in d.victims):
            self._dirty_set.workload_changed(key)
        if scheduler_cache.changes:
            self._dirty_set.wake()
        waits = [_EXPLAIN_SECONDS] if self._explanations.has_work else []
        due = self._scheduler.wakes_at
        if self._next_cycle:
            self._next_cycle.cancel()
        if seconds := [*waits, *([(due - now).total_seconds()] if due else [])]:
            self._next_cycle = asyncio.get_running_loop().call_later(min(seconds), self._dirty_set.wake)

    async def _dispatch(self, keys: Iterable[Key]) -> None:
        searching, now, pace = self._workload_cache.searching, datetime.now(UTC), Pace()
        dispatch = Dispatch(self._policy, self._worker_snapshots.fleet(), self._dirty_set.refusals, _new_id, now)
        for workload in sorted(filter(None, map(searching.get, keys)), key=sort_key_of):
            try:
                following = dispatch.advance(workload, self._observer.requested(workload))
                if following != workload:
                    self._workload_cache.stage(following, now)
                    self._set_alarm(workload.key, None, now)
                if following.state is not State.RESERVED:
                    self._dirty_set.workload_changed(workload.key)
            except Exception as error:
                self._set_aside(workload.key, error)
            await pace.keep()

    async def _decide(self) -> list[Admission | Preemption]:
        decisions: list[Admission | Preemption] = []
        refusing: set[str] = set()
        began, pace = time.monotonic(), Pace()
        try:
            for decision in self._scheduler.cycle(self._worker_snapshots.fleet(), datetime.now(UTC)):
                if isinstance(decision, Refusal):
                    refusing.add(decision.equivalence_class.cluster_queue)
                else:
                    decisions.append(decision)
                if len(decisions) == _BATCH:
                    self._dirty_set.wake()
                    break
                await pace.keep()  # Nothing but the cycle changes the scheduler cache meanwhile.
        except AssignmentError as failure:
            self._set_aside(failure.key, failure.error)
            self._scheduler = Scheduler(self._policy, self._workload_cache.scheduler_cache)
            self._dirty_set.wake()
        self._explanations.outdate(refusing)
        if decisions or refusing:
            admitted = any(isinstance(decision, Admission) for decision in decisions)
            labels = ("success" if admitted else "inadmissible", *metrics.ROLE.values())
            metrics.ADMISSION_ATTEMPTS.labels(*labels).inc()
            metrics.ADMISSION_ATTEMPT_DURATION.labels(*labels).observe(time.monotonic() - began)
        return decisions

    def _explain(self, arrivals: Collection[Key], now: datetime) -> None:
        keys = [
            key
            for key in arrivals
            if (workload := self._workload_cache.latest(key)) and workload.cause.reason is Reason.QUEUED
        ]
        if time.monotonic() >= self._explained_at + _EXPLAIN_SECONDS:
            keys += self._explanations.next_pass()
            self._explained_at = time.monotonic()
        for workload in self._explanations.rewritten(keys, self._scheduler):
            self._workload_cache.stage(workload, now)

    def _existing(self, key: Key) -> Workload:
        workload = self._workload_cache.latest(key)
        assert workload
        return workload

    async def _commit(self, looked_at: Collection[Key]) -> None:
        changes, refused = await self._workload_cache.commit(self._policy)
        if refused:
            for key, error in refused.items():
                self._set_aside(key, error)
            changes += (await self._workload_cache.commit(self._policy)).changes
            self._dirty_set.wake()
        for change in changes:
            if change.new.attempt:
                self._unknown_attempts.discard(change.new.attempt.id)
            if change.new.attempt and not change.new.live_attempt:
                self._dirty_set.refusals.pop(change.new.attempt.id, None)
                self._dirty_set.forgotten.discard(change.new.attempt.id)
            if change.old and change.old.reservation and not change.new.reservation:
                self._dirty_set.refusals.pop(change.old.reservation.id, None)
            for withdrawn in {*(change.old.nominations if change.old else ())} - {*change.new.nominations}:
                self._dirty_set.refusals.pop(withdrawn.id, None)
        self._committed(dict.fromkeys([*looked_at, *(change.new.key for change in changes)]), changes)
        await asyncio.sleep(0)
