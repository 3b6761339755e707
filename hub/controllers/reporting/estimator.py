"""Forecasts when the pending workloads will start, and stores that for the reports.

It decides nothing, so it runs outside the lease's fence, and its failure costs only a warning. After each forecast
it rests for long enough that forecasts take a fiftieth of the leader's time at most.
"""

import asyncio
import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

import structlog

from hub import clock
from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.runtime.controller import Context, Controller
from hub.errors import HubError
from hub.lifecycle.model.workload import Workload
from hub.pacing import Pace
from hub.scheduling.estimates.estimate import Estimate, Estimates
from hub.scheduling.estimates.forecast import Forecast
from hub.scheduling.estimates.present import Present
from hub.scheduling.estimates.run_times import History, submitter_of
from hub.store.rollups import estimates

log = structlog.get_logger()

RUN_SECONDS = 2
"""Workloads that a forecast has not reached after computing for so long count as too far back."""
_SHORTEST_REST_SECONDS = 2
_REST_FOR_EACH_SECOND = 49
_LONGEST_REST_FOR_POSTGRES = 60
_WORTH_ESTIMATING = timedelta(seconds=3)
_REFRESH = timedelta(minutes=1)
_MOST_SUBMITTERS = 200
_STATEMENT_SECONDS = 10
_QUIET_SECONDS = 300

_Wait = tuple[str, str | None, int]
"""A workload's id, its ClusterQueue and its number of attempts. An estimate holds for only one."""


class Estimator(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._worker_snapshots = context.use(WorkerSnapshots)
        self._scheduler_cache = context.workload_cache.scheduler_cache
        self._stored: dict[_Wait, Estimate] = {}
        self._fresh_until: datetime | None = None
        self._computing_seconds = 0.0
        self._database_seconds = 0.0
        self._warned_at = -math.inf
        # Whatever matters to a forecast also wakes the cycle.
        context.topics.committed.subscribe(lambda _: self._outdate())

    async def run(self) -> None:
        await self._workload_cache.reviewed.wait()
        while True:
            for_postgres = min(_REST_FOR_EACH_SECOND * self._database_seconds, _LONGEST_REST_FOR_POSTGRES)
            rest = _REST_FOR_EACH_SECOND * self._computing_seconds + for_postgres
            await asyncio.sleep(max(_SHORTEST_REST_SECONDS, rest))
            self._computing_seconds = self._database_seconds = 0
            now = clock.now()
            if (self._fresh_until is None or self._fresh_until <= now) and self._has_long_wait(now):
                try:
                    await self._estimate(now)
                except Exception as error:
                    self._stored = {}
                    self._warn(error)

    def _outdate(self) -> None:
        self._fresh_until = None

    def _has_long_wait(self, now: datetime) -> bool:
        buckets = map(self._scheduler_cache.pending.buckets, self._workload_cache.policy.cluster_queues)
        heads = (sort_keys[0] for of_queue in buckets for sort_keys in of_queue.values())
        return any(head.queued_at + _WORTH_ESTIMATING <= now for head in heads)

    async def _estimate(self, now: datetime) -> None:
        # A job that outlives like jobs changes the estimates, although nothing has happened.
        self._fresh_until, began = now + _REFRESH, clock.monotonic()
        present = Present.of(self._workload_cache.policy, self._scheduler_cache, self._workload_cache.get, now)
        self._computing_seconds += clock.monotonic() - began
        forecast = Forecast(present, await self._history(present), self._config.admission_fair_sharing)
        await self._compute(forecast.prepare(self._worker_snapshots.fleet()), math.inf)
        await self._compute(forecast.run(), RUN_SECONDS)
        await self._store(present, forecast.estimates)

    async def _history(self, present: Present) -> History:
        began, pace = clock.monotonic(), Pace()
        submitters, finished = {}, []
        for workload in (*present.holders, *present.waiting):
            if workload.time_limit is None:
                submitters[submitter_of(workload)] = True
            await pace.keep()
        if submitters:
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                for submitter in islice(submitters, _MOST_SUBMITTERS):
                    finished += await estimates.finished_jobs(transaction, submitter)
        history = History(finished)
        self._database_seconds += clock.monotonic() - began
        return history

    async def _compute(self, steps: Iterator[None], most_seconds: float) -> None:
        """The time that other tasks take meanwhile does not count."""
        pace, most, resumed = Pace(), self._computing_seconds + most_seconds, clock.monotonic()
        for _ in steps:
            self._computing_seconds += clock.monotonic() - resumed
            if self._computing_seconds > most:
                return
            await pace.keep()
            resumed = clock.monotonic()

    async def _store(self, present: Present, found: Estimates) -> None:
        standing: dict[_Wait, Estimate] = {}
        changed: list[tuple[Workload, Estimate]] = []
        for workload in present.waiting:
            if (estimate := found.by_key.get(workload.key)) is None:
                continue
            wait = (workload.id, workload.cluster_queue, workload.attempt.number if workload.attempt else 0)
            if (stored := self._stored.get(wait)) and estimate.is_close_to(stored, present.now):
                standing[wait] = stored
            else:
                standing[wait] = estimate
                changed.append((workload, estimate))
        if standing != self._stored or found.truncated:
            await self._lease.confirmed()
            began, ids = clock.monotonic(), [workload_id for workload_id, *_ in standing]
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                await estimates.save(transaction, changed, ids, sorted(found.truncated), present.now)
            self._stored = standing
            self._database_seconds += clock.monotonic() - began

    def _warn(self, error: Exception) -> None:
        if clock.monotonic() >= self._warned_at + _QUIET_SECONDS:
            self._warned_at = clock.monotonic()
            log.warning("estimated starts fall behind", error=str(error), exc_info=not isinstance(error, HubError))
