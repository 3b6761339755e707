"""Puts the first pending workloads of each ClusterQueue where v1beta1 clients look for it.

The stored version has no such status field, so the list lives in an annotation, and conversion moves it.
"""

from hub import clock
from hub.api import keys
from hub.api.crds.conversion import decoded_snapshot
from hub.api.encoding import encode
from hub.api.meta import timestamp
from hub.api.resources import CLUSTER_QUEUES
from hub.controllers.runtime.controller import Context, Controller
from hub.store.queries.queues.pending import pending_workloads


class PendingSnapshots(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        visibility = self._config.queue_visibility
        self.size = visibility.cluster_queues.max_count if self._config.feature_gates.queue_visibility else 0
        self.queue = context.work_queue("pending snapshot", self._write, 2)
        if self.size:
            context.periodic.every(visibility.update_interval_seconds, self.refresh)

    async def load(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        """With snapshots switched off, this removes those that are left."""
        for declared in self._config_cache.cluster_queues:
            self.queue.add(declared.meta.name)

    async def _write(self, name: str) -> None:
        waiting = await pending_workloads(self._database, name, limit=self.size) if self.size else []
        if (declared := self._config_cache.cluster_queues.named(name)) is None:
            return
        old = declared.meta.annotations.get(keys.PENDING_SNAPSHOT)
        head = [entry.key._asdict() for entry in waiting]
        if self.size and (decoded_snapshot(old) or {}).get("clusterQueuePendingWorkload") == head:
            return
        snapshot = {"clusterQueuePendingWorkload": head, "lastChangeTime": timestamp(clock.now())}
        new = encode(snapshot).decode() if self.size else None
        if new != old:
            changes = {"metadata": {"annotations": {keys.PENDING_SNAPSHOT: new}}}
            patched = await self._manager.patch(CLUSTER_QUEUES, declared.meta, changes, if_unchanged=False)
            self._config_cache.cluster_queues.wrote(patched)
