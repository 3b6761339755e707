"""The loop that decides: observe what changed, decide, commit, and tell the actors.

It makes no call to any cluster, so no cluster can slow it down.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from itertools import islice

import structlog

from hub import metrics
from hub.api.resources import Key
from hub.controllers.catalog import Catalog
from hub.controllers.inbox import Inbox, News
from hub.controllers.ledger import Ledger
from hub.controllers.observer import Observer
from hub.lifecycle import intake, transitions
from hub.lifecycle.records import QUEUED, WAITING, Cause, Reservation, State, Workload
from hub.scheduling.demand import Priorities
from hub.scheduling.line import Shape, shape_of
from hub.scheduling.policy import Policy
from hub.scheduling.scheduler import Admission, Snapshot, schedule
from hub.store.workloads import Change

log = structlog.get_logger()

_BATCH = 250
_LONGEST_STRETCH_SECONDS = 0.01
# When a reason changes, only this many workloads of a shape are rewritten. The rest follow as they move up.
_WINDOW = 100

Committed = Callable[[Iterable[Key], list[Change]], None]
"""Told after each commit which workloads were looked at, and what changed."""


def _new_id() -> str:
    return str(uuid.uuid4())


class Cycle:
    def __init__(
        self,
        catalog: Catalog,
        observer: Observer,
        ledger: Ledger,
        inbox: Inbox,
        committed: Committed,
    ) -> None:
        self._catalog = catalog
        self._observer = observer
        self._ledger = ledger
        self._inbox = inbox
        self._committed = committed
        self._policy = Policy({}, {})
        self._priorities: Priorities | None = None
        self._alarms: dict[Key, asyncio.TimerHandle] = {}

    async def run(self) -> None:
        self._inbox.wake()
        while True:
            keys = self._affected(await self._inbox.take())
            # Every arrival is in line before any is admitted, or a large batch could jump the order.
            *earlier, last = [keys[start : start + _BATCH] for start in range(0, len(keys) or 1, _BATCH)]
            for batch in earlier:
                self._advance_all(batch)
                await self._commit(batch)
            self._advance_all(last)
            await self._schedule(keys)
            await self._commit(last)

    def _affected(self, news: News) -> list[Key]:
        keys, rules = news.workloads, (self._catalog.policy, self._catalog.priorities)
        if rules != (self._policy, self._priorities):
            self._policy, self._priorities = rules
            news.everything = True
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
            try:
                while following := self._next(key, now):
                    self._ledger.stage(following, now)
            except Exception as error:
                log.exception("cannot decide about a workload", workload=str(key))
                self._set_aside(key, error, now)
            self._set_alarm(key, now)

    def _next(self, key: Key, now: datetime) -> Workload | None:
        known = workload = self._ledger.latest(key)
        if workload is None:
            if (source := self._observer.newcomer(key)) is None:
                return None
            workload = intake.new_workload(_new_id(), source)
        seen = self._observer.observe(workload, self._policy)
        following = transitions.step(workload, seen, now)
        if seen.object and intake.must_adopt(following, seen.object, is_new=known is None):
            return intake.adopt(following, seen.object, _new_id(), now)
        return None if following == known else following

    def _set_aside(self, key: Key, error: Exception, now: datetime) -> None:
        workload = self._ledger.latest(key)
        cause = Cause("InternalError", f"The hub cannot handle this workload: {error}")
        if workload and workload.state in WAITING and workload.cause != cause:
            self._ledger.stage(workload.moved(State.INADMISSIBLE, cause), now)

    def _set_alarm(self, key: Key, now: datetime) -> None:
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()
        workload = self._ledger.latest(key)
        if workload and (due := transitions.wakes_at(workload)):
            seconds = (due - now).total_seconds()
            self._alarms[key] = asyncio.get_running_loop().call_later(seconds, self._inbox.workload_changed, key)

    async def _schedule(self, arrivals: Collection[Key]) -> None:
        admissions, refusals = await self._decide()
        now = datetime.now(UTC)
        for admission in admissions:
            workload, queue = self._ledger.latest(admission.key), admission.queue
            assert workload
            check = queue.multikueue.name if queue.multikueue else None
            reservation = Reservation(_new_id(), queue.name, admission.assignments, now, check)
            self._ledger.stage(transitions.admit(workload, reservation, admission.worker, _new_id()), now)
        if refusals:
            self._explain(refusals, arrivals, now)

    async def _decide(self) -> tuple[list[Admission], dict[Shape, Cause]]:
        admissions: list[Admission] = []
        refusals: dict[Shape, Cause] = {}
        began = paused = time.monotonic()
        for decision in schedule(
            Snapshot(self._policy, self._ledger.line, self._ledger.tallies, cache(self._observer.room))
        ):
            if isinstance(decision, Admission):
                admissions.append(decision)
            else:
                refusals[decision.shape] = decision.cause
            if len(admissions) == _BATCH:
                self._inbox.wake()
                break
            # The lease and the webhooks share this event loop. Nothing but the cycle changes the line.
            if time.monotonic() - paused > _LONGEST_STRETCH_SECONDS:
                await asyncio.sleep(0)
                paused = time.monotonic()
        if admissions or refusals:
            labels = ("success" if admissions else "inadmissible", *metrics.ROLE.values())
            metrics.ADMISSION_ATTEMPTS.labels(*labels).inc()
            metrics.ADMISSION_ATTEMPT_DURATION.labels(*labels).observe(time.monotonic() - began)
        return admissions, refusals

    def _explain(self, refusals: Mapping[Shape, Cause], arrivals: Collection[Key], now: datetime) -> None:
        heads = [place.key for shape in refusals for place in islice(self._ledger.line.places(shape), _WINDOW)]
        unexplained = [key for key in arrivals if (w := self._ledger.latest(key)) and w.cause == QUEUED]
        for key in (*heads, *unexplained):
            workload = self._ledger.latest(key)
            assert workload
            cause = refusals.get(shape_of(workload), workload.cause)
            if cause != workload.cause:
                self._ledger.stage(replace(workload, cause=cause), now)

    async def _commit(self, looked_at: Collection[Key]) -> None:
        changes = await self._ledger.commit(self._policy)
        for change in changes:
            if change.new.attempt and not change.new.live_attempt:
                self._inbox.refusals.pop(change.new.attempt.id, None)
        self._committed(dict.fromkeys([*looked_at, *(change.new.key for change in changes)]), changes)
        await asyncio.sleep(0)
