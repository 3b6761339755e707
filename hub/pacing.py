"""Long work shares the event loop with the lease and the webhooks, so it pauses every few milliseconds."""

import asyncio

from hub import clock

_LONGEST_STRETCH_SECONDS = 0.01


class Pace:
    def __init__(self) -> None:
        self._paused_at = clock.monotonic()

    async def keep(self) -> None:
        """Lets other tasks run, if they have not had the chance lately."""
        if clock.monotonic() > self._paused_at + _LONGEST_STRETCH_SECONDS:
            await asyncio.sleep(0)
            self._paused_at = clock.monotonic()
