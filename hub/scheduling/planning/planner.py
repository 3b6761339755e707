"""Keeps the reserved starts from pass to pass, and bounds the work that goes into them."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.model.records import ReservedStart
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.placement.worker_snapshot import Unusable, WorkerSnapshot
from hub.scheduling.planning.backfill_order import BackfillCursor
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.planning.reserved_starts import StartSearch
from hub.scheduling.quota.snapshot import STOP_TIMEOUT

_HOPELESS_FOR = timedelta(seconds=10)
_FORGIVEN_IN_A_PASS = 2
_NEXT_SEARCHES_AFTER = timedelta(seconds=1)
_SETTLING = timedelta(seconds=1)
_MOST_ENDINGS_WITHOUT_REST = 1000
_REST_PER_ENDING = timedelta(milliseconds=1)
"""The search for an earlier start costs some microseconds for each workload that ends before the present one."""


@dataclass
class _Hopeless:
    """The workloads of one queue for which no start was found. They take no turn from those that have a chance."""

    until: dict[EquivalenceClass, datetime] = field(default_factory=dict)
    """The longest failed first."""
    setting: object = None

    def add(self, equivalence_class: EquivalenceClass, setting: object, now: datetime) -> None:
        self.until.pop(equivalence_class, None)
        self.until[equivalence_class], self.setting = now + _HOPELESS_FOR, setting

    def forgive_some(self, setting: object, now: datetime) -> None:
        """Only a few in each pass, or they would use up its searches."""
        if setting != self.setting:
            self.until, self.setting = dict.fromkeys(self.until, now), setting
        for equivalence_class, until in list(islice(self.until.items(), _FORGIVEN_IN_A_PASS)):
            if until <= now:
                del self.until[equivalence_class]


class Revision(NamedTuple):
    start: ReservedStart | None
    again_at: datetime | None
    """When to revise it again, even if nothing has happened."""


class Planner:
    def __init__(self) -> None:
        self._hopeless: dict[str, _Hopeless] = {}
        """By ClusterQueue."""
        self._resting: dict[Key, datetime] = {}
        """Those for which no earlier start is looked for until then."""
        self._settling: dict[Key, datetime] = {}
        """Those whose start has just been mended. Starts that keep displacing each other must not take every cycle."""

    def begin_pass(self, now: datetime) -> None:
        self._resting = {key: until for key, until in self._resting.items() if now < until}
        self._settling = {key: until for key, until in self._settling.items() if now < until}
        self._hopeless = {name: each for name, each in self._hopeless.items() if each.until}

    def cursor(self, queue: ClusterQueue, calendar: Calendar) -> BackfillCursor:
        hopeless = self._hopeless.setdefault(queue.name, _Hopeless())
        if hopeless.until:
            hopeless.forgive_some(_setting(queue, calendar), calendar.snapshot.now)
        return BackfillCursor(queue, calendar, hopeless.until)

    def revise(
        self, calendar: Calendar, cursor: BackfillCursor, equivalence_class: EquivalenceClass, job: SortKey
    ) -> Revision:
        """For the cursor's head, which cannot start. The cursor then moves on."""
        now, is_rested = calendar.snapshot.now, job.key not in self._resting
        before = calendar.starts[job.key][0] if job.key in calendar.starts else None
        start = self._search(calendar, cursor, equivalence_class, job) if cursor.head_may_keep_start() else None
        if before and start and start != before and start.at >= before.at:
            if job.key in self._settling:
                cursor.pass_head()
                return Revision(before, self._settling[job.key])
            self._settling[job.key] = now + _SETTLING
        calendar.reserve(equivalence_class, job, start)
        cursor.pass_head()
        if start is None:
            return Revision(None, now + _NEXT_SEARCHES_AFTER if cursor.is_spent else None)
        if not is_rested:
            return Revision(start, self._resting[job.key])
        # What it waits for may never stop.
        return Revision(start, None if start.is_open_ended else max(start.at, now) + STOP_TIMEOUT)

    def _search(
        self, calendar: Calendar, cursor: BackfillCursor, equivalence_class: EquivalenceClass, job: SortKey
    ) -> ReservedStart | None:
        now, is_rested = calendar.snapshot.now, job.key not in self._resting
        start = StartSearch(calendar, equivalence_class, job).revised(looks_for_earlier=is_rested)
        if start is None or (start.is_open_ended and not cursor.head_may_be_open_ended()):
            self._hopeless[cursor.queue.name].add(equivalence_class, _setting(cursor.queue, calendar), now)
            return None
        if is_rested and (endings := len(calendar.endings.by(start.at).keys)) > _MOST_ENDINGS_WITHOUT_REST:
            self._resting[job.key] = now + endings * _REST_PER_ENDING
        return start


def _setting(queue: ClusterQueue, calendar: Calendar) -> object:
    """What decides whether a workload could ever fit, apart from other people's pods."""
    workers = (calendar.fleet(name) for name in queue.workers)
    return calendar.snapshot.policy, [each if isinstance(each, Unusable) else _nodes_of(each) for each in workers]


def _nodes_of(worker: WorkerSnapshot) -> object:
    return worker.limits, worker.capacity.inventory.node_changes if isinstance(worker.capacity, FreeCapacity) else 0
