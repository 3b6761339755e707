"""Keeps the reason on every pending workload current, at a bounded cost.

A newcomer is told at once. After a change, each pass rewrites the front of the queue and continues
a sweep through the rest, so a long queue converges without any one pass growing with it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER, ReservedStart, State
from hub.lifecycle.model.workload import Workload
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.planning.bookings import shown
from hub.scheduling.scheduler import Scheduler

_FRONT = 20
_SWEEP = 250


class Explanations:
    def __init__(self, scheduler_cache: SchedulerCache, latest: Callable[[Key], Workload | None]) -> None:
        self._scheduler_cache = scheduler_cache
        self._latest = latest
        self._stale_fronts: set[str] = set()
        self._stale_queues: set[str] = set()
        self._sweep: deque[Key] = deque()

    @property
    def has_work(self) -> bool:
        return bool(self._stale_fronts or self._stale_queues or self._sweep)

    def outdate(self, queues: Iterable[str]) -> None:
        waiting = {queue for queue in queues if self._scheduler_cache.pending.buckets(queue)}
        self._stale_fronts |= waiting
        self._stale_queues |= waiting

    def next_pass(self) -> list[Key]:
        pending = self._scheduler_cache.pending
        fronts = [
            sort_key.key
            for queue in sorted(self._stale_fronts)
            for sort_key in islice(pending.sort_keys(queue), _FRONT)
        ]
        self._stale_fronts.clear()
        if not self._sweep:
            self._sweep.extend(
                p.key for queue in sorted(self._stale_queues) for p in islice(pending.sort_keys(queue), _FRONT, None)
            )
            self._stale_queues.clear()
        return fronts + [self._sweep.popleft() for _ in range(min(_SWEEP, len(self._sweep)))]

    def rewritten(self, keys: Iterable[Key], scheduler: Scheduler) -> Iterator[Workload]:
        for workload in map(self._latest, keys):
            cause = self._reason(workload, scheduler) if workload and workload.state is State.PENDING else None
            if workload and cause and cause != workload.cause:
                yield replace(workload, cause=cause)

    def _reason(self, workload: Workload, scheduler: Scheduler) -> Cause | None:
        (equivalence_class, _), sort_key = self._scheduler_cache.spots[workload.key]
        cause = scheduler.reason_for(workload.key)
        if cause is None or cause.reason is Reason.PREEMPTING:
            return cause
        queue = scheduler.policy.cluster_queues[equivalence_class.cluster_queue]
        if start := workload.reserved_start:
            return replace(cause, message=f"{cause.message}. {_reserved(start)}")
        if queue.backfills:
            return cause  # A count by age would mislead.
        if queue.by_recent_use:
            return replace(cause, message=f"{cause.message}. LocalQueues with less recent usage go first")
        ahead = self._scheduler_cache.pending.ahead_of(equivalence_class.cluster_queue, sort_key)
        # Far back the exact number would change with every admission, and mean a write for each workload.
        count = str(ahead) if ahead < 10 else f"{10 ** (len(str(ahead)) - 1)} or more"
        return replace(cause, message=f"{cause.message}. Ahead of it: {count}") if ahead else cause


def _reserved(start: ReservedStart) -> str:
    where = f" on worker {start.worker}" if start.worker and start.worker != MANAGER else ""
    when = "once workloads without a time limit have ended" if start.is_open_ended else f"for {shown(start.at)}"
    return f"Its start is reserved{where} {when}"
