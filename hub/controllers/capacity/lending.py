"""Keeps an offer up to date for each ForeignCluster that lends a share of its worker's free capacity."""

from fractions import Fraction

from hub import clock
from hub.api import keys, quantity
from hub.api.extensions import annotations
from hub.api.meta import new_object, owned_by, timestamp
from hub.api.resources import FOREIGN_CLUSTERS, RESOURCE_OFFERS, Key
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.workers.connections import Connections
from hub.errors import ClusterError
from hub.kube.patches import replacing
from hub.lifecycle.offers import lending
from hub.lifecycle.offers.offers import ORIGIN_ID, REPLICATED, ForeignCluster, Offer
from hub.lifecycle.offers.worker_limits import offered_by

_REFRESH_SECONDS = 3
_REWRITE_SECONDS = 300


class Lending(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._fleet_limits = context.use(FleetLimits)
        self._exact_at: dict[str, float] = {}
        self.queue = context.work_queue("offer update", self._update, 4)
        context.periodic.every(_REFRESH_SECONDS, self.refresh)
        context.topics.config_changed.subscribe(self._config_changed)

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource is FOREIGN_CLUSTERS:
            self.queue.add(change.meta.name)

    def refresh(self) -> None:
        for cluster in self._config_cache.foreign_clusters:
            self.queue.add(cluster.meta.name)

    async def _update(self, name: str) -> None:
        if (cluster := self._config_cache.foreign_clusters.named(name)) is None:
            return
        share = annotations.OFFER_SHARE.of(cluster.meta.annotations)
        offer = next(
            (each for each in self._config_cache.offers.lookup(cluster.id) if keys.LENT in each.meta.labels), None
        )
        if offer and share is None:
            await self._withdraw(offer)
        elif offer and "withdrawalTimestamp" in offer.spec:
            return  # It stays withdrawn until someone deletes it.
        elif share and (session := self._connections.session(name)):
            amounts, raised = lending.share_of(await session.nodes.lendable(self._fleet_limits.of(name).shapes), share)
            await self._publish(cluster, offer, amounts, raised)

    async def _withdraw(self, offer: Offer) -> None:
        if offer.status.get("virtualKubeletStatus", "None") == "None":
            await self._manager.delete(RESOURCE_OFFERS, offer.meta)
        elif "withdrawalTimestamp" not in offer.spec:
            changes = {"spec": {"withdrawalTimestamp": timestamp(clock.now())}}
            self._config_cache.offers.wrote(await self._manager.patch(RESOURCE_OFFERS, offer.meta, changes))

    async def _publish(
        self, cluster: ForeignCluster, offer: Offer | None, amounts: dict[str, int], raised: list[str]
    ) -> None:
        name, hard = cluster.meta.name, {resource: quantity.text(resource, n) for resource, n in amounts.items()}
        note = f"the share is less than one {', '.join(raised)}, so one is offered" if raised else None
        if offer is None:
            namespace = (cluster.status.get("tenantNamespace") or {}).get(
                "local"
            ) or self._config_cache.config.namespace
            if self._config_cache.offers.get(Key(namespace, name)):
                raise ClusterError(f"there is already an offer {namespace}/{name} that the hub did not make")
            manifest = new_object(
                RESOURCE_OFFERS, name, namespace, spec={"clusterId": cluster.id, "resourceQuota": {"hard": hard}}
            )
            manifest["metadata"] |= {
                "labels": {ORIGIN_ID: cluster.id, REPLICATED: "true", keys.LENT: "true"},
                "annotations": {keys.ROUNDING: note} if note else {},
                "ownerReferences": [owned_by(FOREIGN_CLUSTERS, cluster.meta)],
            }
            self._config_cache.offers.wrote(await self._manager.create(RESOURCE_OFFERS, manifest))
            return
        is_due = clock.monotonic() > self._exact_at.setdefault(name, clock.monotonic()) + _REWRITE_SECONDS
        threshold = Fraction() if is_due else Fraction(self._config_cache.config.offers.update_threshold_percent) / 100
        if lending.has_moved(offered_by(offer), amounts, threshold) or note != offer.meta.annotations.get(
            keys.ROUNDING
        ):
            changes = {
                "metadata": {"annotations": {keys.ROUNDING: note}},
                "spec": {"resourceQuota": replacing(offer.spec.get("resourceQuota") or {}, {"hard": hard})},
            }
            self._config_cache.offers.wrote(await self._manager.patch(RESOURCE_OFFERS, offer.meta, changes))
            self._exact_at[name] = clock.monotonic()
