"""Every kind that the hub serves, with what kubectl shows of it, and the CRD that follows."""

from dataclasses import dataclass

from hub.api import resources
from hub.api.meta import new_object
from hub.api.model import Json, Model
from hub.api.resources import Resource
from hub.api.schema import structural_schema
from hub.api.v1beta2 import checks, flavors, multikueue, priority, queues, workload


@dataclass(frozen=True)
class Column:
    name: str
    path: str
    type: str = "string"
    wide: bool = False


@dataclass(frozen=True)
class ServedKind:
    resource: Resource
    model: type[Model]
    short_names: tuple[str, ...]
    columns: tuple[Column, ...] = ()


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
    ),
    ServedKind(
        resources.CLUSTER_QUEUES,
        queues.ClusterQueue,
        ("cq",),
        (
            Column("Cohort", ".spec.cohortName"),
            Column("Strategy", ".spec.queueingStrategy", wide=True),
            _PENDING,
            Column("Admitted Workloads", ".status.admittedWorkloads", "integer", wide=True),
        ),
    ),
    ServedKind(resources.RESOURCE_FLAVORS, flavors.ResourceFlavor, ("flavor", "flavors", "rf")),
    ServedKind(
        resources.WORKLOAD_PRIORITY_CLASSES,
        priority.WorkloadPriorityClass,
        ("wpc",),
        (Column("Value", ".value", "integer"),),
    ),
    ServedKind(resources.ADMISSION_CHECKS, checks.AdmissionCheck, ("ac",)),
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
    ),
    ServedKind(resources.MULTIKUEUE_CONFIGS, multikueue.MultiKueueConfig, ("mkconf",)),
    ServedKind(resources.COHORTS, queues.Cohort, ("co",)),
    ServedKind(resources.TOPOLOGIES, flavors.Topology, ("topo",)),
)


def crd(kind: ServedKind) -> Json:
    resource = kind.resource
    version: Json = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": structural_schema(kind.model)},
        "additionalPrinterColumns": [
            {"name": column.name, "jsonPath": column.path, "type": column.type, "priority": int(column.wide)}
            for column in kind.columns
        ],
    }
    if "status" in kind.model.model_fields:
        version["subresources"] = {"status": {}}
    return new_object(
        resources.CRDS,
        f"{resource.plural}.{resource.group}",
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
            "versions": [version],
        },
    )
