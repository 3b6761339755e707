"""The workloads that wait, in order.

The simple form is one sorted list per ClusterQueue. Beside it, each list is split into lanes by
shape: if the first workload of a shape does not fit, none of the others does, so a cycle never has
to look at them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sortedcontainers import SortedList

from hub.api.resources import Key
from hub.jobs.cluster_affinity import Wishes
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.remote.remote_job import fits_a_label
from hub.lifecycle.model.causes import PREEMPTING
from hub.lifecycle.model.records import Surcharge, Workload


class Place(NamedTuple):
    """Sorts as the queue does."""

    negated_priority: int
    queued_at: datetime
    arrival: int
    key: Key


@dataclass(frozen=True, slots=True)
class Shape:
    """All that decides whether a workload fits, where, and whom it may preempt."""

    cluster_queue: str
    pod_sets: tuple[PodSet, ...]
    priority: int
    preempting: bool
    """It has evicted others, and waits for them to stop."""
    may_preempt: bool
    skipped: tuple[tuple[str, str], ...]
    """Workers that must not get it now, each with the reason."""
    last_resorts: frozenset[str]
    long_name: bool
    wishes: Wishes
    ran_on: str | None
    surcharges: tuple[Surcharge, ...]
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        many_valued = (self.cluster_queue, self.pod_sets, self.priority, self.skipped, self.wishes, self.ran_on)
        object.__setattr__(self, "_hash", hash(many_valued))

    def __hash__(self) -> int:
        return self._hash


class Gate(NamedTuple):
    """Keeps the place of a job in the backlog, until the job has been created and can take its turn."""

    place: Place
    local_queue: Key
    scouts: frozenset[Key]
    """Like workloads that are ahead of it. While one of those waits, it would not fit either, and others may pass."""


class Lane(NamedTuple):
    shape: Shape
    local_queue: Key


def place_of(workload: Workload) -> Place:
    return Place(-workload.demand.priority, workload.queued_at, workload.arrival, workload.key)


def lane_of(workload: Workload, *, may_preempt: bool) -> Lane:
    assert workload.cluster_queue
    shape = Shape(
        workload.cluster_queue,
        workload.demand.pod_sets,
        workload.demand.priority,
        workload.cause.reason == PREEMPTING,
        may_preempt,
        (
            *((setback.worker, setback.message) for setback in workload.setbacks if setback.excludes),
            *workload.obstacles,
        ),
        frozenset(setback.worker for setback in workload.setbacks),
        not fits_a_label(workload.key.name),
        workload.demand.wishes,
        workload.attempt.worker
        if workload.attempt and workload.attempt.started_at and not workload.attempt.is_local
        else None,
        workload.surcharges,
    )
    return Lane(shape, Key(workload.key.namespace, workload.demand.local_queue))


class Line:
    def __init__(self) -> None:
        self._whole: dict[str, SortedList[Place]] = {}
        self._lanes: dict[str, dict[Lane, SortedList[Place]]] = {}

    def add(self, lane: Lane, place: Place) -> bool:
        """Says whether it is the first of its lane."""
        queue = lane.shape.cluster_queue
        if queue not in self._whole:
            self._whole[queue], self._lanes[queue] = SortedList(), {}
        places = self._lanes[queue].get(lane)
        if places is None:
            places = self._lanes[queue][lane] = SortedList()
        self._whole[queue].add(place)
        places.add(place)
        return places[0] == place

    def remove(self, lane: Lane, place: Place) -> None:
        queue = lane.shape.cluster_queue
        self._whole[queue].remove(place)
        self._lanes[queue][lane].remove(place)
        if not self._lanes[queue][lane]:
            del self._lanes[queue][lane]
        if not self._whole[queue]:
            del self._whole[queue], self._lanes[queue]

    def lanes(self, queue: str) -> Mapping[Lane, SortedList[Place]]:
        return self._lanes.get(queue, {})

    def places(self, queue: str) -> Iterator[Place]:
        return iter(self._whole.get(queue, ()))

    def ahead_of(self, queue: str, place: Place) -> int:
        return self._whole[queue].bisect_left(place) if queue in self._whole else 0
