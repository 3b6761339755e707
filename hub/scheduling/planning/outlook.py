"""Quota and workers as a job would have them for its whole run, so that it is judged just as it is for the present.

Use only grows where a booking begins. So a job fits if it fits at its own start and at each such moment of its run.
"""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, fields
from datetime import datetime

from hub.api.quantity import Amounts
from hub.api.resources import Key
from hub.scheduling.config.policy import Slot, Window
from hub.scheduling.nodes.booked_capacity import BookedCapacity, LaterUse
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.plans import Plan, sum_of
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot
from hub.scheduling.planning.bookings import Booking, Kept, shown
from hub.scheduling.planning.endings import Endings
from hub.scheduling.quota.cohorts import QuotaNode
from hub.scheduling.quota.snapshot import LaterUsage, Snapshot


@dataclass(slots=True)
class _BookedWorker(WorkerSnapshot):
    original: WorkerSnapshot | None = None
    later: Sequence[tuple[Set[Key], WorkerSnapshot]] = ()
    """At each later moment: those that have ended by then, and the use of its offer."""

    def beyond_offer(self, wanted: Amounts, gone: Iterable[Key]) -> str | None:
        """To evict one that would have gone by then anyway frees nothing then."""
        evicted = set(gone)
        at_start = WorkerSnapshot.beyond_offer(self, wanted, evicted)
        later = (then.beyond_offer(wanted, evicted - ended) for ended, then in self.later)
        return at_start or next(filter(None, later), None)

    def take(self, key: Key, wanted: Amounts) -> None:
        assert self.original
        self.original.take(key, wanted)


class Outlook:
    """It is a `Fleet`."""

    def __init__(
        self,
        snapshot: Snapshot,
        fleet: Fleet,
        endings: Endings,
        run: Window,
        bookings: Sequence[Booking],
        *,
        starts_now: bool,
    ) -> None:
        """Unless the job `starts_now`, all that is to end by its start counts as gone, even if that start is now."""
        self._snapshot, self._fleet, self._endings, self._run = snapshot, fleet, endings, run
        self._bookings = [booking for booking in bookings if booking.window.overlaps(run)]
        self._starts_now = starts_now
        self._workers: dict[str, WorkerSnapshot | Unusable] = {}

    def snapshot_of(self, root: QuotaNode) -> Snapshot:
        queues = self._snapshot.forest.queues
        in_tree = [booking for booking in self._bookings if queues[booking.cluster_queue].root is root]
        later = [self._later_usage(moment, root, booked) for moment, booked in self._moments(in_tree)]
        usage = None if self._starts_now else self._endings.usage_at(self._run.start, root)
        return self._snapshot.over_time(later, usage)

    def __call__(self, worker: str) -> WorkerSnapshot | Unusable:
        return self._workers.get(worker) or self._workers.setdefault(worker, self._worker(worker))

    def _moments(self, bookings: Sequence[Booking]) -> list[tuple[datetime, list[Booking]]]:
        """Each with the bookings that hold then."""
        moments = sorted({max(booking.window.start, self._run.start) for booking in bookings})
        return [(at, [each for each in bookings if each.window.start <= at < each.window.end]) for at in moments]

    def _later_usage(self, moment: datetime, root: QuotaNode, booked: Sequence[Booking]) -> LaterUsage:
        usage, floors = self._endings.usage_at(moment, root), dict[QuotaNode, Counter[Slot]]()
        for booking in booked:
            node = self._snapshot.forest.queues[booking.cluster_queue]
            if booking.job:
                usage.add(node, booking.charges)
            else:
                floors.setdefault(node, Counter()).update(booking.charges)
        return LaterUsage(usage, self._endings.by(moment).keys, floors)

    def _worker(self, name: str) -> WorkerSnapshot | Unusable:
        for window in self._snapshot.policy.maintenance.get(name, ()):
            if window.overlaps(self._run):
                return Unusable(f"it is closed for maintenance from {shown(window.start)} to {shown(window.end)}")
        worker = self._fleet(name)
        if isinstance(worker, Unusable):
            return worker
        there = [each for each in self._bookings if name in each.workers and name in each.kept()]
        gone = [] if self._starts_now else self._endings.by(self._run.start).on(name)
        if self._starts_now and not there:
            return worker
        moments = [
            (set(self._endings.by(moment).on(name)).difference(gone), [each.kept()[name] for each in booked])
            for moment, booked in self._moments(there)
        ]
        booked_worker = _BookedWorker(
            original=worker, **{each.name: getattr(worker, each.name) for each in fields(worker)}
        )
        if worker.limits.offered is not None:
            _book_offer(booked_worker, gone, moments)
        if isinstance(worker.capacity, FreeCapacity) and worker.capacity.is_seen:
            room = worker.capacity.without(gone)
            later = [LaterUse.of(worker.capacity, ended, _nodes_of(kept)) for ended, kept in moments]
            booked_worker.capacity = BookedCapacity(room, later) if later else room
        return booked_worker


def _nodes_of(kept: Sequence[Kept]) -> Plan:
    nodes: Plan = {}
    for each in kept:
        for node, amounts in each.nodes.items():
            nodes[node] = sum_of(nodes.get(node), amounts)
    return nodes


def _book_offer(worker: _BookedWorker, gone: Sequence[Key], moments: Sequence[tuple[set[Key], list[Kept]]]) -> None:
    parts = {**worker.taken, **worker.requests}
    worker.usage, worker.taken = Counter(worker.usage), {}
    for key in gone:
        worker.usage.subtract(parts.pop(key, {}))
    worker.requests, later = parts, []
    for ended, kept in moments:
        usage = Counter(worker.usage)
        for key in ended:
            usage.subtract(parts.get(key, {}))
        for each in kept:
            usage.update(each.total)
        later.append((ended, WorkerSnapshot(worker.capacity, worker.limits, usage, parts)))
    worker.later = later
