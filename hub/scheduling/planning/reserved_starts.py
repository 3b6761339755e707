"""Finds the earliest start of a workload that cannot start now, and keeps it true from pass to pass.

The simple way is to judge the workload at every moment at which something ends. But a later moment is no worse than
an earlier one, unless the run then reaches into one more booking. So between those points the moments are bisected.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import groupby

from hub.lifecycle.model.records import Charge, ReservedStart
from hub.scheduling.assignment import Assignment, NoFit, assign
from hub.scheduling.cache.pending_queue import NO_TIME_LIMIT, EquivalenceClass, SortKey
from hub.scheduling.cache.worker_usage import requested
from hub.scheduling.config.policy import Window
from hub.scheduling.nodes.free_capacity import FreeCapacity, as_placed
from hub.scheduling.nodes.plans import plan_of
from hub.scheduling.placement.worker_snapshot import Unusable, WorkerSnapshot
from hub.scheduling.planning.bookings import Booking, run_from
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.quota.snapshot import STOP_TIMEOUT

_OPEN_ENDED = timedelta(seconds=NO_TIME_LIMIT / 2)
_LEFT_OUT = Unusable("it is tried by itself")
_HORIZON = timedelta(seconds=20 * NO_TIME_LIMIT)


class StartSearch:
    def __init__(self, calendar: Calendar, equivalence_class: EquivalenceClass, job: SortKey) -> None:
        self._calendar, self._job = calendar, job
        self._equivalence_class = replace(equivalence_class, may_preempt=False)
        self._now = calendar.snapshot.now
        self._queue = calendar.snapshot.policy.cluster_queues[equivalence_class.cluster_queue]
        self._node = calendar.snapshot.forest.queues[self._queue.name]

    def revised(self, *, looks_for_earlier: bool) -> ReservedStart | None:
        """It moves later only if it no longer holds. None if the workload would not fit even once all have ended."""
        others = self._calendar.others(self._queue, self._job)
        if self._job.key not in self._calendar.starts:
            return self._planned_anew(others)
        start, own = self._calendar.starts[self._job.key]
        worker = self._calendar.fleet(start.worker) if start.worker else None
        if isinstance(worker, Unusable) and worker.is_undecided:
            return start  # As after a takeover.
        ahead = self._calendar.ahead_of(self._job, others)
        # One that is due must also be found again by the scheduler, or it would keep its nodes idle for ever.
        if self._holds(own, ahead) and (start.at > self._now or isinstance(self._judge(self._now, ahead), Assignment)):
            return (self._earliest(others, start.at) if looks_for_earlier else None) or start
        # After a slip it pushes back those behind it. One that others keep displacing would starve those, too.
        promised = start.slipped_from or start.at
        if slipped := self._earliest(ahead, promised + STOP_TIMEOUT):
            return replace(
                slipped, at=min(start.at, self._now) if slipped.at == self._now else slipped.at, slipped_from=promised
            )
        return self._planned_anew(others)

    def _planned_anew(self, others: Sequence[Booking]) -> ReservedStart | None:
        """It displaces the starts that borrow if it does not, and otherwise those of lower priorities."""

        def beside(*, borrows: bool) -> list[Booking]:
            own = (borrows, self._job.negated_priority)
            return [each for each in others if each.job is None or (each.borrows, each.job.negated_priority) <= own]

        within_quota, borrowing = beside(borrows=False), beside(borrows=True)
        start = self._earliest(within_quota, self._now + _HORIZON)
        if start and start.borrows and len(borrowing) > len(within_quota):
            return self._earliest(borrowing, self._now + _HORIZON)
        return start

    def _holds(self, own: Booking, beside: Sequence[Booking]) -> bool:
        outlook = self._calendar.outlook(own.window, beside, starts_now=False)
        then = outlook.snapshot_of(self._node.root)
        if any(s not in self._queue.quotas or n > then.available(self._node, s) for s, n in own.charges.items()):
            return False
        for name, kept in own.kept().items():
            worker = outlook(name)
            if isinstance(worker, Unusable) or not self._may_go_to(name, worker) or worker.beyond_offer(kept.total, ()):
                return False
            if isinstance(worker.capacity, FreeCapacity) and not worker.capacity.has_room_for(kept.nodes):
                return False
        return True

    def _may_go_to(self, name: str, worker: WorkerSnapshot) -> bool:
        """A worker that is closed only for its maintenance opens again by itself."""
        windows, wishes = self._calendar.snapshot.policy.maintenance.get(name, ()), self._equivalence_class
        is_open = not worker.limits.closed or any(each.start <= self._now < each.end for each in windows)
        is_ruled_out = name in dict(wishes.skipped) or wishes.affinity.rejection(name, worker.limits.labels)
        return name in self._queue.workers and is_open and not (worker.limits.cordoned or is_ruled_out)

    def _earliest(self, beside: Sequence[Booking], before: datetime) -> ReservedStart | None:
        if before <= self._now:
            return None
        closures = self._calendar.closures(self._queue, Window(self._now, before + _HORIZON))
        windows = [*(booking.window for booking in beside), *(window for window, _ in closures)]
        ends = {window.end for window in windows if window.end < before}
        moments = sorted({self._now, *ends, *self._calendar.endings.moments(before)})
        last_chances = sorted(window.start - timedelta(seconds=self._job.time_limit) for window in windows)
        stretches = (list(group) for _, group in groupby(moments, key=lambda each: bisect_left(last_chances, each)))
        return next(filter(None, (self._first_of(stretch, beside) for stretch in stretches)), None)

    def _first_of(self, moments: Sequence[datetime], beside: Sequence[Booking]) -> ReservedStart | None:
        """Worker by worker, each of which has to beat the best so far. Most are ruled out by a single try."""
        best = None
        for worker in self._queue.workers or (None,):
            judge = cache(partial(self._judge, beside=beside, only=worker))
            if isinstance(last := judge(moments[-1]), NoFit):
                if last.for_room or self._equivalence_class.surcharges:
                    continue
                break  # It lacks quota, which no other worker would mend.
            first = bisect_left(moments, True, hi=len(moments) - 1, key=partial(_fits, judge))
            best = (moments[first], judge(moments[first]))
            if not (moments := moments[:first]):
                break
        return self._start(best[0], best[1]) if best and isinstance(best[1], Assignment) else None

    def _judge(self, moment: datetime, beside: Sequence[Booking], only: str | None = None) -> Assignment | NoFit:
        outlook = self._calendar.outlook(run_from(moment, self._job), beside, starts_now=False)

        def fleet(worker: str) -> WorkerSnapshot | Unusable:
            return outlook(worker) if only in (None, worker) else _LEFT_OUT

        return assign(outlook.snapshot_of(self._node.root), fleet, self._equivalence_class, self._job)

    def _start(self, moment: datetime, verdict: Assignment) -> ReservedStart:
        charges = tuple(Charge(*slot, amount) for slot, amount in sorted(verdict.choice.charges.items()))
        requests = requested(as_placed(self._equivalence_class.pod_sets, verdict.choice.assignments))
        start = ReservedStart(
            moment,
            charges,
            is_open_ended=moment > self._now + _OPEN_ENDED,
            requests=tuple(sorted(requests.items())),
            borrows=verdict.level > 0,
        )
        if (placement := verdict.placement) is None or placement.queued:
            return start
        placement.confirms()  # So that the hub finds out early if the worker lacks something that the job names.
        worker = self._calendar.fleet(placement.worker)
        assert isinstance(worker, WorkerSnapshot) and isinstance(worker.capacity, FreeCapacity)
        plan, existing = plan_of(placement.placed), worker.capacity.inventory.nodes
        nodes = tuple((node, tuple(sorted(plan[node].items()))) for node in sorted(plan) if node in existing)
        return replace(start, worker=placement.worker, nodes=nodes)


def _fits(judge: Callable[[datetime], Assignment | NoFit], moment: datetime) -> bool:
    return isinstance(judge(moment), Assignment)
