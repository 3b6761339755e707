"""Runs an idempotent handler for each key that needs attention, within a budget of calls.

A key is handled by one task at a time, however often it is added. A failure affects that key
alone, and is retried with backoff. Only losing the database or the lease stops the queue.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import structlog

from hub.controllers.runtime.call_budget import CallBudget, Priority
from hub.errors import ClusterError, ConflictError, DatabaseError, LeaseLostError, NotFoundError

log = structlog.get_logger()

K = TypeVar("K", bound=Hashable)

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 30


class _Timer(NamedTuple):
    due: float
    """uvloop's handle has no `when` if the delay is under a millisecond."""
    handle: asyncio.Handle


class WorkQueue(Generic[K]):
    def __init__(
        self,
        name: str,
        handle: Callable[[K], Awaitable[None]],
        budget: CallBudget,
        *,
        priority_of: Callable[[K], Priority] = lambda key: Priority.URGENT,
        on_fault: Callable[[K, Exception], None] | None = None,
    ) -> None:
        """`on_fault` hears of the unexpected."""
        self._budget = budget
        self._name = name
        self._handle = handle
        self._priority_of = priority_of
        self._on_fault = on_fault
        self._lanes = [budget.lane(priority, self._take_turn) for priority in Priority]
        self._waiting: dict[K, Priority] = {}
        self._under_way: dict[K, Priority | None] = {}
        """With the priority at which each was added again during its turn, if it was."""
        self._retry_seconds: dict[K, float] = {}
        self._timers: dict[K, _Timer] = {}
        self._put_off_since: dict[K, float] = {}
        self._put_off: set[K] = set()
        budget.on_end.callback(self._cancel_timers)

    def add(self, key: K, priority: Priority | None = None) -> None:
        """A key that is waiting already keeps the higher of its two priorities."""
        priority = self._priority_of(key) if priority is None else priority
        earlier = self._under_way.get(key, self._waiting.get(key))
        if earlier is not None and earlier <= priority:
            return
        if key in self._under_way:
            self._under_way[key] = priority
            return
        if earlier is not None:
            self._lanes[earlier].remove(key)
        self._waiting[key] = priority
        self._lanes[priority].add(key)
        self._budget.wake()

    def add_after(self, key: K, seconds: float, priority: Priority = Priority.ROUTINE) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer.due <= due:
                return
            timer.handle.cancel()
        self._timers[key] = _Timer(due, loop.call_later(seconds, self._due, key, priority))

    def has_waited(self, key: K, seconds: float) -> bool:
        """For a write that can wait, and that a later one may make needless.

        False, with another turn arranged, until the handler has wanted to write for `seconds`.
        """
        now = asyncio.get_running_loop().time()
        remaining = self._put_off_since.setdefault(key, now) + seconds - now
        if remaining > 0:
            self._put_off.add(key)
            self.add_after(key, remaining)
        return remaining <= 0

    async def run(self) -> None:
        """Only for a budget of its own. One that is shared is run by its owner."""
        await self._budget.run()

    def _cancel_timers(self) -> None:
        for timer in self._timers.values():
            timer.handle.cancel()

    def _due(self, key: K, priority: Priority) -> None:
        del self._timers[key]
        self.add(key, priority)

    async def _take_turn(self, key: K) -> None:
        del self._waiting[key]
        self._under_way[key] = None
        await self._attempt(key)
        if key not in self._put_off:
            self._put_off_since.pop(key, None)
        self._put_off.discard(key)
        if (priority := self._under_way.pop(key)) is not None:
            self.add(key, priority)

    async def _attempt(self, key: K) -> None:
        try:
            await self._handle(key)
        except (DatabaseError, LeaseLostError):
            raise
        except Exception as error:
            seconds = self._retry_seconds.get(key, _FIRST_RETRY_SECONDS)
            self._retry_seconds[key] = min(2 * seconds, _LONGEST_RETRY_SECONDS)
            self._put_off.add(key)
            self.add_after(key, seconds)
            # A stale cache shows as one of these, and mends itself within moments.
            unexpected = not isinstance(error, ClusterError)
            if unexpected and self._on_fault:
                self._on_fault(key, error)
            elif not isinstance(error, ConflictError | NotFoundError) or seconds > 1:
                log.warning(f"{self._name} failed", key=str(key), error=str(error), exc_info=unexpected)
        else:
            self._retry_seconds.pop(key, None)
