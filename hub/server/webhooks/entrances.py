"""Where a namespace's LocalQueue leads, as the webhooks need to know it."""

from typing import TypeVar

from hub.api import keys
from hub.api.declared import Declared, declared
from hub.api.model import Model
from hub.api.resources import MULTIKUEUE_CLUSTERS, Key
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.api.v1beta2.queues import ClusterQueueSpec, LocalQueueSpec
from hub.api.validation.fields import subdomain
from hub.controllers.state.config_cache import ConfigCache
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.scheduling.config.resolution import check_rules

M = TypeVar("M", bound=Model)


class Entrances:
    def __init__(self, manager: Cluster, config_cache: ConfigCache) -> None:
        self._manager = manager
        self._config_cache = config_cache

    async def local_queue(self, namespace: str, name: str) -> LocalQueueSpec | None:
        return await self._find(self._config_cache.local_queues, LocalQueueSpec, Key(namespace, name))

    async def is_managed(self, namespace: str) -> bool:
        await self._config_cache.opened.wait()
        await self._config_cache.fetch_namespace(namespace)
        return self._config_cache.manages(namespace)

    async def lead_to_workers(self, entrance: LocalQueueSpec | None) -> bool:
        """`managedBy` and `schedulerName` cannot be set later, so for an incomplete queue this has to guess."""
        name = entrance.cluster_queue if entrance else None
        if queue := await self._find(self._config_cache.cluster_queues, ClusterQueueSpec, Key("", name or "")):
            names = [Key("", rule.name) for rule in check_rules(queue)]
            checks = [await self._find(self._config_cache.checks, AdmissionCheckSpec, key) for key in names]
            if any(check and check.controller_name == keys.MULTIKUEUE for check in checks):
                return True
            if all(checks):
                return False
        if any(self._config_cache.workers):
            return True
        return bool((await self._manager.call("GET", MULTIKUEUE_CLUSTERS.path(), query={"limit": "1"}))["items"])

    async def _find(self, informer: Informer[Declared[M]], model: type[M], key: Key) -> M | None:
        """One `kubectl apply` can bring a queue and its first job, faster than the watch reports the queue."""
        if cached := informer.get(key):
            return cached.spec
        # The name has not been validated yet, and becomes part of a URL.
        manifest = None if any(subdomain(key.name, "")) else await self._manager.get(informer.resource, key)
        return declared(model, manifest).spec if manifest else None


def missing_queue(namespace: str, queue: str | None, what: str) -> str:
    if queue:
        return f"LocalQueue {queue} doesn't exist in namespace {namespace}; the {what} waits until it does"
    return f"the {what} waits until it has the label {keys.QUEUE_NAME}"


def no_effect(why: str) -> str:
    return f"the label {keys.QUEUE_NAME} has no effect: {why}, so it runs outside any quota"
