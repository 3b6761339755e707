"""Sends a load through a simulation, and keeps what became of each workload."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from hub.api.resources import Key
from hub.config import Config
from hub.lifecycle.model.causes import QUEUED, Cause
from hub.lifecycle.model.records import Demand, State, Timing
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy, Slot
from hub.scheduling.config.time_limits import under_limits_of
from hub.scheduling.simulator.events import Arrival
from hub.scheduling.simulator.fleet import SimulatedFleet
from hub.scheduling.simulator.simulation import Simulation

START = datetime(2000, 1, 1, tzinfo=UTC)
_READY = Timing(pods_ready=True)


@dataclass(frozen=True, slots=True)
class Stream:
    """Workloads that are alike, and arrive at a steady pace."""

    cluster_queue: str
    namespace: str
    demand: Demand
    count: int
    runtime: timedelta
    start: timedelta = timedelta()
    every: timedelta = timedelta()
    name: str = ""


@dataclass(frozen=True, slots=True)
class Run:
    """One admission. Like all times of a story, these count from the start of the simulation."""

    start: timedelta
    end: timedelta
    worker: str | None
    held: Mapping[Slot, int]


@dataclass(slots=True)
class Story:
    """Of one workload."""

    entry: int
    """The index of its stream."""
    number: int
    """Within its stream, from 0."""
    stream: Stream
    submitted: timedelta
    runs: list[Run] = field(default_factory=list)
    preemptions: int = 0
    state: State = State.PENDING
    cause: Cause = QUEUED

    @property
    def has_ended(self) -> bool:
        return self.state in (State.SUCCEEDED, State.FAILED)

    @property
    def wait(self) -> timedelta | None:
        """Before all its runs together. None if it never ran."""
        if not self.runs:
            return None
        return self.runs[-1].end - self.submitted - sum((run.end - run.start for run in self.runs), timedelta())


class Replay:
    def __init__(
        self,
        policy: Policy,
        config: Config,
        streams: Sequence[Stream],
        time_to_stop: timedelta = timedelta(),
        fleet: SimulatedFleet | None = None,
        start: datetime = START,
    ) -> None:
        scheduler_cache = SchedulerCache(config.admission_fair_sharing)
        self.simulation = Simulation(policy, scheduler_cache, fleet or SimulatedFleet(), start, time_to_stop)
        self.start = start
        self.length = timedelta()
        """Until the last workload arrived, started or stopped."""
        self._numbers = count()
        self._stories: dict[Key, Story] = {}
        for entry, stream in enumerate(streams):
            self.simulation.expect(self._arrivals(entry, stream))

    def run(self) -> Iterator[Story]:
        """Each as its workload ends, and at last those that never will."""
        for change in self.simulation.run():
            if ended := self._note(change):
                yield ended
        for key, workload in self.simulation.workloads.items():
            story, is_pending = self._stories.pop(key), workload.state is State.PENDING
            story.state = workload.state
            story.cause = (self.simulation.scheduler.reason_for(key) if is_pending else None) or workload.cause
            yield story

    def _note(self, change: WorkloadChange) -> Story | None:
        """Gives the story if this change ends it."""
        old, new, at = change
        if old and old.state is new.state:
            return None
        self.length = at - self.start
        if old is None or (reservation := old.reservation) is None:
            return None
        story = self._stories[new.key]
        story.preemptions += change.is_preemption
        if reservation.admitted_at and new.reservation is None:
            attempt = old.live_attempt
            worker = attempt.worker if attempt and not attempt.is_local else None
            story.runs.append(Run(reservation.admitted_at - self.start, self.length, worker, reservation.held()))
        if new.ended_at is None:
            return None
        story.state, story.cause = new.state, new.cause
        return self._stories.pop(new.key)

    def _arrivals(self, entry: int, stream: Stream) -> Iterator[Arrival]:
        demand, obstacle = under_limits_of(self.simulation.policy.cluster_queues[stream.cluster_queue], stream.demand)
        for number in range(stream.count):
            arrival, submitted = next(self._numbers), stream.start + number * stream.every
            # Names break ties between victims, so they sort in the order of arrival.
            key = Key(stream.namespace, f"{submitted // timedelta.resolution:018}-{arrival:09}")
            at = self.start + submitted
            self._stories[key] = Story(entry, number, stream, submitted)
            workload = Workload(
                id=key.name,
                key=key,
                source_uid=key.name,
                job_kind=None,
                job_name=None,
                submitter=None,
                submitted_at=at,
                queued_at=at,
                arrival=arrival,
                demand=demand,
                cluster_queue=stream.cluster_queue,
                timing=_READY,
            )
            yield moves.wait(workload, State.INADMISSIBLE, obstacle) if obstacle else workload, stream.runtime
