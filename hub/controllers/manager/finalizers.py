"""Holds a ClusterQueue, ResourceFlavor, AdmissionCheck or Topology for as long as something uses it."""

from collections.abc import Callable
from typing import Any

from hub.api import keys
from hub.api.resources import Key, Resource
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.kube.informer import Informer
from hub.kube.patches import without_finalizer
from hub.scheduling.config.policy import TERMINATING
from hub.scheduling.config.resolution import check_rules, flavor_names

# What frees an object changes all the time, and few objects are ever being deleted, so those are polled.
_RECHECK_SECONDS = 0.5


class Finalizers(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        guarded: list[tuple[Informer[Any], Callable[[str], bool]]] = [
            (self._config_cache.cluster_queues, self._holds_quota),
            (self._config_cache.flavors, self._flavor_is_used),
            (self._config_cache.checks, self._check_is_used),
            (self._config_cache.topologies, self._topology_is_used),
        ]
        self._guarded = {informer.resource: (informer, is_used) for informer, is_used in guarded}
        self.queue = context.work_queue("finalizer write", self._write, 2)
        context.topics.config_changed.subscribe(self._config_changed)

    async def load(self) -> None:
        for resource, (informer, _) in self._guarded.items():
            for declared in informer:
                self.queue.add((resource, declared.meta.name))

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource in self._guarded:
            self.queue.add((change.resource, change.meta.name))

    async def _write(self, item: tuple[Resource, str]) -> None:
        resource, name = item
        informer, is_used = self._guarded[resource]
        if (declared := informer.named(name)) is None:
            return
        meta = declared.meta
        held = keys.IN_USE in meta.finalizers
        if not held and not meta.deleting:
            changes = {"metadata": {"finalizers": [*meta.finalizers, keys.IN_USE]}}
            informer.wrote(await self._manager.patch(resource, meta, changes))
        elif held and meta.deleting and is_used(name):
            self.queue.add_after(item, _RECHECK_SECONDS)
        elif held and meta.deleting:
            informer.wrote(await self._manager.patch(resource, meta, without_finalizer(meta, keys.IN_USE)))

    def _holds_quota(self, name: str) -> bool:
        """Until a cycle has committed against the deletion, it may still admit something."""
        decided = self._workload_cache.policy.cluster_queues.get(name)
        return (
            decided is None
            or decided.active != TERMINATING
            or self._workload_cache.usage_by_queue.of(Key("", name)).reserving > 0
        )

    def _flavor_is_used(self, name: str) -> bool:
        return any(name in flavor_names(queue.spec) for queue in self._config_cache.cluster_queues if queue.spec)

    def _check_is_used(self, name: str) -> bool:
        specs = (queue.spec for queue in self._config_cache.cluster_queues if queue.spec)
        return any(rule.name == name for spec in specs for rule in check_rules(spec))

    def _topology_is_used(self, name: str) -> bool:
        return any(flavor.spec and flavor.spec.topology_name == name for flavor in self._config_cache.flavors)
