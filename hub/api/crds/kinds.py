"""Every kind that the hub serves, with what kubectl shows of it, and the CRD that follows."""

from dataclasses import dataclass

from hub.api import resources
from hub.api.crds.conversion import CONVERTERS, STORED
from hub.api.crds.schema import structural_schema
from hub.api.extensions import offers, reservations
from hub.api.meta import new_object
from hub.api.model import Json, Model
from hub.api.resources import Resource
from hub.api.v1beta1 import checks as beta_checks
from hub.api.v1beta1 import multikueue as beta_multikueue
from hub.api.v1beta1 import queues as beta_queues
from hub.api.v1beta1 import workload as beta_workload
from hub.api.v1beta2 import checks, flavors, multikueue, priority, queues, workload


@dataclass(frozen=True)
class Column:
    name: str
    path: str
    type: str = "string"
    wide: bool = False
    older_path: str | None = None


@dataclass(frozen=True)
class ServedKind:
    resource: Resource
    model: type[Model]
    short_names: tuple[str, ...]
    columns: tuple[Column, ...] = ()
    beta: type[Model] | None = None
    """The model of v1beta1, if it is another."""
    alpha: type[Model] | None = None
    """The model of v1alpha1, if that is served."""
    selectable: tuple[str, ...] = ()

    @property
    def versions(self) -> dict[str, type[Model]]:
        if self.resource.version != STORED:
            return {self.resource.version: self.model}
        alpha = {"v1alpha1": self.alpha} if self.alpha else {}
        return {STORED: self.model, "v1beta1": self.beta or self.model, **alpha}

    @property
    def is_converted(self) -> bool:
        """By the webhook. A Cohort has no need, but an apply cannot take the webhook out of Kueue's CRD."""
        return self.resource.kind in CONVERTERS or self.resource is resources.COHORTS

    @property
    def crd_name(self) -> str:
        return f"{self.resource.plural}.{self.resource.group}"


def _condition(type_: str, field: str = "status") -> str:
    return f".status.conditions[?(@.type=='{type_}')].{field}"


_AGE = Column("Age", ".metadata.creationTimestamp", "date")
_PENDING = Column("Pending Workloads", ".status.pendingWorkloads", "integer")

KINDS = (
    ServedKind(
        resources.WORKLOADS,
        workload.Workload,
        ("kwl", "kueueworkload", "kueueworkloads", "wl"),
        (
            Column("Queue", ".spec.queueName"),
            Column("Reserved in", ".status.admission.clusterQueue"),
            Column("Admitted", _condition("Admitted")),
            Column("Finished", _condition("Finished")),
            _AGE,
            Column("Worker", ".status.clusterName"),
            Column("Message", _condition("QuotaReserved", "message"), wide=True),
        ),
        beta_workload.Workload,
        selectable=(".status.admission.clusterQueue",),
    ),
    ServedKind(
        resources.LOCAL_QUEUES,
        queues.LocalQueue,
        ("queue", "queues", "lq"),
        (
            Column("ClusterQueue", ".spec.clusterQueue"),
            _PENDING,
            Column("Admitted Workloads", ".status.admittedWorkloads", "integer"),
        ),
        beta_queues.LocalQueue,
    ),
    ServedKind(
        resources.CLUSTER_QUEUES,
        queues.ClusterQueue,
        ("cq",),
        (
            Column("Cohort", ".spec.cohortName", older_path=".spec.cohort"),
            Column("Strategy", ".spec.queueingStrategy", wide=True),
            _PENDING,
            Column("Admitted Workloads", ".status.admittedWorkloads", "integer", wide=True),
        ),
        beta_queues.ClusterQueue,
    ),
    ServedKind(resources.RESOURCE_FLAVORS, flavors.ResourceFlavor, ("flavor", "flavors", "rf")),
    ServedKind(
        resources.WORKLOAD_PRIORITY_CLASSES,
        priority.WorkloadPriorityClass,
        ("wpc",),
        (Column("Value", ".value", "integer"),),
    ),
    ServedKind(resources.ADMISSION_CHECKS, checks.AdmissionCheck, ("ac",), beta=beta_checks.AdmissionCheck),
    ServedKind(resources.PROVISIONING_REQUEST_CONFIGS, checks.ProvisioningRequestConfig, ("prc",)),
    ServedKind(
        resources.MULTIKUEUE_CLUSTERS,
        multikueue.MultiKueueCluster,
        ("mkc",),
        (
            Column("Connected", _condition("Active")),
            _AGE,
            Column("Reason", _condition("Active", "reason")),
            Column("Failed Attempts", ".status.failedAttempts", "integer"),
            Column("Message", _condition("Active", "message"), wide=True),
        ),
        beta_multikueue.MultiKueueCluster,
        beta_multikueue.AlphaCluster,
    ),
    ServedKind(
        resources.MULTIKUEUE_CONFIGS,
        multikueue.MultiKueueConfig,
        ("mkconf",),
        beta=beta_multikueue.MultiKueueConfig,
        alpha=beta_multikueue.MultiKueueConfig,
    ),
    ServedKind(resources.COHORTS, queues.Cohort, ("co",), beta=beta_queues.Cohort),
    ServedKind(resources.TOPOLOGIES, flavors.Topology, ("topo",)),
)

OFFER_KINDS = (
    ServedKind(
        resources.FOREIGN_CLUSTERS,
        offers.ForeignCluster,
        (),
        (Column("Cluster ID", ".spec.clusterIdentity.clusterID"), _AGE),
    ),
    ServedKind(
        resources.RESOURCE_OFFERS,
        offers.ResourceOffer,
        ("offer",),
        (
            Column("Status", ".status.phase"),
            Column("Virtual Node", ".status.virtualKubeletStatus"),
            Column("Offered", ".spec.resourceQuota.hard"),
            _AGE,
        ),
    ),
    ServedKind(
        resources.VIRTUAL_NODES,
        offers.VirtualNode,
        (),
        (
            Column("Node", _condition("Node")),
            Column("Jobs", ".status.jobs", "integer"),
            Column("Offered", ".spec.resourceQuota.hard"),
            Column("Used", ".status.used"),
            _AGE,
        ),
    ),
)
OWN_KINDS = (
    ServedKind(
        resources.RESERVATIONS,
        reservations.Reservation,
        (),
        (
            Column("ClusterQueue", ".spec.clusterQueue"),
            Column("Flavor", ".spec.flavor"),
            Column("Resources", ".spec.resources"),
            Column("Start", ".spec.start"),
            Column("Duration", ".spec.duration"),
            Column("Phase", ".status.phase"),
            _AGE,
            Column("Message", _condition(reservations.CONDITION, "message"), wide=True),
        ),
    ),
)
ALL_KINDS = (*KINDS, *OFFER_KINDS, *OWN_KINDS)


def crd(kind: ServedKind, webhook: Json) -> Json:
    """`webhook` is the client configuration that reaches the hub's conversion."""
    resource = kind.resource
    converter = {"strategy": "Webhook", "webhook": {"clientConfig": webhook, "conversionReviewVersions": ["v1"]}}
    return new_object(
        resources.CRDS,
        kind.crd_name,
        spec={
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {
                "kind": resource.kind,
                "listKind": f"{resource.kind}List",
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "shortNames": list(kind.short_names),
            },
            "versions": [_version(kind, name, model) for name, model in kind.versions.items()],
            "conversion": converter if kind.is_converted else {"strategy": "None"},
        },
    )


def _version(kind: ServedKind, name: str, model: type[Model]) -> Json:
    stored = name == kind.resource.version
    version: Json = {
        "name": name,
        "served": True,
        "storage": stored,
        "schema": {"openAPIV3Schema": structural_schema(model)},
    }
    if kind.columns:
        version["additionalPrinterColumns"] = [
            {
                "name": column.name,
                "jsonPath": column.path if stored else column.older_path or column.path,
                "type": column.type,
                "priority": int(column.wide),
            }
            for column in kind.columns
        ]
    if "status" in model.model_fields:
        version["subresources"] = {"status": {}}
    if stored and kind.selectable:
        version["selectableFields"] = [{"jsonPath": path} for path in kind.selectable]
    return version
