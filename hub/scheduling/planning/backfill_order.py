"""Whose turn it is in a Backfill queue, and who gets a reserved start.

Within a priority, the least declared work goes first, which keeps the mean wait short. That alone would starve large
jobs and long ones. So ahead of all the rest go the oldest large job and the oldest that is overdue. Each of those two,
and the first of the rest, gets a reserved start if it cannot start, and keeps it until it does.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from itertools import islice, repeat
from typing import NamedTuple

from hub.api.resources import Key
from hub.scheduling.admission_order import Cursor
from hub.scheduling.assignment import NoFit
from hub.scheduling.cache.pending_queue import NO_TIME_LIMIT, Bucket, EquivalenceClass, SortKey
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.quota.cohorts import Charges

MOST_RESERVED_STARTS = 16
_MOST_OPEN_ENDED = 4
_LARGE_SHARE = 1 / 16
_OVERDUE_AFTER_LIMITS = 2
_OVERDUE_AFTER = timedelta(hours=72)
_OLDEST_LOOKED_AT = 200
_MOST_FAILED_SEARCHES = 4
_LONG_AGO = datetime.fromtimestamp(0, UTC)


class _Stage(IntEnum):
    RESERVED = 0
    CHOSEN = 1
    """It is the oldest large job, or the oldest overdue one."""
    BY_WORK = 2


class _Entry(NamedTuple):
    patient: bool
    score: float
    negated_priority: int
    stage: _Stage
    rank: float
    sort_key: SortKey
    bucket: Bucket


class BackfillCursor(Cursor):
    def __init__(self, queue: ClusterQueue, calendar: Calendar, hopeless: Container[EquivalenceClass]) -> None:
        """No start could be found lately for the `hopeless`. The caller adds to them."""
        super().__init__(queue, calendar.snapshot.scheduler_cache)
        self._calendar, self._hopeless, self._now = calendar, hopeless, calendar.snapshot.now
        self._spots = calendar.snapshot.scheduler_cache.spots
        self._buckets = calendar.snapshot.scheduler_cache.pending.buckets(queue.name)
        self._quota = _quota_by_resource(calendar, queue)
        self._shares = {bucket: self._share(bucket.equivalence_class) for bucket in self._buckets}
        self._failed_searches = 0
        self._chosen: dict[Callable[[], Key | None], Key | None] = {}
        self._taken_up: set[Key] = set()
        """Those that have had an entry ahead of the rest."""
        self._heap: list[_Entry] = []
        for job in self._reserved():
            self._push(job, _Stage.RESERVED, calendar.starts[job.key][0].at.timestamp())
        self._choose(self._oldest_large)
        self._choose(self._oldest_overdue)
        by_limit = calendar.snapshot.scheduler_cache.pending.by_time_limit(queue.name)
        self._rest = {bucket: iter(jobs) for bucket, jobs in by_limit.items()}
        for bucket in self._rest:
            self._push_next_of(bucket)

    def head(self, refused: Mapping[EquivalenceClass, NoFit]) -> tuple[EquivalenceClass, SortKey] | None:
        while self._heap:
            entry = self._heap[0]
            equivalence_class, job = entry.bucket.equivalence_class, entry.sort_key
            no_fit = refused.get(equivalence_class)
            if entry.stage is _Stage.BY_WORK and job.key in self._taken_up:
                self._pop()
            elif self.head_is_planned() or not (no_fit and no_fit.holds_for(job, self._now)):
                self.is_gated = entry.patient and self._has_gate_before(entry.score, _place_at_gates(entry))
                return None if self.is_gated else (equivalence_class, job)
            else:
                heapq.heappop(self._heap)  # The rest of its bucket would run even longer.
        return None

    def head_is_planned(self) -> bool:
        entry = self._heap[0]
        if entry.stage is _Stage.RESERVED:
            return True
        if entry.bucket.equivalence_class in self._hopeless or self.is_spent:
            return False
        if entry.stage is _Stage.BY_WORK:
            rest = (
                job
                for job in self._reserved()
                if job.key not in self._chosen.values() and not self._is_open_ended(job.key)
            )
            if any(job.negated_priority <= entry.negated_priority for job in rest):
                return False
        return self.head_may_keep_start() and not self._waits_above(entry.negated_priority)

    @property
    def is_spent(self) -> bool:
        """So many searches have failed that the rest must wait for another pass."""
        return self._failed_searches >= _MOST_FAILED_SEARCHES

    def head_may_be_open_ended(self) -> bool:
        head = self._heap[0]
        others = (job for job in self._reserved() if self._is_open_ended(job.key) and job < head.sort_key)
        return head.stage is _Stage.RESERVED or sum(1 for _ in others) < _MOST_OPEN_ENDED

    def head_may_keep_start(self) -> bool:
        return sum(job < self._heap[0].sort_key for job in self._reserved()) < MOST_RESERVED_STARTS

    def pass_head(self) -> None:
        """After its start has been looked for."""
        key = self._pop().sort_key.key
        self._failed_searches += key not in self._calendar.starts
        if key not in self._calendar.starts or self._is_open_ended(key):
            self._choose_instead_of(key)

    def admit_head(self, charges: Charges) -> None:
        admitted = self._pop()
        self._count_admission(admitted.sort_key, admitted.bucket, charges)
        self._choose_instead_of(admitted.sort_key.key)
        if self.queue.by_recent_use:
            self._heap = sorted(entry._replace(score=self._score(entry.bucket.local_queue)) for entry in self._heap)

    def close(self) -> None:
        self._heap.clear()

    def _reserved(self) -> list[SortKey]:
        bookings = (booking for _, booking in self._calendar.starts.values())
        return [booking.job for booking in bookings if booking.job and booking.cluster_queue == self.queue.name]

    def _is_open_ended(self, key: Key) -> bool:
        """Such a start may be years away, so its workload leaves its turn to the next of its kind."""
        return key in self._calendar.starts and self._calendar.starts[key][0].is_open_ended

    def _waits_above(self, negated_priority: int) -> bool:
        """Whether one of a higher priority waits without a reserved start. It would displace a start below it."""
        return any(
            job.key not in self._gone and job.key not in self._calendar.starts
            for (equivalence_class, _), jobs in self._buckets.items()
            if -equivalence_class.priority < negated_priority and equivalence_class not in self._hopeless
            for job in jobs
        )

    def _pop(self) -> _Entry:
        entry = heapq.heappop(self._heap)
        if entry.stage is _Stage.BY_WORK:
            self._push_next_of(entry.bucket)
        return entry

    def _push(self, job: SortKey, stage: _Stage, rank: float) -> None:
        bucket = self._spots[job.key][0]
        patient, score = not bucket.equivalence_class.preempting, self._score(bucket.local_queue)
        heapq.heappush(self._heap, _Entry(patient, score, job.negated_priority, stage, rank, job, bucket))
        if stage is not _Stage.BY_WORK:
            self._taken_up.add(job.key)

    def _push_next_of(self, bucket: Bucket) -> None:
        if job := next((job for job in self._rest[bucket] if job.key not in self._taken_up), None):
            work = math.inf if job.time_limit == NO_TIME_LIMIT else self._shares[bucket] * job.time_limit
            self._push(job, _Stage.BY_WORK, work)

    def _choose(self, oldest: Callable[[], Key | None]) -> None:
        key = self._chosen[oldest] = oldest()
        if key and key not in self._taken_up and key not in self._calendar.starts:
            self._push(self._spots[key][1], _Stage.CHOSEN, 0)

    def _choose_instead_of(self, key: Key) -> None:
        for oldest, chosen in list(self._chosen.items()):
            if chosen == key:
                self._choose(oldest)

    def _oldest_large(self) -> Key | None:
        return next((job.key for job in self._oldest_first(large=True)), None)

    def _oldest_overdue(self) -> Key | None:
        jobs = islice(self._oldest_first(large=False), _OLDEST_LOOKED_AT)
        return next((job.key for job in jobs if _overdue_at(job) <= self._now), None)

    def _oldest_first(self, *, large: bool) -> Iterator[SortKey]:
        lists = [
            zip(repeat(self._score(bucket.local_queue)), jobs)
            for bucket, jobs in self._buckets.items()
            if self._is_large(bucket) is large and bucket.equivalence_class not in self._hopeless
        ]
        return (job for _, job in heapq.merge(*lists) if job.key not in self._gone and not self._is_open_ended(job.key))

    def _is_large(self, bucket: Bucket) -> bool:
        pods = sum(pod_set.count for pod_set in bucket.equivalence_class.pod_sets)
        return pods > 1 or self._shares[bucket] > _LARGE_SHARE

    def _share(self, equivalence_class: EquivalenceClass) -> float:
        """The largest part that it takes of any resource of the queue's quota."""
        wanted: dict[str, int] = {}
        for pod_set in equivalence_class.pod_sets:
            for resource, amount in pod_set.charges:
                wanted[resource] = wanted.get(resource, 0) + amount * pod_set.count
        return max((amount / self._quota[r] for r, amount in wanted.items() if self._quota[r]), default=0)


def _place_at_gates(entry: _Entry) -> SortKey:
    """A reserved start does not wait for an older job of the backlog."""
    return entry.sort_key._replace(queued_at=_LONG_AGO) if entry.stage is _Stage.RESERVED else entry.sort_key


def _overdue_at(job: SortKey) -> datetime:
    return job.queued_at + min(timedelta(seconds=_OVERDUE_AFTER_LIMITS * job.time_limit), _OVERDUE_AFTER)


def _quota_by_resource(calendar: Calendar, queue: ClusterQueue) -> Counter[str]:
    """Its own, or where it has none, what it can borrow."""
    node, own = calendar.snapshot.forest.queues[queue.name], Counter[str]()
    for (_, resource), amount in node.quota.items():
        own[resource] += amount
    return Counter({resource: own[resource] or most for resource, most in node.capacity_by_resource.items()})
