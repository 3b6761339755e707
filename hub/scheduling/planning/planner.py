"""Keeps the reserved starts from pass to pass, and bounds the work that goes into them."""

from datetime import datetime, timedelta
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.model.records import ReservedStart
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.planning.backfill_order import BackfillCursor
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.planning.reserved_starts import StartSearch
from hub.scheduling.quota.snapshot import STOP_TIMEOUT

_HOPELESS_FOR = timedelta(seconds=10)
_MOST_ENDINGS_WITHOUT_REST = 1000
_REST_PER_ENDING = timedelta(milliseconds=1)
"""The search for an earlier start costs some microseconds for each workload that ends before the present one."""


class Revision(NamedTuple):
    start: ReservedStart | None
    again_at: datetime | None
    """When to revise it again, even if nothing has happened."""


class Planner:
    def __init__(self) -> None:
        self._hopeless: dict[EquivalenceClass, datetime] = {}
        """Those for which no start was found, each with when to look again."""
        self._resting: dict[Key, datetime] = {}
        """Those for which no earlier start is looked for until then."""

    def begin_pass(self, now: datetime) -> None:
        self._hopeless = {each: until for each, until in self._hopeless.items() if now < until}
        self._resting = {key: until for key, until in self._resting.items() if now < until}

    def cursor(self, queue: ClusterQueue, calendar: Calendar) -> BackfillCursor:
        return BackfillCursor(queue, calendar, self._hopeless)

    def revise(
        self, calendar: Calendar, cursor: BackfillCursor, equivalence_class: EquivalenceClass, job: SortKey
    ) -> Revision:
        """For the cursor's head, which cannot start. The cursor then moves on."""
        start, now, is_rested = None, calendar.snapshot.now, job.key not in self._resting
        if cursor.head_may_keep_start():
            start = StartSearch(calendar, equivalence_class, job).revised(looks_for_earlier=is_rested)
            if start is None:
                self._hopeless[equivalence_class] = now + _HOPELESS_FOR
            elif is_rested and (endings := len(calendar.endings.by(start.at).keys)) > _MOST_ENDINGS_WITHOUT_REST:
                self._resting[job.key] = now + endings * _REST_PER_ENDING
        calendar.reserve(equivalence_class, job, start)
        cursor.pass_head()
        if start and not is_rested:
            return Revision(start, self._resting[job.key])
        # What it waits for may never stop.
        return Revision(start, max(start.at, now) + STOP_TIMEOUT if start and not start.is_open_ended else None)
