"""The real scheduler on a virtual clock. Admission checks pass at once, and pods start at once.

It can begin from any state, and reports each change to a workload. Whoever runs it makes figures of those.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count

from hub.api import keys
from hub.api.resources import Key
from hub.lifecycle.model.causes import QUEUED, Cause, Reason
from hub.lifecycle.model.phases import Admitted, Requeuing, Reserved, Searching, Stopping
from hub.lifecycle.model.records import MANAGER, Eviction, Outcome, State
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.lifecycle.transitions import moves
from hub.lifecycle.transitions.deadlines import OUT_OF_TIME
from hub.scheduling.cache.pending_queue import sort_key_of
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy, Window
from hub.scheduling.decisions import records_after, to_apply
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.scheduler import Scheduler
from hub.scheduling.simulator.events import Arrival, Arrives, Events
from hub.scheduling.simulator.fleet import SimulatedFleet
from hub.scheduling.simulator.progress import Progress

_SUCCEEDED = Cause(Reason.SUCCEEDED, "The job succeeded")
_DRAINED = Eviction(Outcome.EVICTED, Cause(Reason.WORKER_DRAINED, "Its worker's maintenance has begun"))
_MOST_IDLE_WAKES = 100
_SECOND = timedelta(seconds=1)


class Simulation:
    def __init__(
        self,
        policy: Policy,
        scheduler_cache: SchedulerCache,
        fleet: SimulatedFleet,
        now: datetime,
        time_to_stop: timedelta = timedelta(),
    ) -> None:
        """`scheduler_cache` must have no workloads yet. The hub itself chooses each worker, whatever the dispatcher."""
        self.now = now
        self.policy = replace(policy, dispatcher=keys.BY_FREE_QUOTA)
        self.scheduler_cache = scheduler_cache
        self.fleet = fleet
        self.scheduler = Scheduler(self.policy, scheduler_cache)
        self.workloads: dict[Key, Workload] = {}
        """Those that have arrived and not ended."""
        self._time_to_stop = time_to_stop
        self._numbers = count()
        self._runtimes: dict[Key, timedelta | None] = {}
        self._events = Events()
        self._unplaced: dict[Key, None] = {}
        """Those that have quota, and are not admitted."""
        self._boundaries = deque(_boundaries(policy, now))
        self._longest_protection = max((q.min_run_time for q in policy.cluster_queues.values()), default=timedelta())
        self._moved_at = now
        self._idle_wakes = 0
        self._progress = Progress(now)

    def add(self, workload: Workload, runtime: timedelta | None) -> None:
        """One that is there already, in any phase before its end, or one that arrives at its `submitted_at`.

        `runtime` counts from each admission, and None is for ever. Tell the fleet first where its pods are.
        """
        if workload.submitted_at > self.now and workload.reservation is None:
            self.expect(iter([(workload, runtime)]))
            return
        self._runtimes[workload.key] = runtime
        if isinstance(workload.phase, Requeuing):
            workload = _after_stop(workload, workload.phase.eviction, self.now)
        elif isinstance(workload.phase, Searching):
            workload = moves.begin_search(workload, workload.phase.reservation, self.now)
        elif workload.admitted_at and not workload.timing.pods_ready and workload.state is not State.STOPPING:
            self.fleet.bind_starting(workload)
        self._put(workload)

    def expect(self, arrivals: Iterator[Arrival]) -> None:
        """Pending workloads in the order of their `submitted_at`. Each is taken only once the last has arrived."""
        self._events.expect(arrivals)

    def run(self) -> Iterator[WorkloadChange]:
        """Arrivals, decisions, stops and ends, until nothing more can happen. The caller may pause at any one."""
        return filter(None, self.steps())

    def steps(self) -> Iterator[WorkloadChange | None]:
        """The same, with None after each of the scheduler's verdicts, so that it can be paused inside the leader."""
        if not self.workloads and (first := self._events.next_at()):
            self.now = max(self.now, first)  # Usage is sampled from the first arrival on.
        while True:
            for event in self._events.take_due(self.now):
                yield self._arrive(event) if isinstance(event, Arrives) else self._vacate(self.workloads[event])
            while self._boundaries and self._boundaries[0][0] <= self.now:
                yield from self._drain(self._boundaries.popleft()[1])
            # Those that are drained may stop at once, and must do so before the scheduler looks.
            if not self._events.is_due(self.now):
                yield from self._schedule()
                while self.scheduler_cache.changes:
                    yield from self._schedule()
            if (following := self._next_time()) is None:
                return
            self.now = following

    def _next_time(self) -> datetime | None:
        next_event = self._events.next_at()
        if not (next_event or self.workloads):
            return None
        times = [next_event] if next_event else []
        if self._boundaries:
            times.append(self._boundaries[0][0])
        if (wakes_at := self.scheduler.wakes_at) and (next_event or self._is_worth_waking(wakes_at)):
            times.append(wakes_at if wakes_at > self.now else self.now + _SECOND)
        return max(self.now, min(times)) if times else None

    def _is_worth_waking(self, at: datetime) -> bool:
        """With no event due. A scheduler that samples usage would wake for ever, so it gets only so many tries."""
        if not self.scheduler_cache.spots:
            return False
        if at - self._moved_at > self._longest_protection:
            self._idle_wakes += 1
        return self._idle_wakes <= _MOST_IDLE_WAKES

    def _schedule(self) -> Iterator[WorkloadChange | None]:
        self._progress.begin_pass(self.now)
        yield None
        if self._unplaced:
            yield from self._dispatch()
        fleet, has_reserved, decisions = self.fleet.snapshot(self.scheduler_cache.worker_usage), False, []
        for decision in self.scheduler.cycle(fleet, self.now):
            decisions.append(decision)
            yield None
        for decision in to_apply(decisions):
            for workload in records_after(decision, self.workloads.__getitem__, self._new_id, self.now):
                has_reserved |= workload.state is State.RESERVED
                yield self._put_placed(workload, fleet)
        if has_reserved:
            yield from self._dispatch()

    def _dispatch(self) -> list[WorkloadChange]:
        """Passes the checks of those that have quota, and finds them their workers."""
        changes, fleet = [], self.fleet.snapshot(self.scheduler_cache.worker_usage)
        dispatch = Dispatch(self.policy, fleet, {}, self._new_id, self.now, self.scheduler.calendar(fleet, self.now))
        self.scheduler.keep_room_for_preemptors(fleet)
        for workload in sorted(map(self.workloads.__getitem__, self._unplaced), key=sort_key_of):
            reservation = workload.reservation
            assert reservation
            self.scheduler.claims.release(workload.key, fleet)
            if reservation.check or reservation.awaits_topology:
                searching = workload if workload.search else moves.begin_search(workload, reservation, self.now)
                following = dispatch.advance(searching, ())
            else:
                worker = MANAGER if workload.job_kind else None
                following = moves.admit(workload, replace(reservation, admitted_at=self.now), worker, self._new_id())
            if following != workload:
                changes.append(self._put_placed(following, fleet))
        return changes

    def _drain(self, worker: str | None) -> list[WorkloadChange]:
        there = self.scheduler_cache.worker_usage.requests[worker] if worker else {}
        running = [each for key in there if (each := self.workloads[key]).state is not State.STOPPING]
        self.scheduler_cache.changes.room = True
        return [self._put(moves.evict(workload, _DRAINED, self.now)) for workload in running]

    def _arrive(self, event: Arrives) -> WorkloadChange:
        workload, self._runtimes[event.arrival[0].key] = event.arrival
        self.expect(event.following)
        return self._put(workload)

    def _vacate(self, workload: Workload) -> WorkloadChange:
        """It has stopped after an eviction, or it has come to its end."""
        self.fleet.free(workload.key)
        if isinstance(workload.phase, Stopping):
            eviction = workload.phase.eviction
            return self._put(_after_stop(moves.free_quota(workload, eviction, self.now), eviction, self.now))
        if self._length(workload) == self._runtimes[workload.key]:
            return self._put(moves.end(workload, State.SUCCEEDED, _SUCCEEDED, self.now))
        return self._put(moves.end(workload, State.FAILED, OUT_OF_TIME, self.now))

    def _put_placed(self, workload: Workload, fleet: Fleet) -> WorkloadChange:
        """A record from a pass over `fleet`."""
        if workload.admitted_at and workload.state is State.ADMITTED:
            self.fleet.bind_as_placed(workload, fleet)
            if isinstance(workload.phase, Admitted):
                workload = moves.release(workload, workload.phase.attempt, self.now)
        return self._put(workload)

    def _put(self, workload: Workload) -> WorkloadChange:
        key, phase = workload.key, workload.phase
        old = self.workloads.get(key)
        self._progress.note(workload)
        if old is None or old.state is not phase.state:
            self._moved_at, self._idle_wakes = self.now, 0
        self._events.cancel(key)
        self._unplaced.pop(key, None)
        if workload.ended_at:
            self.scheduler_cache.replace(self.workloads.pop(key, None), None)
            del self._runtimes[key]
            return WorkloadChange(old, workload, self.now)
        admitted_at = workload.admitted_at
        if admitted_at and not workload.timing.pods_ready:
            workload = replace(workload, timing=replace(workload.timing, pods_ready=True))
        self.scheduler_cache.replace(old, workload)
        self.workloads[key] = workload
        if isinstance(phase, Reserved | Searching):
            self._unplaced[key] = None
        elif isinstance(phase, Stopping):
            self._events.set(key, (phase.eviction.at or self.now) + self._time_to_stop)
        elif admitted_at and (length := self._length(workload)) is not None:
            self._events.set(key, admitted_at + length)
        return WorkloadChange(old, workload, self.now)

    def _length(self, workload: Workload) -> timedelta | None:
        """Of its present admission."""
        runtime, limit = self._runtimes[workload.key], workload.time_limit
        return timedelta(seconds=limit) if limit and (runtime is None or limit < runtime.total_seconds()) else runtime

    def _new_id(self) -> str:
        return str(next(self._numbers))


def _after_stop(workload: Workload, eviction: Eviction, now: datetime) -> Workload:
    """It queues again, unless that would take someone's doing. Then it leaves the simulation."""
    reason = eviction.cause.reason
    is_held = reason.is_automatic_deactivation or reason in (Reason.ON_HOLD, Reason.DEACTIVATED)
    if is_held or eviction.outcome in (Outcome.SUCCEEDED, Outcome.FAILED, Outcome.DELETED, Outcome.SUSPENDED):
        return moves.end(workload, State.DELETED, eviction.cause, now)
    return moves.wait(workload, State.PENDING, QUEUED)


def _boundaries(policy: Policy, now: datetime) -> list[tuple[datetime, str | None]]:
    """When windows open and close, each with the worker that is drained then, if any."""
    windows: list[tuple[Window, str | None]] = [(each.window, None) for each in policy.reservations]
    windows += [(window, worker) for worker, own in policy.maintenance.items() for window in own]
    times: list[tuple[datetime, str | None]] = []
    for window, worker in windows:
        times += [(window.start, worker), (window.end, None)] if window.end > now else []
    return sorted(times, key=lambda each: each[0])
