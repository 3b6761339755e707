"""Each worker's limits, and the eviction of work that they no longer cover once its time is up.

Withdrawing, refusing, deleting and shrinking an offer are one case: more is in use than is offered.
When that began is stored, so a restart does not extend it.
"""

import asyncio
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import NoReturn

from pydantic import TypeAdapter

from hub import clock
from hub.api import resources
from hub.api.resources import Key
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import State
from hub.lifecycle.offers import excess, offers
from hub.lifecycle.offers.excess import Reduction
from hub.lifecycle.offers.worker_limits import WorkerLimits, as_of, own_limits, with_offers
from hub.scheduling.cache.pending_queue import sort_key_of
from hub.store.leader import settings

SOURCES = (
    resources.MULTIKUEUE_CLUSTERS,
    resources.FOREIGN_CLUSTERS,
    resources.RESOURCE_OFFERS,
    resources.VIRTUAL_NODES,
)
_TICK_SECONDS = 0.5
_SETTING = "beyond offers"
_STORED = TypeAdapter(dict[str, tuple[Reduction, ...]])
_UNRESTRICTED = WorkerLimits()


class FleetLimits(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_worker: dict[str, WorkerLimits] = {}
        self._next_expiry: datetime | None = None
        self._reductions: dict[str, tuple[Reduction, ...]] = {}
        self._usage: dict[str, Counter[str]] = {}
        self._evictions: dict[str, Cause] = {}
        context.topics.config_changed.subscribe(self._config_changed)

    def of(self, worker: str) -> WorkerLimits:
        return self._by_worker.get(worker, _UNRESTRICTED)

    def eviction(self, attempt: str) -> Cause | None:
        return self._evictions.get(attempt)

    def is_beyond_offers(self, worker: str) -> bool:
        return bool(self.of(worker).exceeded(self._workload_cache.scheduler_cache.worker_usage.usage[worker]))

    def deadline(self, worker: str) -> datetime | None:
        limits, reductions = self.of(worker), self._reductions.get(worker, ())
        return min(filter(None, (limits.drain_by, *(each.at + limits.grace for each in reductions))), default=None)

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource in SOURCES:
            self._resolve(clock.now())

    async def load(self) -> None:
        async with self._lease.transaction() as transaction:
            self._reductions = _STORED.validate_json(await settings.read(transaction, _SETTING) or "{}")
        self._resolve(clock.now())

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = clock.now()
            if self._config_cache.drop_ended(now):
                self._dirty_set.wake()
            if self._next_expiry and self._next_expiry <= now:
                self._resolve(now)
            watched = [
                worker for worker, limits in self._by_worker.items() if limits.offered is not None or limits.closed
            ]
            await self._time(watched, now)
            self._evictions = {}
            for worker in watched:
                if (deadline := self.deadline(worker)) and deadline <= now:
                    self._evict(worker, now)
                if (usage := +self._workload_cache.scheduler_cache.worker_usage.usage[worker]) != self._usage.get(
                    worker
                ):
                    self._usage[worker] = usage
                    self._topics.worker_limits_changed.publish(worker)

    def _resolve(self, now: datetime) -> None:
        config_cache, old = self._config_cache, self._by_worker
        limits = {worker.meta.name: as_of(own_limits(worker.meta), now) for worker in config_cache.workers}
        expiries: list[datetime | None] = [
            edge for each in limits.values() for window in each.maintenance[:1] for edge in window if now < edge
        ]
        for cluster in config_cache.foreign_clusters:
            name, lender = cluster.meta.name, offers.oldest(config_cache.foreign_clusters.lookup(cluster.id))
            live = [
                offer for offer in config_cache.offers.lookup(cluster.id) if lender is cluster and offer.is_live(now)
            ]
            keys = {offer.meta.key for offer in live}
            ending = [node for node in config_cache.virtual_nodes.lookup(cluster.id) if node.offer not in keys]
            limits[name] = with_offers(
                limits.get(name, _UNRESTRICTED), live, ending, config_cache.config.offers.drain_timeout
            )
            expiries += [offer.expires_at for offer in live]
        self._by_worker, self._next_expiry = limits, min(filter(None, expiries), default=None)
        for worker in sorted(limits.keys() | old.keys()):
            if limits.get(worker) != old.get(worker):
                self._evictions = {}
                self._dirty_set.capacity_changed()
                self._topics.worker_limits_changed.publish(worker)
            elif worker in old:
                limits[worker] = old[worker]  # What is cached for its node shapes stays good.

    async def _time(self, workers: list[str], now: datetime) -> None:
        old, usage = self._reductions, self._workload_cache.scheduler_cache.worker_usage.usage
        new = {w: found for w in workers if (found := excess.revised(old.get(w, ()), self.of(w), usage[w], now))}
        if new == old:
            return
        async with self._lease.transaction() as transaction:
            await settings.write(transaction, _SETTING, _STORED.dump_json(new).decode())
        self._reductions = new
        for worker in sorted(old.keys() | new.keys()):
            self._topics.worker_limits_changed.publish(worker)

    def _running_on(self, worker: str) -> dict[tuple[Key, str], Mapping[str, int]]:
        """The lowest priority and the youngest first. The usage lacks one whose end is being committed."""
        requests = self._workload_cache.scheduler_cache.worker_usage.requests[worker]
        return {
            (workload.key, workload.attempt.id): requests[workload.key]
            for workload in sorted(self._workload_cache.live_on(worker), key=sort_key_of, reverse=True)
            if workload.attempt and workload.state is not State.STOPPING and workload.key in requests
        }

    def _evict(self, worker: str, now: datetime) -> None:
        limits, sent = self.of(worker), self._workload_cache.scheduler_cache.worker_usage
        running = self._running_on(worker)
        everything = limits.drain_by is not None and limits.drain_by <= now
        most = excess.due(self._reductions.get(worker, ()), limits.exceeded(sent.usage[worker]), now - limits.grace)
        drained = "was drained for maintenance" if limits.in_maintenance else "was drained"
        why = drained if everything else "no longer offers the capacity that it used"
        for key, attempt in running if everything else excess.victims(running, most):
            self._evictions[attempt] = Cause(Reason.WORKER_DRAINED, f"Worker {worker} {why}")
            self._dirty_set.workload_changed(key)
