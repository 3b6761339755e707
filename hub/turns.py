"""Sharing something scarce: tenants take turns, so that one who asks for much delays only their own work."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


async def in_batches(calls: Iterable[Callable[[], Awaitable[object]]], at_once: int = 8) -> None:
    """Raises the first error, but only once all of its batch have answered, so that no call outlives the caller."""
    remaining = iter(calls)
    while batch := list(islice(remaining, at_once)):
        for answer in await asyncio.gather(*(call() for call in batch), return_exceptions=True):
            if isinstance(answer, BaseException):
                raise answer


class FairQueue(Generic[T]):
    """First in, first out for each tenant, and round robin among them. It holds an item once."""

    def __init__(self) -> None:
        self._by_tenant: OrderedDict[str, OrderedDict[T, None]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._by_tenant)

    def holds(self, tenant: str, item: T) -> bool:
        return item in self._by_tenant.get(tenant, ())

    def add(self, tenant: str, item: T) -> None:
        self._by_tenant.setdefault(tenant, OrderedDict())[item] = None

    def discard(self, tenant: str, item: T) -> None:
        if self.holds(tenant, item):
            del self._by_tenant[tenant][item]
            if not self._by_tenant[tenant]:
                del self._by_tenant[tenant]

    def pop(self, may_go: Callable[[str], bool]) -> tuple[str, T] | None:
        """The oldest item of the first tenant who may go, and who then moves to the back."""
        if (tenant := next(filter(may_go, self._by_tenant), None)) is None:
            return None
        self._by_tenant.move_to_end(tenant)
        item = next(iter(self._by_tenant[tenant]))
        self.discard(tenant, item)
        return tenant, item


class Turns:
    """A semaphore with `at_once` places, of which one tenant can hold `each`."""

    def __init__(self, at_once: int, each: int | None = None) -> None:
        self._free = at_once
        self._each = each or at_once
        self._held = Counter[str]()
        self._waiting = FairQueue[asyncio.Future[None]]()

    @asynccontextmanager
    async def taken(self, tenant: str) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.add(tenant, turn)
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if turn.cancelled():
                self._waiting.discard(tenant, turn)
            else:
                self._held -= Counter([tenant])
                self._free += 1
                self._hand_out()

    def _hand_out(self) -> None:
        while self._free and (first := self._waiting.pop(lambda tenant: self._held[tenant] < self._each)):
            tenant, turn = first
            if not turn.cancelled():
                self._held[tenant] += 1
                self._free -= 1
                turn.set_result(None)
