"""Work that recurs, such as garbage collection and audits."""

import asyncio
import itertools
from collections.abc import Callable
from datetime import UTC

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler


class Periodic:
    """The jobs run inline, so they must be short. One with calls to make adds a key to a work queue."""

    def __init__(self) -> None:
        self._scheduler = AsyncIOScheduler(
            timezone=UTC, executors={"default": DebugExecutor()}, job_defaults={"misfire_grace_time": None}
        )
        self._numbers = itertools.count()

    def every(self, seconds: float, job: Callable[[], None]) -> None:
        # Jobs that are due together run in the order of their ids, which would otherwise be random.
        self._scheduler.add_job(job, "interval", seconds=seconds, id=str(next(self._numbers)))

    async def run(self) -> None:
        self._scheduler.start()
        try:
            await asyncio.Future()
        finally:
            self._scheduler.shutdown(wait=False)
