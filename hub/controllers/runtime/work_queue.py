"""Runs an idempotent handler for each key that needs attention.

A key is handled by one task at a time, however often it is added. A failure affects that key
alone, and is retried with backoff. Only losing the database or the lease stops the queue.
Keys that have a namespace take turns by namespace.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

import structlog

from hub.api.resources import Key
from hub.errors import ClusterError, ConflictError, DatabaseError, LeaseLostError, NotFoundError
from hub.store.leader.lease import Lease
from hub.turns import FairQueue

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
        lease: Lease,
        concurrency: int,
        *,
        spare: int = 0,
        on_fault: Callable[[K, Exception], None] | None = None,
    ) -> None:
        """`spare` more tasks serve others while one namespace has `concurrency`. `on_fault` hears of the unexpected."""
        self._spare = spare
        self._on_fault = on_fault
        self._busy = Counter[str]()
        self._name = name
        self._handle = handle
        self._lease = lease
        self._concurrency = concurrency
        self._urgent = FairQueue[K]()
        self._routine = FairQueue[K]()
        self._idle: list[asyncio.Future[None]] = []
        self._routine_turn = asyncio.Lock()
        self._added_while_busy: dict[K, bool] = {}
        self._retry_seconds: dict[K, float] = {}
        self._timers: dict[K, _Timer] = {}
        self._put_off_since: dict[K, float] = {}
        self._put_off: set[K] = set()

    def add(self, key: K, *, urgent: bool = True) -> None:
        """Urgent keys go first, so that a long backlog does not delay a job that can start."""
        tenant = key.namespace if isinstance(key, Key) else ""
        if key in self._added_while_busy:
            self._added_while_busy[key] = True
            return
        if urgent:
            self._routine.discard(tenant, key)
            self._urgent.add(tenant, key)
        elif not self._urgent.holds(tenant, key):
            self._routine.add(tenant, key)
        self._wake_one()

    def add_after(self, key: K, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer.due <= due:
                return
            timer.handle.cancel()
        self._timers[key] = _Timer(due, loop.call_later(seconds, self._due, key))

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
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(self._concurrency + self._spare):
                    tasks.create_task(self._work())
        finally:
            for timer in self._timers.values():
                timer.handle.cancel()

    def _due(self, key: K) -> None:
        del self._timers[key]
        self.add(key, urgent=False)

    async def _work(self) -> None:
        while True:
            if self._routine and not self._urgent:
                # One starts in each turn of the event loop, so that thousands with nothing to do delay no other task.
                async with self._routine_turn:
                    await asyncio.sleep(0)
            await self._lease.confirmed()
            if first := self._urgent.pop(self._has_room):
                await self._take_turn(*first, urgent=True)
            elif first := self._routine.pop(self._has_room):
                await self._take_turn(*first, urgent=False)
            else:
                self._idle.append(woken := asyncio.get_running_loop().create_future())
                await woken

    async def _take_turn(self, tenant: str, key: K, *, urgent: bool) -> None:
        self._added_while_busy[key] = False
        self._busy[tenant] += 1
        await self._attempt(key)
        self._finished(tenant)
        if key not in self._put_off:
            self._put_off_since.pop(key, None)
        self._put_off.discard(key)
        if self._added_while_busy.pop(key):
            self.add(key, urgent=urgent)
        await asyncio.sleep(0)

    def _has_room(self, tenant: str) -> bool:
        return self._busy[tenant] < self._concurrency

    def _finished(self, tenant: str) -> None:
        self._busy[tenant] -= 1
        if not self._busy[tenant]:
            del self._busy[tenant]
        if self._urgent or self._routine:
            self._wake_one()

    def _wake_one(self) -> None:
        if self._idle and not (woken := self._idle.pop()).cancelled():
            woken.set_result(None)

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
