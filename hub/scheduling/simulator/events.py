"""What is due in a simulation: the next arrival of each stream, and the stop or end of each workload that runs."""

import heapq
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.model.workload import Workload

Arrival = tuple[Workload, timedelta | None]
"""A workload and its runtime."""


class Arrives(NamedTuple):
    arrival: Arrival
    following: Iterator[Arrival]


class Events:
    def __init__(self) -> None:
        self._heap: list[tuple[datetime, int, Key | Arrives]] = []
        self._numbers = count()
        self._awaited: dict[Key, int] = {}
        """The number of each workload's next event. Its earlier ones are void."""

    def expect(self, arrivals: Iterator[Arrival]) -> None:
        """Only the first is taken."""
        if arrival := next(arrivals, None):
            heapq.heappush(self._heap, (arrival[0].submitted_at, next(self._numbers), Arrives(arrival, arrivals)))

    def set(self, key: Key, at: datetime) -> None:
        self._awaited[key] = number = next(self._numbers)
        heapq.heappush(self._heap, (at, number, key))

    def cancel(self, key: Key) -> None:
        self._awaited.pop(key, None)

    def next_at(self) -> datetime | None:
        while self._heap:
            at, number, subject = self._heap[0]
            if isinstance(subject, Arrives) or self._awaited.get(subject) == number:
                return at
            heapq.heappop(self._heap)
        return None

    def is_due(self, now: datetime) -> bool:
        return (at := self.next_at()) is not None and at <= now

    def take_due(self, now: datetime) -> Iterator[Key | Arrives]:
        """Also those that the caller adds meanwhile."""
        while self.is_due(now):
            yield heapq.heappop(self._heap)[2]
