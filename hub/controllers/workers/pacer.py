"""Lets a large fleet connect a few workers at a time.

A thousand handshakes at once would keep the event loop from renewing the lease, and would make each other time out.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

AT_ONCE = 25
LONGEST_TURN_SECONDS = 1


class Pacer:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(AT_ONCE)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """One that takes long goes on, but gives its place to the next, so that silent workers block nobody."""
        await self._places.acquire()
        turn = asyncio.create_task(asyncio.sleep(LONGEST_TURN_SECONDS))
        turn.add_done_callback(lambda _: self._places.release())
        try:
            yield
        finally:
            turn.cancel()
