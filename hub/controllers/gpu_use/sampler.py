"""Samples the GPU use of the jobs on each worker that has a Prometheus.

Each worker has a task of its own, so one that hangs delays no other. Nothing is decided by the samples,
so they are stored outside the cycle's commit and the lease's fence, and a failure costs only that sample.
"""

import asyncio
import zlib
from contextlib import suppress
from datetime import datetime

import structlog

from hub import clock
from hub.api.extensions.annotations import PROMETHEUS, PROMETHEUS_SECRET, PROMETHEUS_SELECTOR
from hub.api.meta import Meta
from hub.api.resources import MULTIKUEUE_CLUSTERS, PODS, SECRETS, Key
from hub.controllers.capacity.budgets import Budgets
from hub.controllers.gpu_use import prometheus
from hub.controllers.gpu_use.access import Access
from hub.controllers.gpu_use.attempts import RunningAttempt, price_of, running_attempt_of
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.workers.connections import Connections
from hub.errors import ClusterError, HubError, InvalidObjectError
from hub.lifecycle.gpu_use import dcgm
from hub.lifecycle.gpu_use.health import Health, SamplingError, SamplingReason, health_of
from hub.lifecycle.gpu_use.totals import sample_of
from hub.pacing import Pace
from hub.store.rollups import gpu_use as stored

log = structlog.get_logger()

_STATEMENT_SECONDS = 25


class GpuSampler(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._budgets = context.use(Budgets)
        self._settings = self._config.gpu_use
        self._sampled: set[str] = set()
        self._newcomers: asyncio.Queue[str] = asyncio.Queue()
        """Workers that may have got an address."""
        self._storing = asyncio.Lock()
        """However many workers there are, they take one connection."""
        context.topics.config_changed.subscribe(self._config_changed)

    async def run(self) -> None:
        for name in sorted(worker.meta.name for worker in self._config_cache.workers):
            self._newcomers.put_nowait(name)
        async with asyncio.TaskGroup() as tasks:
            while True:
                name = await self._newcomers.get()
                if name not in self._sampled and self._declared(name):
                    self._sampled.add(name)
                    tasks.create_task(self._follow(name))

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource is MULTIKUEUE_CLUSTERS and PROMETHEUS.key in change.meta.annotations:
            self._newcomers.put_nowait(change.meta.name)

    def _declared(self, name: str) -> Meta | None:
        worker = self._config_cache.workers.named(name)
        return worker.meta if worker and PROMETHEUS.key in worker.meta.annotations else None

    async def _follow(self, name: str) -> None:
        seconds, reason = self._settings.interval.total_seconds(), None
        # Each worker has its own moment in the interval, so that a shared Prometheus is not asked by all at once.
        offset = zlib.crc32(name.encode()) / 2**32 * seconds
        while worker := self._declared(name):
            try:
                health = await self._sample(worker)
                if health.reason not in (reason, SamplingReason.SAMPLING):
                    log.warning("cannot sample GPU use", worker=name, reason=health.reason, error=health.message)
                reason = health.reason
            except Exception as error:
                is_expected = isinstance(error, HubError)
                log.warning("a sample of GPU use is lost", worker=name, error=str(error), exc_info=not is_expected)
            await asyncio.sleep(seconds - (clock.now().timestamp() - offset) % seconds)
        with suppress(HubError):  # The row expires by itself.
            async with self._storing, self._database.aside(_STATEMENT_SECONDS) as transaction:
                await stored.forget_worker(transaction, name)
        self._sampled.remove(name)
        self._newcomers.put_nowait(name)  # It may have got an address again meanwhile.

    async def _sample(self, worker: Meta) -> Health:
        now, address, samples = clock.now(), None, list[stored.AttemptSample]()
        try:
            address = PROMETHEUS.of(worker.annotations) or ""
            query = dcgm.query(PROMETHEUS_SELECTOR.of(worker.annotations) or (), self._settings.interval)
            access = await self._access(address, PROMETHEUS_SECRET.of(worker.annotations))
            answer = await prometheus.ask(access, query, now, self._settings.timeout)
            health, samples = await self._read(worker.name, answer, now)
        except InvalidObjectError as error:
            health = Health(SamplingReason.BAD_CONFIG, str(error))
        except SamplingError as error:
            health = Health(error.reason, str(error))
        except Exception:
            log.exception("sampling GPU use failed", worker=worker.name)
            health = Health(SamplingReason.INTERNAL_ERROR, "The hub has failed at it, and its log has the cause")
        async with self._storing, self._database.aside(_STATEMENT_SECONDS) as transaction:
            await stored.add_samples(transaction, samples, self._settings)
            await stored.save_health(transaction, worker.name, address, health, clock.now(), self._settings)
        return health

    async def _access(self, address: str, secret_name: str | None) -> Access:
        if secret_name is None:
            return Access(address)
        subject = f'Secret "{secret_name}" in namespace {self._config.namespace}'
        try:
            secret = await self._manager.get(SECRETS, Key(self._config.namespace, secret_name))
        except ClusterError as error:
            raise SamplingError(SamplingReason.BAD_CONFIG, f"{subject} cannot be read: {error}") from None
        if secret is None:
            raise SamplingError(SamplingReason.BAD_CONFIG, f"{subject} is not found")
        return Access.of(address, secret)

    async def _read(self, worker: str, answer: bytes, now: datetime) -> tuple[Health, list[stored.AttemptSample]]:
        attempts, samples, pace = await self._running_attempts(worker), [], Pace()
        pods = {key: pod for running in attempts for key, pod in running.pods.items()}
        try:
            # In a thread, so that the lease and the webhooks get their turn during a large answer.
            readings = await asyncio.to_thread(dcgm.read, answer, pods, now, self._settings.interval)
        except ValueError:
            problem = "What answers is not the query API of a Prometheus. Check federation.hub/prometheus"
            raise SamplingError(SamplingReason.BAD_ANSWER, problem) from None
        for running in attempts:
            await pace.keep()
            price = price_of(running, self._budgets.ledger.prices, now)
            if sample := sample_of(running.pods, readings.by_pod, now, running.started_at, price):
                samples.append(stored.AttemptSample(running.workload, running.attempt, sample))
        return health_of(pods, readings, now - self._settings.longest_gap), samples

    async def _running_attempts(self, worker: str) -> list[RunningAttempt]:
        """There are none while the worker is not connected, since the hub does not know its pods then."""
        if (session := self._connections.session(worker)) is None:
            return []
        if not session.access.sees(PODS):
            problem = "The hub may not list and watch pods there, so it cannot tell which job has which GPU"
            raise SamplingError(SamplingReason.PODS_HIDDEN, problem)
        attempts, pace = [], Pace()
        for workload in self._workload_cache.live_on(worker):
            await pace.keep()
            if running := running_attempt_of(workload, session.pod_report(workload)):
                attempts.append(running)
        return attempts
