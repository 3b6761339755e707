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
from hub.api.resources import Key, Resource
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import State
from hub.lifecycle.offers import excess, offers
from hub.lifecycle.offers.excess import Reduction
from hub.lifecycle.offers.worker_limits import WorkerLimits, as_of, own_limits, with_offers
from hub.scheduling.cache.pending_queue import sort_key_of
from hub.store.leader import settings

_TICK_SECONDS = 0.5
_SETTING = "beyond offers"
_STORED = TypeAdapter(dict[str, tuple[Reduction, ...]])
_UNRESTRICTED = WorkerLimits()


class FleetLimits(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_worker: dict[str, WorkerLimits] = {}
        self._expiries: dict[str, datetime] = {}
        """When each worker's limits next change by themselves."""
        self._cluster_ids: dict[tuple[Resource, Key], str] = {}
        """What each ForeignCluster, offer and VirtualNode last named, since a change concerns that cluster too."""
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
        resource, meta = change
        workers = {meta.name} if resource in (resources.MULTIKUEUE_CLUSTERS, resources.FOREIGN_CLUSTERS) else set()
        before = self._cluster_ids.pop((resource, meta.key), None)
        if (after := self._cluster_id_of(resource, meta.key)) is not None:
            self._cluster_ids[resource, meta.key] = after
        for cluster_id in {before, after} - {None}:
            workers.update(cluster.meta.name for cluster in self._config_cache.foreign_clusters.lookup(cluster_id))
        for worker in sorted(workers):
            self._resolve(worker, clock.now())

    def _cluster_id_of(self, resource: Resource, key: Key) -> str | None:
        cache = self._config_cache
        if resource is resources.FOREIGN_CLUSTERS and (cluster := cache.foreign_clusters.get(key)):
            return cluster.id
        if resource is resources.RESOURCE_OFFERS and (offer := cache.offers.get(key)):
            return offer.cluster_id
        if resource is resources.VIRTUAL_NODES and (node := cache.virtual_nodes.get(key)):
            return node.cluster_id
        return None

    async def load(self) -> None:
        async with self._lease.transaction() as transaction:
            self._reductions = _STORED.validate_json(await settings.read(transaction, _SETTING) or "{}")
        cache = self._config_cache
        for informer in (cache.workers, cache.foreign_clusters, cache.offers, cache.virtual_nodes):
            for each in informer:
                self._config_changed(ConfigChanged(informer.resource, each.meta))

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = clock.now()
            if self._config_cache.drop_ended(now):
                self._dirty_set.wake()
            for worker in sorted(worker for worker, expiry in self._expiries.items() if expiry <= now):
                self._resolve(worker, now)
            watched = [
                worker for worker, limits in self._by_worker.items() if limits.offered is not None or limits.closed
            ]
            await self._time(watched, now)
            self._evictions = {}
            for worker in watched:
                if (deadline := self.deadline(worker)) and deadline <= now:
                    self._evict(worker, now)
                usage = +self._workload_cache.scheduler_cache.worker_usage.usage[worker]
                if usage != self._usage.get(worker):
                    self._usage[worker] = usage
                    self._topics.worker_limits_changed.publish(worker)

    def _resolve(self, worker: str, now: datetime) -> None:
        limits, expiry = self._declared(worker, now)
        self._expiries.pop(worker, None)
        if expiry:
            self._expiries[worker] = expiry
        if limits == self._by_worker.get(worker):
            return  # The old ones stay, and with them what is cached for their node shapes.
        if limits:
            self._by_worker[worker] = limits
        else:
            del self._by_worker[worker]
        self._evictions = {}
        self._dirty_set.capacity_changed()
        self._topics.worker_limits_changed.publish(worker)

    def _declared(self, worker: str, now: datetime) -> tuple[WorkerLimits | None, datetime | None]:
        """Its limits, and until when they hold."""
        cache, declared = self._config_cache, self._config_cache.workers.named(worker)
        limits = as_of(own_limits(declared.meta), now) if declared else None
        expiries = [edge for window in (limits or _UNRESTRICTED).maintenance[:1] for edge in window if now < edge]
        if cluster := cache.foreign_clusters.named(worker):
            is_lender = offers.oldest(cache.foreign_clusters.lookup(cluster.id)) is cluster
            live = [offer for offer in cache.offers.lookup(cluster.id) if is_lender and offer.is_live(now)]
            keys = {offer.meta.key for offer in live}
            ending = [node for node in cache.virtual_nodes.lookup(cluster.id) if node.offer not in keys]
            limits = with_offers(limits or _UNRESTRICTED, live, ending, cache.config.offers.drain_timeout)
            expiries += [offer.expires_at for offer in live if offer.expires_at]
        return limits, min(expiries, default=None)

    async def _time(self, workers: list[str], now: datetime) -> None:
        old, usage = self._reductions, self._workload_cache.scheduler_cache.worker_usage.usage
        new = {w: found for w in workers if (found := excess.revised(old.get(w, ()), self.of(w), usage[w], now))}
        if new == old:
            return
        async with self._lease.transaction() as transaction:
            await settings.write(transaction, _SETTING, _STORED.dump_json(new).decode())
        self._reductions = new
        for worker in sorted(w for w in old.keys() | new.keys() if old.get(w) != new.get(w)):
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
