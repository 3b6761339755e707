"""Puts the head of each ClusterQueue's line where v1beta1 clients look for it.

The stored version has no such status field, so the list lives in an annotation, and conversion moves it.
"""

from datetime import UTC, datetime

from hub.api import keys
from hub.api.conversion import decoded_snapshot
from hub.api.encoding import encode
from hub.api.meta import timestamp
from hub.api.resources import CLUSTER_QUEUES
from hub.config import Config
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.state.config_cache import ConfigCache
from hub.kube.client import Cluster
from hub.store.db.database import Database
from hub.store.leader.lease import Lease
from hub.store.queries.pending import pending_workloads


class PendingSnapshots:
    def __init__(
        self, config: Config, manager: Cluster, config_cache: ConfigCache, database: Database, lease: Lease
    ) -> None:
        enabled = config.feature_gates.queue_visibility
        self.size = config.queue_visibility.cluster_queues.max_count if enabled else 0
        self._manager = manager
        self._config_cache = config_cache
        self._database = database
        self.queue: WorkQueue[str] = WorkQueue("pending snapshot", self._write, lease, 2)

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
        snapshot = {"clusterQueuePendingWorkload": head, "lastChangeTime": timestamp(datetime.now(UTC))}
        new = encode(snapshot).decode() if self.size else None
        if new != old:
            changes = {"metadata": {"annotations": {keys.PENDING_SNAPSHOT: new}}}
            patched = await self._manager.patch(CLUSTER_QUEUES, declared.meta, changes, if_unchanged=False)
            self._config_cache.cluster_queues.wrote(patched)
