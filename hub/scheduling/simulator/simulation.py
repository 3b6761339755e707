"""The real scheduler on a virtual clock, with workers that always have room and pods that start at once."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from hub.api.resources import Key
from hub.config import Config
from hub.lifecycle.model.causes import QUEUED
from hub.lifecycle.model.records import Demand, State, Timing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy, Slot
from hub.scheduling.decisions import records_after, to_apply
from hub.scheduling.nodes.free_capacity import UnknownCapacity
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot
from hub.scheduling.scheduler import Scheduler

START = datetime(2000, 1, 1, tzinfo=UTC)
_ARRIVES, _FINISHES, _STOPS = range(3)


@dataclass(frozen=True)
class Stream:
    """Workloads that are alike, and arrive at a steady pace."""

    cluster_queue: str
    namespace: str
    demand: Demand
    count: int
    runtime: timedelta
    start: timedelta = timedelta()
    every: timedelta = timedelta()


@dataclass
class Figures:
    """Of one ClusterQueue."""

    submitted: int = 0
    finished: int = 0
    preempted: int = 0
    waits: list[float] = field(default_factory=list)
    """Seconds spent pending, over all attempts, of each workload that finished."""
    used: Counter[Slot] = field(default_factory=Counter)
    """Thousandths times microseconds."""


class Simulation:
    def __init__(self, policy: Policy, config: Config, streams: Sequence[Stream], time_to_stop: timedelta) -> None:
        self.now = START
        self.scheduler_cache = SchedulerCache(config.admission_fair_sharing)
        self.scheduler = Scheduler(policy, self.scheduler_cache)
        self.workloads: dict[Key, Workload] = {}
        self.figures: dict[str, Figures] = defaultdict(Figures)
        self._streams = streams
        self._time_to_stop = time_to_stop
        self._numbers = count()
        self._runtimes: dict[Key, timedelta] = {}
        self._events: list[tuple[datetime, int, int, object]] = []
        for index, stream in enumerate(streams):
            self._expect(START + stream.start, _ARRIVES, (index, stream.count))

    def run(self) -> Iterator[Workload]:
        """Yields each record that the scheduler makes. Ends when nothing runs and nothing more arrives."""
        while self._events:
            self.now = max(self.now, min(self._events[0][0], self.scheduler.wakes_at or self._events[0][0]))
            while self._events and self._events[0][0] <= self.now:
                self._happen(*heapq.heappop(self._events)[2:])
            while True:
                yield from self._schedule()
                if not self.scheduler_cache.changes:
                    break

    def _schedule(self) -> Iterator[Workload]:
        for decision in to_apply(self.scheduler.cycle(_with_room, self.now)):
            for workload in records_after(decision, self.workloads.__getitem__, self._new_id, self.now):
                self._put(workload)
                if workload.reservation and workload.state is State.STOPPING:
                    self._figures_of(workload).preempted += 1
                    self._expect(self.now + self._time_to_stop, _STOPS, workload)
                elif workload.reservation:
                    self._expect(self.now + self._runtimes[workload.key], _FINISHES, workload)
                yield workload

    def _happen(self, kind: int, subject: object) -> None:
        if isinstance(subject, tuple):
            self._arrive(*subject)
        elif isinstance(subject, Workload) and self.workloads.get(subject.key) is subject:
            assert subject.reservation
            figures, held_for = self._figures_of(subject), self.now - subject.reservation.reserved_at
            for slot, amount in subject.reservation.held().items():
                figures.used[slot] += amount * (held_for // timedelta.resolution)
            ran = subject.timing.ran_seconds + held_for.total_seconds()
            if kind == _STOPS:
                assert subject.eviction
                stopped = moves.free_quota(subject, subject.eviction, self.now)
                self._put(moves.wait(stopped, State.PENDING, QUEUED, timing=Timing(ran, pods_ready=True)))
                return
            figures.finished += 1
            figures.waits.append(max(0.0, (self.now - subject.submitted_at).total_seconds() - ran))
            self.scheduler_cache.replace(self.workloads.pop(subject.key), None)
            del self._runtimes[subject.key]

    def _arrive(self, index: int, remaining: int) -> None:
        stream, number = self._streams[index], next(self._numbers)
        key = Key(stream.namespace, f"{number:09}")
        workload = Workload(
            id=key.name,
            key=key,
            source_uid=key.name,
            job_kind=None,
            job_name=None,
            submitter=None,
            submitted_at=self.now,
            queued_at=self.now,
            arrival=number,
            demand=stream.demand,
            cluster_queue=stream.cluster_queue,
            timing=Timing(pods_ready=True),
        )
        self._runtimes[key] = stream.runtime
        self._figures_of(workload).submitted += 1
        self._put(workload)
        if remaining > 1:
            self._expect(self.now + stream.every, _ARRIVES, (index, remaining - 1))

    def _put(self, workload: Workload) -> None:
        self.scheduler_cache.replace(self.workloads.get(workload.key), workload)
        self.workloads[workload.key] = workload

    def _expect(self, at: datetime, kind: int, subject: object) -> None:
        heapq.heappush(self._events, (at, next(self._numbers), kind, subject))

    def _figures_of(self, workload: Workload) -> Figures:
        return self.figures[workload.cluster_queue or ""]

    def _new_id(self) -> str:
        return str(next(self._numbers))


def _with_room(cluster: str) -> WorkerSnapshot:
    return WorkerSnapshot(UnknownCapacity(0))
