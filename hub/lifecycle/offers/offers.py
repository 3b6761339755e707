"""An offer's life on the consumer's side: who made it, whether it is live, and what its VirtualNode should be."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Self

from hub.api.extensions import annotations
from hub.api.meta import Meta, new_object, other_owners, owned_by
from hub.api.model import Json
from hub.api.resources import RESOURCE_OFFERS, VIRTUAL_NODES, Key
from hub.errors import InvalidObjectError

ORIGIN_ID, REPLICATED = "liqo.io/originID", "liqo.io/replicated"
CLUSTER_ID, OFFER_NAME = "discovery.liqo.io/cluster-id", "resourceoffer.liqo.io/name"
FINALIZER = "virtualnode-controller.liqo.io/finalizer"
_SHARED = ("resourceQuota", "images", "labels", "storageClasses", "ingressClasses", "loadBalancerClasses")


@dataclass(frozen=True, slots=True)
class LiqoObject:
    meta: Meta
    spec: Json
    status: Json
    other_owners: tuple[Json, ...] = ()

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(Meta.of(manifest), manifest.get("spec") or {}, manifest.get("status") or {}, other_owners(manifest))


class ForeignCluster(LiqoObject):
    @property
    def id(self) -> str:
        return self.meta.labels.get(CLUSTER_ID) or str(self.spec.get("clusterIdentity", {}).get("clusterID", ""))


class Offer(LiqoObject):
    @property
    def cluster_id(self) -> str:
        return str(self.spec.get("clusterId", ""))

    @property
    def is_replicated(self) -> bool:
        """Any other is one that this cluster makes to someone else."""
        return ORIGIN_ID in self.meta.labels and self.meta.labels.get(REPLICATED) == "true"

    @property
    def expires_at(self) -> datetime | None:
        try:
            return annotations.EXPIRES_AT.of(self.meta.annotations)
        except InvalidObjectError:
            return self.meta.created_at

    def state(self, now: datetime) -> str:
        """Live, or why it is not."""
        if not self.is_replicated:
            return "Ignored"
        if self.meta.deleting or "withdrawalTimestamp" in self.spec:
            return "Withdrawn"
        if (expires_at := self.expires_at) and expires_at <= now:
            return "Expired"
        return "Live" if self.status.get("phase") == "Accepted" else self.status.get("phase", "Pending")

    def is_live(self, now: datetime) -> bool:
        return self.state(now) == "Live"


class VirtualNode(LiqoObject):
    @property
    def offer(self) -> Key:
        return Key(self.meta.namespace, self.meta.labels.get(OFFER_NAME, ""))

    @property
    def cluster_id(self) -> str:
        return self.meta.labels.get(CLUSTER_ID, "")

    @property
    def state(self) -> str:
        listed = self.status.get("conditions") or ()
        return str(next((entry.get("status") for entry in listed if entry["type"] == "Node"), "None"))


class Stage(Enum):
    NONE = auto()
    DRAINING_NODE = auto()
    NODE_DELETED = auto()


def stage(offer: Offer, node: VirtualNode | None, now: datetime) -> Stage:
    if offer.is_live(now):
        return Stage.NONE
    return Stage.NODE_DELETED if node is None or node.state == "Deleting" else Stage.DRAINING_NODE


def oldest(clusters: Iterable[ForeignCluster]) -> ForeignCluster | None:
    return min(clusters, key=lambda cluster: (cluster.meta.created_at, cluster.meta.name), default=None)


def node_name(offer: Offer, cluster: ForeignCluster) -> str:
    cluster_name = cluster.spec.get("clusterIdentity", {}).get("clusterName") or cluster.meta.name
    return str(offer.spec.get("nodeName") or f"{offer.spec.get('nodeNamePrefix') or 'liqo'}-{cluster_name}")


def virtual_node(name: str, offer: Offer, cluster: ForeignCluster, secret: str | None) -> Json:
    identity = {"clusterID": cluster.id, "clusterName": cluster.meta.name} | cluster.spec.get("clusterIdentity", {})
    spec = {field: offer.spec[field] for field in _SHARED if field in offer.spec} | {"clusterIdentity": identity}
    spec |= {"createNode": True} | ({"kubeconfigSecretRef": {"name": secret}} if secret else {})
    node = new_object(VIRTUAL_NODES, name, offer.meta.namespace, spec=spec)
    # It outlives a deleted offer, and must still know how long its work may take.
    timeout = annotations.DRAIN_TIMEOUT.key
    node["metadata"] |= {
        "labels": {CLUSTER_ID: offer.cluster_id, OFFER_NAME: offer.meta.name},
        "annotations": {timeout: offer.meta.annotations[timeout]} if timeout in offer.meta.annotations else {},
        "finalizers": [FINALIZER],
        "ownerReferences": [owned_by(RESOURCE_OFFERS, offer.meta)],
    }
    return node
