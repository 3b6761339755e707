"""The manager's own nodes and pods. They are watched only once a queue places pods in one of its Topologies."""

import asyncio
from typing import Any

import structlog

from hub.api.resources import RESOURCE_CLAIMS, Key
from hub.api.text import one_line
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.caches.nodes import WorkerNodes
from hub.errors import ClusterError
from hub.kube.informer import Informer
from hub.lifecycle.model.records import MANAGER
from hub.scheduling.nodes.free_capacity import Gating
from hub.scheduling.placement.worker_snapshot import Unusable

log = structlog.get_logger()

_RETRY_SECONDS = 5
_PRUNE_SECONDS = 60


class ManagerNodes(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._device_quotas = self._config.resources.device_quotas
        self.nodes = WorkerNodes(
            self._manager,
            self._dirty_set,
            lambda _: False,
            self._device_quotas,
            lambda _: None,
            counts_room=True,
            skips_virtual=self._config.virtual_nodes.enable,
        )
        self.nodes.gating = Gating.ALWAYS
        self.unusable: Unusable | None = Unusable("the hub is reading its nodes", is_undecided=True)
        self._is_needed = asyncio.Event()
        context.topics.committed.subscribe(lambda committed: self._look(has_new_policy=committed.has_new_policy))
        context.periodic.every(_PRUNE_SECONDS, self._prune)

    async def run(self) -> None:
        self._look(has_new_policy=True)
        await self._is_needed.wait()
        while (informers := await self._open()) is None:
            self._dirty_set.capacity_changed()
            await asyncio.sleep(_RETRY_SECONDS)
        self.unusable = None
        self._dirty_set.capacity_changed()
        async with asyncio.TaskGroup() as tasks:
            for informer in informers:
                tasks.create_task(informer.follow_forever())

    def _prune(self) -> None:
        self.nodes.prune(lambda owner: isinstance(owner, Key) and self._workload_cache.get(owner))

    def _look(self, *, has_new_policy: bool) -> None:
        """Workloads keep their domains after their queue has lost its Topology."""
        if has_new_policy and not self._is_needed.is_set():
            queues = self._config_cache.policy.cluster_queues.values()
            placed = self._workload_cache.scheduler_cache.worker_usage.requests[MANAGER]
            if placed or any(queue.places_on_manager for queue in queues):
                self._is_needed.set()

    async def _open(self) -> list[Informer[Any]] | None:
        informers: list[Informer[Any]] = [self.nodes.nodes, self.nodes.pods]
        try:
            if self._device_quotas and await self._manager.serves(RESOURCE_CLAIMS):
                informers += [self.nodes.devices.classes, self.nodes.devices.slices, self.nodes.devices.claims]
            for informer in informers:
                await informer.open()
        except ClusterError as error:
            log.warning("cannot read the manager's nodes and pods", error=str(error))
            self.unusable = Unusable(f"the hub cannot read its nodes and pods: {one_line(str(error))}")
            return None
        return informers
