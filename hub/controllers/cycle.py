"""The loop that decides: observe what changed, decide, commit, and tell the actors.

It makes no call to any cluster, so no cluster can slow it down.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime

import structlog

from hub import metrics
from hub.api.resources import Key
from hub.controllers.auditor import Auditor
from hub.controllers.catalog import Catalog
from hub.controllers.inbox import Inbox, News
from hub.controllers.ledger import Ledger
from hub.controllers.observer import Observer
from hub.controllers.pods.surcharges import Surcharges
from hub.controllers.recovery import Recovery
from hub.controllers.sites import Sites
from hub.lifecycle import deadlines, intake, transitions
from hub.lifecycle.causes import QUEUED, Cause
from hub.lifecycle.observation import Observation
from hub.lifecycle.records import WAITING, State, Workload
from hub.scheduling.decisions import records_after
from hub.scheduling.demand import Priorities
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.explanations import Explanations
from hub.scheduling.line import place_of
from hub.scheduling.policy import Policy
from hub.scheduling.scheduler import Admission, Preemption, Refusal, Scheduler
from hub.store.workloads import Change

log = structlog.get_logger()

_BATCH = 250
_FEW = 4
_LONGEST_STRETCH_SECONDS = 0.01
_LONGEST_STRETCH_WORKLOADS = 20
_EXPLAIN_SECONDS = 1

Committed = Callable[[Collection[Key], list[Change]], None]
"""Told after each commit which workloads were looked at, and what changed."""


def _new_id() -> str:
    return str(uuid.uuid4())


class Cycle:
    def __init__(
        self,
        catalog: Catalog,
        observer: Observer,
        sites: Sites,
        ledger: Ledger,
        inbox: Inbox,
        recovery: Recovery,
        auditor: Auditor,
        surcharges: Surcharges,
        arrived: Callable[[Key], None],
        committed: Committed,
    ) -> None:
        """`arrived` hears of a new workload before its record is committed."""
        self._arrived = arrived
        self._strangers = recovery.strangers
        self._auditor = auditor
        self._surcharges = surcharges
        self._catalog = catalog
        self._observer = observer
        self._sites = sites
        self._ledger = ledger
        self._inbox = inbox
        self._committed = committed
        self._policy = Policy({}, {})
        self._priorities: Priorities | None = None
        self._scheduler = Scheduler(self._policy, ledger.board)
        self._explanations = Explanations(ledger.board, ledger.latest)
        self._explained_at = 0.0
        self._was_blocked = False
        self._next_cycle: asyncio.TimerHandle | None = None
        self._alarms: dict[Key, asyncio.TimerHandle] = {}

    async def run(self) -> None:
        self._inbox.wake()
        while True:
            news = await self._inbox.take()
            if news.audit:
                await self._auditor.audit()
            keys = self._affected(news)
            # Every arrival is in line before any is admitted, or a large batch could jump the order.
            *earlier, last = [keys[start : start + _BATCH] for start in range(0, len(keys) or 1, _BATCH)]
            for batch in earlier:
                self._advance_all(batch)
                await self._commit(batch)
            self._advance_all(last)
            # With more, those that can start must be told from those that cannot, which takes the commit.
            if len(keys) <= _FEW:
                for key in (key for key in keys if self._ledger.latest(key) and not self._ledger.get(key)):
                    self._arrived(key)
            await self._schedule(keys)
            await self._commit(last)

    def _affected(self, news: News) -> list[Key]:
        keys, rules = news.workloads, (self._catalog.policy, self._catalog.priorities)
        if rules != (self._policy, self._priorities):
            self._policy, self._priorities = rules
            self._scheduler = Scheduler(self._policy, self._ledger.board)
            news.everything = True
        self._ledger.board.changes.room |= news.room
        if news.everything or news.namespaces:
            known = (*(workload.key for workload in self._ledger), *self._observer.unfinished_jobs())
            keys |= {key: None for key in known if news.everything or key.namespace in news.namespaces}
        keys |= {workload.key: None for workload in map(self._ledger.by_attempt, news.attempts) if workload}
        for worker in news.workers:
            keys |= {workload.key: None for workload in self._ledger.last_sent_to(worker)}
        return list(keys)

    def _advance_all(self, keys: Iterable[Key]) -> None:
        now = datetime.now(UTC)
        for key in keys:
            seen = None
            try:
                seen = self._advance(key, now)
            except Exception as error:
                log.exception("cannot decide about a workload", workload=str(key))
                self._set_aside(key, error, now)
            self._set_alarm(key, seen, now)

    def _advance(self, key: Key, now: datetime) -> Observation | None:
        """Until its record is at rest. Gives what was seen of it last."""
        while workload := self._ledger.latest(key) or self._newcomer(key):
            known, seen = self._ledger.latest(key), None
            if known and (cause := self._observer.frozen(known)):
                following = transitions.freeze(known, cause)
            elif known and (joined := self._observer.joined(known)):
                following = joined
            else:
                seen = self._observer.observe(workload, self._policy)
                following = self._next(workload, seen, now)
            if following == known:
                return seen
            self._ledger.stage(following, now)
        return None

    def _newcomer(self, key: Key) -> Workload | None:
        if (source := self._observer.newcomer(key)) is None:
            return None
        workload, ticket = intake.new_workload(_new_id(), source), self._observer.ticket_of(source)
        return intake.from_backlog(workload, ticket) if ticket else workload

    def _next(self, workload: Workload, seen: Observation, now: datetime) -> Workload:
        if (
            seen.object
            and workload.state not in WAITING
            and intake.is_ahead(workload, seen.object, seen.job, self._strangers)
        ):
            return intake.superseded(workload, now)
        following = transitions.step(workload, seen, now)
        if (
            seen.object
            and following.state in WAITING
            and intake.is_ahead(following, seen.object, seen.job, self._strangers)
        ):
            following = intake.adopt(following, seen.object, seen.job, _new_id(), now)
            self._strangers.difference_update(sent.id for sent in following.sendings)
        return self._surcharges.charged(following, seen.remote.pod_report, now) or following

    def _set_aside(self, key: Key, error: Exception, now: datetime) -> None:
        workload = self._ledger.latest(key)
        cause = Cause("InternalError", f"The hub cannot handle this workload: {error}")
        if workload and workload.state in WAITING and workload.cause != cause:
            self._ledger.stage(workload.moved(State.INADMISSIBLE, cause), now)

    def _set_alarm(self, key: Key, seen: Observation | None, now: datetime) -> None:
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()
        workload, config = self._ledger.latest(key), self._catalog.config
        seen = seen or Observation(None, None, None, patience=config.patience, limits=config.multi_kueue)
        if due := workload and deadlines.wakes_at(workload, seen, now):
            seconds = (due - now).total_seconds()
            self._alarms[key] = asyncio.get_running_loop().call_later(seconds, self._inbox.workload_changed, key)

    async def _schedule(self, arrivals: Collection[Key]) -> None:
        board, searching = self._ledger.board, self._ledger.searching
        # Those that hold quota get free room before any other does.
        await self._dispatch(searching if board.changes.room else arrivals)
        self._explanations.outdate(board.changes.lines | board.changes.holdings)
        if (blocked := self._policy.one_at_a_time and board.unready > 0) != self._was_blocked:
            self._was_blocked = blocked
            self._explanations.outdate(self._policy.cluster_queues)
        decisions = await self._decide()
        now = datetime.now(UTC)
        for decision in decisions:
            for workload in records_after(decision, self._existing, _new_id, now):
                self._ledger.stage(workload, now)
                self._set_alarm(workload.key, None, now)
        await self._dispatch([decision.key for decision in decisions if isinstance(decision, Admission)])
        self._explain(arrivals, now)
        # What was admitted may be what another workload can now reclaim, and what was evicted may have stopped.
        for key in (holder.key for d in decisions if isinstance(d, Preemption) for holder, _ in d.victims):
            self._inbox.workload_changed(key)
        if board.changes:
            self._inbox.wake()
        waits = [_EXPLAIN_SECONDS] if self._explanations.has_work else []
        due = self._scheduler.wakes_at
        if self._next_cycle:
            self._next_cycle.cancel()
        if seconds := [*waits, *([(due - now).total_seconds()] if due else [])]:
            self._next_cycle = asyncio.get_running_loop().call_later(min(seconds), self._inbox.wake)

    async def _dispatch(self, keys: Iterable[Key]) -> None:
        searching, now = self._ledger.searching, datetime.now(UTC)
        dispatch = Dispatch(self._policy, self._sites.fleet(), self._inbox.refusals, _new_id, now)
        for number, workload in enumerate(sorted(filter(None, map(searching.get, keys)), key=place_of), 1):
            following = dispatch.advance(workload, self._observer.requested(workload))
            if following != workload:
                self._ledger.stage(following, now)
                self._set_alarm(workload.key, None, now)
            if following.state is not State.RESERVED:
                self._inbox.workload_changed(workload.key)
            if number % _LONGEST_STRETCH_WORKLOADS == 0:
                await asyncio.sleep(0)

    async def _decide(self) -> list[Admission | Preemption]:
        decisions: list[Admission | Preemption] = []
        refusing: set[str] = set()
        began = paused = time.monotonic()
        for decision in self._scheduler.cycle(self._sites.fleet(), datetime.now(UTC)):
            if isinstance(decision, Refusal):
                refusing.add(decision.shape.cluster_queue)
            else:
                decisions.append(decision)
            if len(decisions) == _BATCH:
                self._inbox.wake()
                break
            # The lease and the webhooks share this event loop. Nothing but the cycle changes the board.
            if time.monotonic() - paused > _LONGEST_STRETCH_SECONDS:
                await asyncio.sleep(0)
                paused = time.monotonic()
        self._explanations.outdate(refusing)
        if decisions or refusing:
            admitted = any(isinstance(decision, Admission) for decision in decisions)
            labels = ("success" if admitted else "inadmissible", *metrics.ROLE.values())
            metrics.ADMISSION_ATTEMPTS.labels(*labels).inc()
            metrics.ADMISSION_ATTEMPT_DURATION.labels(*labels).observe(time.monotonic() - began)
        return decisions

    def _explain(self, arrivals: Collection[Key], now: datetime) -> None:
        keys = [key for key in arrivals if (workload := self._ledger.latest(key)) and workload.cause == QUEUED]
        if time.monotonic() >= self._explained_at + _EXPLAIN_SECONDS:
            keys += self._explanations.next_pass()
            self._explained_at = time.monotonic()
        for workload in self._explanations.rewritten(keys, self._scheduler):
            self._ledger.stage(workload, now)

    def _existing(self, key: Key) -> Workload:
        workload = self._ledger.latest(key)
        assert workload
        return workload

    async def _commit(self, looked_at: Collection[Key]) -> None:
        changes = await self._ledger.commit(self._policy)
        for change in changes:
            if change.new.attempt and not change.new.live_attempt:
                self._inbox.refusals.pop(change.new.attempt.id, None)
                self._inbox.forgotten.discard(change.new.attempt.id)
            if change.old and change.old.reservation and not change.new.reservation:
                self._inbox.refusals.pop(change.old.reservation.id, None)
            for withdrawn in {*(change.old.nominations if change.old else ())} - {*change.new.nominations}:
                self._inbox.refusals.pop(withdrawn.id, None)
        self._committed(dict.fromkeys([*looked_at, *(change.new.key for change in changes)]), changes)
        await asyncio.sleep(0)
