"""The errors that `hub cluster check` finds beyond a worker's own status, so that `hub status` agrees with it.

They take calls to the manager and to each worker. So the hub looks only while someone asks, once for all of them, and
afterwards rests for twenty times as long as that took.
"""

import asyncio
import math

import structlog

from hub import clock
from hub.errors import HubError
from hub.install.finding import Finding, Level
from hub.install.membership.inspection import inspect_routes
from hub.server.reports.clusters import Clusters

log = structlog.get_logger()

_REST_FOR_EACH_SECOND = 20
_PATIENCE_SECONDS = 2
_STALE_SECONDS = 300


class WorkerChecks:
    def __init__(self, clusters: Clusters) -> None:
        self._clusters = clusters
        self._found: list[tuple[str, Finding]] | None = None
        self._looking: asyncio.Task[None] | None = None
        self._took = 0.0
        self._rests_until = -math.inf
        self._awaited_until = -math.inf

    async def errors(self) -> list[tuple[str, Finding]] | None:
        """Each with its worker. If a new look takes long, those of the one before, or None if that is long ago."""
        if self._looking is None and self._rests_until <= (now := clock.monotonic()):
            self._found = self._found if now < self._rests_until + _STALE_SECONDS else None
            self._awaited_until = now + _PATIENCE_SECONDS if self._took < _PATIENCE_SECONDS else now
            self._looking = asyncio.create_task(self._look())
        if self._looking:
            await asyncio.wait([self._looking], timeout=max(0, self._awaited_until - clock.monotonic()))
        return self._found

    async def _look(self) -> None:
        began = clock.monotonic()
        try:
            found = await inspect_routes(self._clusters.manager, self._clusters.connected)
            self._found = [(worker, each) for worker in found for each in found[worker] if each.level is Level.ERROR]
        except Exception as error:
            self._found = None
            log.warning("cannot check the workers", error=str(error), exc_info=not isinstance(error, HubError))
        self._looking, self._took = None, clock.monotonic() - began
        self._rests_until = clock.monotonic() + _REST_FOR_EACH_SECOND * self._took
