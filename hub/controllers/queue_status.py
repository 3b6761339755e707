"""Keeps the status of ClusterQueues and LocalQueues current."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from hub.api.conditions import Verdict
from hub.api.declared import Declared
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.catalog import Catalog
from hub.controllers.ledger import Ledger
from hub.controllers.work_queue import WorkQueue
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.kube.patches import replacing
from hub.scheduling.queue_status import flavor_usage, local_queue_verdict, refreshed
from hub.scheduling.tally import queues_of
from hub.store.lease import Lease
from hub.store.workloads import Change

# Counts change with every workload, so a busy queue is written once in this time. Conditions do not wait.
_COUNTS_SECONDS = 1


class QueueStatus:
    def __init__(self, manager: Cluster, catalog: Catalog, ledger: Ledger, lease: Lease) -> None:
        self._manager = manager
        self._catalog = catalog
        self._ledger = ledger
        self.queue: WorkQueue[Key] = WorkQueue("queue status write", self._write, lease, 4)

    def refresh(self) -> None:
        for declared in (*self._catalog.cluster_queues, *self._catalog.local_queues):
            self.queue.add(declared.meta.key, urgent=False)

    def counted(self, changes: Iterable[Change]) -> None:
        for key in {key for old, new, _ in changes for w in (old, new) if w for key in queues_of(w)}:
            self.queue.add(key)

    async def _write(self, key: Key) -> None:
        queues, tally = self._catalog.policy.cluster_queues, self._ledger.tallies.of(key)
        if entrance := self._catalog.local_queues.get(key):
            target = self._catalog.policy.behind(key)
            usage = flavor_usage(target, tally, with_borrowed=False)
            await self._show(self._catalog.local_queues, entrance, local_queue_verdict(entrance, target), usage)
        elif declared := self._catalog.cluster_queues.get(key):
            usage = flavor_usage(queues[key.name], tally, with_borrowed=True)
            await self._show(self._catalog.cluster_queues, declared, queues[key.name].active, usage)

    async def _show(self, informer: Informer[Any], seen: Declared[Any], active: Verdict, usage: list[Json]) -> None:
        meta = seen.meta
        tally = self._ledger.tallies.of(meta.key)
        changes = replacing(
            seen.status, refreshed(seen.status, meta.generation, active, tally, usage, datetime.now(UTC))
        )
        if changes and ("conditions" in changes or self.queue.has_waited(meta.key, _COUNTS_SECONDS)):
            informer.wrote(await self._manager.patch(informer.resource, meta, {"status": changes}, "status"))
