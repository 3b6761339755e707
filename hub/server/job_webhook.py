"""The webhook that suspends a queued job, hands it to the hub and stamps who submitted it."""

from typing import TypeVar

from hub.api import keys
from hub.api.declared import Declared, declared
from hub.api.model import Model
from hub.api.resources import MULTIKUEUE_CLUSTERS, Key
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.api.v1beta2.queues import ClusterQueueSpec, LocalQueueSpec
from hub.controllers.catalog import Catalog
from hub.jobs.defaults import default_new_job, default_updated_job, queue_of
from hub.jobs.registry import JOB_KINDS
from hub.kube.client import Cluster
from hub.kube.informer import Informer
from hub.server.admission import Review

M = TypeVar("M", bound=Model)


class JobWebhook:
    def __init__(self, manager: Cluster, catalog: Catalog) -> None:
        self._manager = manager
        self._catalog = catalog

    async def mutate(self, review: Review) -> None:
        queue = queue_of(review.new)
        if queue is None:
            return
        if review.old:
            default_updated_job(review.new, review.old, review.user)
            return
        entrance = await self._find(self._catalog.local_queues, LocalQueueSpec, Key(review.namespace, queue))
        if entrance is None:
            review.warnings.append(
                f"LocalQueue {queue} doesn't exist in namespace {review.namespace}; the job waits until it does"
            )
        for_workers = await self._leads_to_workers(entrance)
        default_new_job(JOB_KINDS[review.kind], review.new, review.user, for_workers=for_workers)

    async def _leads_to_workers(self, entrance: LocalQueueSpec | None) -> bool:
        """`managedBy` cannot be set later, so where the queue is not complete yet, this has to guess."""
        name = entrance.cluster_queue if entrance else None
        queue = await self._find(self._catalog.cluster_queues, ClusterQueueSpec, Key("", name or ""))
        if queue:
            rules = queue.admission_checks_strategy.admission_checks if queue.admission_checks_strategy else []
            checks = [await self._find(self._catalog.checks, AdmissionCheckSpec, Key("", r.name)) for r in rules]
            if any(check and check.controller_name == keys.MULTIKUEUE for check in checks):
                return True
            if all(checks):
                return False
        if any(self._catalog.workers):
            return True
        return bool((await self._manager.call("GET", MULTIKUEUE_CLUSTERS.path(), query={"limit": "1"}))["items"])

    async def _find(self, informer: Informer[Declared[M]], model: type[M], key: Key) -> M | None:
        """One `kubectl apply` can bring a queue and its first job, faster than the watch reports the queue."""
        if cached := informer.get(key):
            return cached.spec
        manifest = await self._manager.get(informer.resource, key) if key.name else None
        return declared(model, manifest).spec if manifest else None
