"""Workload. Its bounds, and which rules are left to the webhook, are those that v1beta1 clients have known."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.model import ATOMIC, Int32, Model, Name, keyed_by, object_rules, rule
from hub.api.v1beta2.admission import MAX_POD_SETS, CommonPodSetAssignment, Levels, Positive
from hub.api.v1beta2.workload import (
    ASSIGNMENTS_RULE,
    EXECUTION_TIME_RULE,
    CommonPodSet,
    CommonTopologyRequest,
    CommonWorkloadSpec,
    CommonWorkloadStatus,
    stays,
)


class TopologyRequest(CommonTopologyRequest):
    """How close together the pods should run."""


class PodSet(CommonPodSet):
    """Pods that are alike."""

    count: Positive = 1
    """How many run at once."""
    topology_request: TopologyRequest | None = None


class WorkloadSpec(CommonWorkloadSpec):
    """What the workload needs."""

    pod_sets: Annotated[list[PodSet], Field(min_length=1, max_length=8), keyed_by("name")]
    """The pods, grouped by template."""
    priority_class_name: Annotated[str, Field(max_length=253)] | None = None
    """The class that the priority came from. It is kept only together with priorityClassSource."""
    priority_class_source: (
        Literal["kueue.x-k8s.io/workloadpriorityclass", "scheduling.k8s.io/priorityclass", ""] | None
    ) = None
    """The kind of that class."""


class TopologyDomain(Model):
    """One domain, and the pods that go to it."""

    values: Annotated[list[str], Field(min_length=1, max_length=16)]
    """Its label value at each level."""
    count: Positive
    """The number of pods."""


class TopologyAssignment(Model):
    """The topology domains that a pod set's pods go to."""

    levels: Levels
    """Node labels, from the widest level to the narrowest."""
    domains: list[TopologyDomain]
    """The domains."""


class PodSetAssignment(CommonPodSetAssignment):
    """What one pod set was given."""

    topology_assignment: TopologyAssignment | None = None


class Admission(Model):
    """The quota that the workload holds."""

    cluster_queue: Name
    """The ClusterQueue that gave it."""
    pod_set_assignments: Annotated[list[PodSetAssignment], Field(max_length=MAX_POD_SETS), keyed_by("name")]
    """One entry per pod set."""


class WorkloadStatus(CommonWorkloadStatus):
    """What the hub decided about the workload."""

    admission: Annotated[Admission, ATOMIC] | None = None
    accumulated_past_exexcution_time_seconds: Int32 | None = None
    """The time that earlier admissions lasted. The misspelling is part of this version."""


def _same(field: str) -> str:
    """CEL: unchanged, where empty and absent are the same."""
    new, old = (f"(has({root}.spec.{field}) ? {root}.spec.{field} : '')" for root in ("self", "oldSelf"))
    return f"{new} == {old}"


class Workload(Model):
    """One job's claim on quota. The hub makes one for each queued job."""

    model_config = object_rules(
        ASSIGNMENTS_RULE,
        EXECUTION_TIME_RULE,
        rule(
            f"!{stays('QuotaReserved')} || {_same('priorityClassSource')}",
            "is immutable while quota is reserved",
            ".spec.priorityClassSource",
        ),
        rule(
            f"!{stays('QuotaReserved')} || {_same('priorityClassName')}"
            " || self.spec.?priorityClassSource.orValue('') != 'scheduling.k8s.io/priorityclass'",
            "is immutable while quota is reserved",
            ".spec.priorityClassName",
        ),
    )

    spec: WorkloadSpec
    status: WorkloadStatus | None = None
