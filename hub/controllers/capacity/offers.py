"""Takes offers in, and keeps a VirtualNode for each live one, and for each other until its work is gone."""

from collections import Counter
from datetime import datetime

from hub import clock
from hub.api import quantity
from hub.api.extensions import annotations
from hub.api.meta import owned_by, timestamp
from hub.api.model import Json
from hub.api.resources import FOREIGN_CLUSTERS, RESOURCE_OFFERS, VIRTUAL_NODES, Key, Resource
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.workers.credentials import secret_of
from hub.errors import ClusterError
from hub.kube.patches import replacing, without_finalizer
from hub.lifecycle.offers import offers
from hub.lifecycle.offers.offers import CLUSTER_ID, FINALIZER, OFFER_NAME, ForeignCluster, Offer, Stage, VirtualNode
from hub.lifecycle.offers.worker_limits import offered_by


class Offers(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fleet_limits = context.use(FleetLimits)
        self.queue = context.work_queue("offer", self._reconcile, 2)
        context.topics.config_changed.subscribe(self._config_changed)
        context.topics.worker_limits_changed.subscribe(self._worker_changed)

    async def load(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        for informer in (self._config_cache.offers, self._config_cache.virtual_nodes):
            for each in informer:
                self.queue.add((informer.resource, each.meta.key))

    def _config_changed(self, change: ConfigChanged) -> None:
        resource, meta = change
        if resource is FOREIGN_CLUSTERS:
            self.refresh()
        elif resource is RESOURCE_OFFERS:
            self.queue.add((resource, meta.key))
            for node in self._config_cache.virtual_nodes.lookup(meta.key):
                self.queue.add((VIRTUAL_NODES, node.meta.key))
        elif resource is VIRTUAL_NODES:
            self.queue.add((resource, meta.key))
            self.queue.add((RESOURCE_OFFERS, Key(meta.namespace, meta.labels.get(OFFER_NAME, ""))))
            # The worker's use is divided among its VirtualNodes, so one that comes or goes changes the others' parts.
            for sibling in self._config_cache.virtual_nodes.lookup(meta.labels.get(CLUSTER_ID, "")):
                self.queue.add((resource, sibling.meta.key))

    def _worker_changed(self, worker: str) -> None:
        if cluster := self._config_cache.foreign_clusters.named(worker):
            for informer in (self._config_cache.offers, self._config_cache.virtual_nodes):
                for each in informer.lookup(cluster.id):
                    self.queue.add((informer.resource, each.meta.key))

    async def _reconcile(self, item: tuple[Resource, Key]) -> None:
        resource, key = item
        if resource is RESOURCE_OFFERS and (offer := self._config_cache.offers.get(key)) and offer.is_replicated:
            await self._reconcile_offer(offer)
        elif resource is VIRTUAL_NODES and (node := self._config_cache.virtual_nodes.get(key)):
            await self._reconcile_node(node)

    async def _reconcile_offer(self, offer: Offer) -> None:
        cluster, informer, now = self._lender(offer.cluster_id), self._config_cache.offers, clock.now()
        if cluster is None:
            return  # `hub offer list` says so, and the ForeignCluster's arrival brings it back.
        if offer.meta.controller is None and not offer.meta.deleting:
            owners = {"ownerReferences": [*offer.other_owners, owned_by(FOREIGN_CLUSTERS, cluster.meta)]}
            informer.wrote(await self._manager.patch(RESOURCE_OFFERS, offer.meta, {"metadata": owners}))
            return
        status = {"phase": offer.status.get("phase", "Pending"), "virtualKubeletStatus": "None"}
        if status["phase"] == "Pending":
            status["phase"] = "Accepted" if self._config_cache.config.offers.auto_accept else "ManualActionRequired"
        node = self._node_of(offer)
        match offers.stage(offer, node, now):
            case Stage.NONE:
                await self._keep_node(offer, node, cluster)
                status["virtualKubeletStatus"] = "Created"
            case Stage.DRAINING_NODE if node:
                if not node.meta.deleting:
                    await self._manager.delete(VIRTUAL_NODES, node.meta)
                status["virtualKubeletStatus"] = "Deleting"
        if status != offer.status:
            informer.wrote(await self._manager.patch(RESOURCE_OFFERS, offer.meta, {"status": status}, "status"))

    def _node_of(self, offer: Offer) -> VirtualNode | None:
        found = [n for n in self._config_cache.virtual_nodes.lookup(offer.meta.key) if n.cluster_id == offer.cluster_id]
        if len(found) > 1:
            raise ClusterError(f"offer {offer.meta.key} has several VirtualNodes; delete all but one")
        return found[0] if found else None

    async def _keep_node(self, offer: Offer, node: VirtualNode | None, cluster: ForeignCluster) -> None:
        informer, name = self._config_cache.virtual_nodes, offers.node_name(offer, cluster)
        if node is None and informer.get(Key(offer.meta.namespace, name)):
            name = f"{name}-{offer.meta.name}"  # Another offer of the cluster has the first.
        wanted = offers.virtual_node(name, offer, cluster, self._secret_of(cluster.meta.name))
        if node is None:
            informer.wrote(await self._manager.create(VIRTUAL_NODES, wanted))
            return
        timeout = annotations.DRAIN_TIMEOUT.key
        changes: Json = {"spec": replacing(node.spec, wanted["spec"])} if node.spec != wanted["spec"] else {}
        if node.meta.annotations.get(timeout) != offer.meta.annotations.get(timeout):
            changes["metadata"] = {"annotations": {timeout: offer.meta.annotations.get(timeout)}}
        if changes and not node.meta.deleting:
            informer.wrote(await self._manager.patch(VIRTUAL_NODES, node.meta, changes))

    async def _reconcile_node(self, node: VirtualNode) -> None:
        if FINALIZER not in node.meta.finalizers:
            return
        informer, now = self._config_cache.virtual_nodes, clock.now()
        cluster = self._lender(node.cluster_id)
        offer = self._config_cache.offers.get(node.offer)
        is_live = bool(cluster and offer and offer.is_live(now) and offer.cluster_id == cluster.id)
        worker, owner = cluster.meta.name if cluster else "", node.meta.controller
        if not node.meta.deleting and not (is_live and offer and owner and owner.uid == offer.meta.uid):
            await self._manager.delete(VIRTUAL_NODES, node.meta)
        elif node.meta.deleting and (is_live or not self._fleet_limits.is_beyond_offers(worker)):
            informer.wrote(await self._manager.patch(VIRTUAL_NODES, node.meta, without_finalizer(node.meta, FINALIZER)))
        elif (status := self._status(node, worker, now)) != node.status:
            changes = {"status": replacing(node.status, status)}
            informer.wrote(await self._manager.patch(VIRTUAL_NODES, node.meta, changes, "status"))

    def _status(self, node: VirtualNode, worker: str, now: datetime) -> Json:
        deadline = self._fleet_limits.deadline(worker) if self._fleet_limits.is_beyond_offers(worker) else None
        message = f"More is in use than is offered; the rest is requeued at {timestamp(deadline)}" if deadline else ""
        states = {"VirtualKubelet": "Running", "Node": "Draining" if node.meta.deleting else "Running"}
        since = {(c["type"], c["status"]): c.get("lastTransitionTime") for c in node.status.get("conditions") or ()}
        conditions = [
            {"type": type_, "status": state, "lastTransitionTime": since.get((type_, state)) or timestamp(now)}
            | ({"message": message} if message and type_ == "Node" else {})
            for type_, state in states.items()
        ]
        used = {resource: quantity.text(resource, amount) for resource, amount in self._used_of(node, worker).items()}
        return {
            "conditions": conditions,
            "used": used,
            "jobs": len(self._workload_cache.scheduler_cache.worker_usage.requests[worker]),
        }

    def _used_of(self, node: VirtualNode, worker: str) -> Counter[str]:
        """Work is not tied to an offer. A worker's VirtualNodes fill up in turn, and the last has what is left."""
        left = +self._workload_cache.scheduler_cache.worker_usage.usage[worker]
        *earlier, _ = sorted(
            self._config_cache.virtual_nodes.lookup(node.cluster_id), key=lambda n: (n.meta.deleting, n.meta.key)
        )
        for each in earlier:
            part = left & Counter(offered_by(each))
            if each.meta.key == node.meta.key:
                return part
            left -= part
        return left

    def _lender(self, cluster_id: str) -> ForeignCluster | None:
        return offers.oldest(self._config_cache.foreign_clusters.lookup(cluster_id))

    def _secret_of(self, worker: str) -> str | None:
        declared = self._config_cache.workers.named(worker)
        return secret_of(declared) if declared else None
