"""The calls that the leader may have under way to one cluster, and who gets the next of them.

Each cluster has a budget of its own, so a slow one delays no other. Work waits in lanes, one for each work queue and
priority. A free place goes to the lane that holds the fewest places for its weight. So starts go first, and while
they keep the budget full, every other lane still has its share. Within a lane, namespaces take turns.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from contextlib import ExitStack
from enum import IntEnum
from typing import Any, Generic, NoReturn, TypeVar

from hub.api.resources import Key
from hub.store.leader.lease import Lease
from hub.turns import FairQueue

K = TypeVar("K", bound=Hashable)

_WEIGHT_OF_STARTS = 4
FAR_BEHIND = 200
"""Clean-up that has this many keys waiting weighs as much as starts, so that endless starts cannot pile it up."""


class Priority(IntEnum):
    URGENT = 0
    """A start, a stop or a result waits for it."""
    DISPATCH = 1
    """The first step of a start. It is as urgent, but in a lane of its own, so that no release waits behind a flood."""
    CLEAN_UP = 2
    ROUTINE = 3
    """Nothing waits for it, and a later write may make it needless."""

    @property
    def can_wait(self) -> bool:
        return self >= Priority.CLEAN_UP


def _tenant(key: Hashable) -> str:
    return key.namespace if isinstance(key, Key) else ""


class Lane(Generic[K]):
    """Its work queue knows which keys wait here, and adds each only once."""

    def __init__(self, priority: Priority, take_turn: Callable[[K], Awaitable[None]]) -> None:
        self.priority = priority
        self.take_turn = take_turn
        self.places_held = 0
        self._waiting = FairQueue[K]()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, key: K) -> None:
        self._length += 1
        self._waiting.add(_tenant(key), key)

    def remove(self, key: K) -> None:
        self._length -= 1
        self._waiting.discard(_tenant(key), key)

    def pop(self, has_room: Callable[[str], bool]) -> K | None:
        if (first := self._waiting.pop(has_room)) is None:
            return None
        self._length -= 1
        return first[1]

    def rank(self) -> tuple[float, Priority]:
        """The lowest goes next."""
        is_far_behind = self.priority is Priority.CLEAN_UP and self._length >= FAR_BEHIND
        weight = 1 if self.priority.can_wait and not is_far_behind else _WEIGHT_OF_STARTS
        return self.places_held / weight, self.priority


class CallBudget:
    """A turn holds one place for all of its calls. Its tasks are made when they are first needed."""

    def __init__(self, lease: Lease, places: int, *, spare: int = 0) -> None:
        """`spare` more places serve others while one namespace, or work that can wait, holds `places`."""
        self.on_end = ExitStack()
        self._lease = lease
        self._places = places
        self._spare = spare
        self._lanes: list[Lane[Any]] = []
        self._held = Counter[str]()
        """Places, by namespace."""
        self._held_by_what_can_wait = Counter[str]()
        self._task_group: asyncio.TaskGroup | None = None
        self._tasks = 0
        self._idle: list[asyncio.Future[None]] = []

    @property
    def is_exhausted(self) -> bool:
        """Starts are waiting for places."""
        is_wanted = any(lane for lane in self._lanes if not lane.priority.can_wait)
        return is_wanted and self._held.total() >= self._places

    def lane(self, priority: Priority, take_turn: Callable[[K], Awaitable[None]]) -> Lane[K]:
        self._lanes.append(lane := Lane(priority, take_turn))
        return lane

    async def run(self) -> None:
        """An error in a turn ends it."""
        async with asyncio.TaskGroup() as self._task_group:
            try:
                for _ in range(min(self._places + self._spare, sum(map(len, self._lanes)))):
                    self.wake()
                await asyncio.Future()
            finally:
                self._task_group = None
                self.on_end.close()

    def wake(self) -> None:
        """Has one more task look at the lanes, if there is a place for it."""
        if self._task_group is None:
            return
        if self._idle:
            if not (woken := self._idle.pop()).cancelled():
                woken.set_result(None)
        elif self._tasks < self._places + self._spare:
            self._task_group.create_task(self._work())
            self._tasks += 1

    async def _work(self) -> NoReturn:
        try:
            while True:
                await self._lease.confirmed()
                if turn := self._next():
                    await self._take(*turn)
                else:
                    self._idle.append(woken := asyncio.get_running_loop().create_future())
                    await woken
        finally:
            self._task_group = None  # It is ending, and would refuse another task.

    async def _take(self, lane: Lane[K], key: K) -> None:
        self._count(lane, key, 1)
        await lane.take_turn(key)
        self._count(lane, key, -1)
        if self._idle and any(self._lanes):
            self.wake()  # The end of one turn can lift two limits.
        await asyncio.sleep(0)  # Most turns have no call to make, and so would let no other task run.

    def _next(self) -> tuple[Lane[Any], Hashable] | None:
        for lane in sorted(filter(None, self._lanes), key=Lane.rank):
            key = lane.pop(self._has_room_for_what_can_wait if lane.priority.can_wait else self._has_room)
            if key is not None:
                return lane, key
        return None

    def _has_room(self, tenant: str) -> bool:
        return self._held[tenant] < self._places

    def _has_room_for_what_can_wait(self, tenant: str) -> bool:
        """For work that can wait. It leaves places for the starts of its own namespace, and for those of others."""
        held = self._held_by_what_can_wait
        return self._has_room(tenant) and held[tenant] < self._places - self._spare and held.total() < self._places

    def _count(self, lane: Lane[Any], key: Hashable, places: int) -> None:
        tenant = _tenant(key)
        lane.places_held += places
        for held in (self._held, self._held_by_what_can_wait) if lane.priority.can_wait else (self._held,):
            held[tenant] += places
            if not held[tenant]:
                del held[tenant]
