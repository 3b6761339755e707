"""Keeps the reports' tables: samples, daily totals, percentiles, the readers' role, and pruning.

None of it decides anything, so all but sampling runs outside the lease's fence, where a long statement would hold up
a takeover. Each chore is safe if a former leader does it too, and its failure costs only a warning.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

import structlog

from hub import clock
from hub.api.resources import Key
from hub.controllers.reporting.drain_notices import DrainNotices
from hub.controllers.reporting.fleet_report import FleetReport
from hub.controllers.reporting.job_warnings import JobWarnings
from hub.controllers.runtime.controller import Context, Controller
from hub.errors import ConfigError, HubError
from hub.store.backlog.sweeping import sweep
from hub.store.db.batches import Rows
from hub.store.rollups import accounts, pruning, reader_role, samples, waits

log = structlog.get_logger()

_FLEET_SECONDS = 2
_STATEMENT_SECONDS = 25
_QUIET_SECONDS = 300

_Chore = Callable[[], Awaitable[bool | None]]
"""Says whether it has more to do."""


class Rollups(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fleet_report = context.use(FleetReport)
        self._job_warnings = context.use(JobWarnings)
        self._drain_notices = context.use(DrainNotices)
        self._history = self._config.history
        self._shown: tuple[Rows, Rows] | None = None
        self._is_granted = False
        self._warned_at: dict[str, float] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._repeat(_FLEET_SECONDS, self._show_fleet, self._drain_notices.tell_of_drains))
            tasks.create_task(self._repeat(_FLEET_SECONDS, self._job_warnings.review_jobs))
            tasks.create_task(self._repeat(samples.FINE, self._sample))
            tasks.create_task(
                self._repeat(samples.FINE, self._grant, self._settle, self._count_waits, self._prune, self._sweep)
            )

    async def _repeat(self, seconds: float, *chores: _Chore) -> NoReturn:
        """While one is behind they get half of the time, and otherwise a tenth at most."""
        while True:
            began, is_behind = clock.monotonic(), False
            for chore in chores:
                try:
                    is_behind |= bool(await chore())
                except Exception as error:
                    self._warn(chore.__name__.strip("_"), error)
            took = clock.monotonic() - began
            await asyncio.sleep(took if is_behind else max(9 * took, seconds - clock.now().timestamp() % seconds))

    def _warn(self, chore: str, error: Exception) -> None:
        if clock.monotonic() >= self._warned_at.get(chore, -_QUIET_SECONDS) + _QUIET_SECONDS:
            self._warned_at[chore] = clock.monotonic()
            log.warning("reports fall behind", chore=chore, error=str(error), exc_info=not isinstance(error, HubError))

    async def _show_fleet(self) -> None:
        current = (self._fleet_report.workers(), self._fleet_report.offers(clock.now()))
        if current != self._shown:
            earlier, self._shown = self._shown, None  # After an error, nobody knows what is stored.
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                await samples.replace_fleet(transaction, *current, earlier)
            self._shown = current

    async def _sample(self) -> None:
        workload_cache = self._workload_cache
        queues = (
            (queue, workload_cache.usage_by_queue.of(Key("", name)))
            for name, queue in workload_cache.policy.cluster_queues.items()
        )
        # The next term takes the last sample for the end of this one, so none may land in a restored database.
        async with self._lease.transaction() as transaction:
            await samples.sample_queues(transaction, queues, clock.now())

    async def _grant(self) -> None:
        if not self._is_granted:
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                self._is_granted = await reader_role.grant_reports(transaction, self._history.report_role)
        if not self._is_granted:
            role = self._history.report_role
            raise ConfigError(f"history.reportRole: the database has no role {role!r} besides the hub's; create it")

    async def _settle(self) -> bool:
        async with self._database.aside(_STATEMENT_SECONDS) as transaction:
            return await accounts.settle(transaction, self._history.usage_labels)

    async def _count_waits(self) -> bool:
        async with self._database.aside(_STATEMENT_SECONDS) as transaction:
            return await waits.count_waits(transaction, clock.now())

    async def _prune(self) -> bool:
        async with self._database.aside(_STATEMENT_SECONDS) as transaction:
            return await pruning.prune(transaction, self._history.retention, clock.now())

    async def _sweep(self) -> bool:
        async with self._database.aside(_STATEMENT_SECONDS) as transaction:
            return await sweep(transaction, self._history.retention)
