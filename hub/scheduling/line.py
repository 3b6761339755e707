"""The workloads that wait, in order.

The simple form is one sorted list per ClusterQueue. Here each list is split by shape: if the first
workload of a shape does not fit, none of the others does, so a cycle never has to look at them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sortedcontainers import SortedList

from hub.api.resources import Key
from hub.jobs.pod_sets import PodSet
from hub.lifecycle.records import Workload


class Place(NamedTuple):
    """Sorts as the queue does."""

    negated_priority: int
    submitted_at: datetime
    arrival: int
    key: Key


@dataclass(frozen=True, slots=True)
class Shape:
    """All that decides whether a workload fits, and where."""

    cluster_queue: str
    pod_sets: tuple[PodSet, ...]
    skipped: tuple[tuple[str, str], ...]
    """Workers that must not get it now, each with the reason."""
    last_resorts: frozenset[str]


def place_of(workload: Workload) -> Place:
    return Place(-workload.demand.priority, workload.submitted_at, workload.arrival, workload.key)


def shape_of(workload: Workload) -> Shape:
    assert workload.cluster_queue
    return Shape(
        workload.cluster_queue,
        workload.demand.pod_sets,
        tuple((setback.worker, setback.message) for setback in workload.setbacks if setback.until),
        frozenset(setback.worker for setback in workload.setbacks),
    )


class Line:
    def __init__(self) -> None:
        self._by_shape: dict[Shape, SortedList[Place]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_shape)

    def add(self, workload: Workload) -> None:
        self._by_shape.setdefault(shape_of(workload), SortedList()).add(place_of(workload))

    def remove(self, workload: Workload) -> None:
        shape = shape_of(workload)
        self._by_shape[shape].remove(place_of(workload))
        if not self._by_shape[shape]:
            del self._by_shape[shape]

    def shapes(self) -> list[Shape]:
        return list(self._by_shape)

    def places(self, shape: Shape) -> Iterator[Place]:
        return iter(self._by_shape.get(shape, ()))
