"""ForeignCluster, ResourceOffer and VirtualNode, with the fields of Liqo v0.10."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Taint
from hub.api.model import Count, Int64, Model, Opaque, Quantity, Time

Switch = Literal["Auto", "No", "Yes"]
Phase = Literal["Pending", "ManualActionRequired", "Accepted", "Refused"]


class ClusterIdentity(Model):
    """Which cluster it is."""

    cluster_id: Annotated[str, Field(alias="clusterID")]
    """What its offers give as their clusterId."""
    cluster_name: str
    """Part of the default name of its VirtualNode."""


class OfferedQuota(Model):
    """How much is offered."""

    hard: dict[str, Quantity] | None = None
    """The most that the hub's pods may request together."""
    scopes: list[str] | None = None
    """Not used."""
    scope_selector: Opaque | None = None
    """Not used."""


class Shared(Model):
    resource_quota: OfferedQuota | None = None
    labels: dict[str, str] | None = None
    """A job can select the worker by these."""
    images: list[Opaque] | None = None
    """The images that the cluster has. Not used."""
    storage_classes: list[Opaque] | None = None
    """Not used."""
    ingress_classes: list[Opaque] | None = None
    """Not used."""
    load_balancer_classes: list[Opaque] | None = None
    """Not used."""


class ResourceOfferSpec(Shared):
    """What a cluster's owner lends."""

    cluster_id: str
    """The id of the ForeignCluster that makes the offer."""
    node_name: str | None = None
    """The name of its VirtualNode."""
    node_name_prefix: str | None = None
    """Without nodeName, this and the cluster's name make the name of its VirtualNode."""
    prices: dict[str, Quantity] | None = None
    """For one unit of each resource, or one GiB of memory or storage."""
    withdrawal_timestamp: Time | None = None
    """Setting it withdraws the offer."""


class ResourceOfferStatus(Model):
    """What has become of the offer."""

    phase: Phase = "Pending"
    """Set it to Accepted or Refused to decide."""
    virtual_kubelet_status: Literal["None", "Created", "Deleting"] = "None"
    """The state of its VirtualNode."""


class ResourceOffer(Model):
    """Capacity that the hub may use on a worker, once it is accepted."""

    spec: ResourceOfferSpec | None = None
    status: ResourceOfferStatus | None = None


class SecretName(Model):
    """The Secret with the worker's kubeconfig."""

    name: str | None = None
    """In the hub's namespace."""


class VirtualNodeSpec(Shared):
    """Follows the offer."""

    cluster_identity: ClusterIdentity | None = None
    kubeconfig_secret_ref: SecretName | None = None
    create_node: bool = True
    """Not used: the hub makes no Node."""
    template: Opaque | None = None
    """Not used: the hub runs no virtual kubelet."""
    offloading_patch: Opaque | None = None
    """Not used."""
    annotations: dict[str, str] | None = None
    """Not used."""
    taints: list[Taint] | None = None
    """Not used."""


class Progress(Model):
    last_transition_time: Time | None = None
    """When the status last changed."""
    message: str | None = None
    """The cause, for people."""


class VirtualNodeCondition(Progress):
    """One part of its state."""

    type: Literal["VirtualKubelet", "Node"]
    """What it is about."""
    status: Literal["None", "Creating", "Running", "Draining", "Deleting"] = "None"
    """Running while work may be placed on it."""


class VirtualNodeStatus(Model):
    """Its state and its use."""

    conditions: list[VirtualNodeCondition] | None = None
    """Node says whether it takes work."""
    used: dict[str, Quantity] | None = None
    """What the hub's work requests of it."""
    jobs: Count | None = None
    """How many jobs the hub has on its worker."""


class VirtualNode(Model):
    """The capacity of an accepted offer, and how much of it is in use."""

    spec: VirtualNodeSpec | None = None
    status: VirtualNodeStatus | None = None


class ForeignClusterSpec(Model):
    """Who the lender is."""

    cluster_identity: ClusterIdentity | None = None
    peering_type: Literal["OutOfBand", "InBand"] = "OutOfBand"
    """Not used."""
    outgoing_peering_enabled: Switch = "Auto"
    """Not used."""
    incoming_peering_enabled: Switch = "Auto"
    """Not used."""
    foreign_auth_url: str | None = None
    """Not used."""
    foreign_proxy_url: str | None = None
    """Not used."""
    insecure_skip_tls_verify: Annotated[bool, Field(alias="insecureSkipTLSVerify")] = True
    """Not used: the hub always checks a worker's certificate."""
    ttl: Int64 | None = None
    """Not used."""


class TenantNamespaces(Model):
    """Where the two sides keep their objects."""

    local: str | None = None
    """Here. An offer that the hub keeps up to date goes there."""
    remote: str | None = None
    """On the other cluster."""


class PeeringCondition(Progress):
    """One part of a peering's state."""

    type: Literal[
        "OutgoingPeering",
        "IncomingPeering",
        "NetworkStatus",
        "APIServerStatus",
        "AuthenticationStatus",
        "ProcessForeignClusterStatus",
    ]
    """What it is about."""
    status: Literal[
        "None", "Pending", "Established", "Disconnecting", "Denied", "EmptyDenied", "Error", "Success", "External"
    ] = "None"
    """How far it is."""
    reason: str | None = None
    """The cause, as one word for programs."""


class ForeignClusterStatus(Model):
    """The hub writes none of it."""

    tenant_namespace: TenantNamespaces | None = None
    api_server_url: str | None = None
    """Not used."""
    peering_conditions: list[PeeringCondition] | None = None
    """Not used."""


class ForeignCluster(Model):
    """Limits the worker of the same name to what its accepted offers give."""

    spec: ForeignClusterSpec | None = None
    status: ForeignClusterStatus | None = None
