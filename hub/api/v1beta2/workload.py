"""Workload."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Conditions
from hub.api.model import (
    ATOMIC,
    Count,
    Int32,
    Json,
    Label,
    Model,
    Name,
    Opaque,
    Quantity,
    Time,
    keyed_by,
    object_rules,
    rule,
    unchanged,
)
from hub.api.v1beta2.admission import MAX_POD_SETS, Admission, CheckState, LabelValue, Positive

LabelKey = Annotated[str, Field(max_length=317)]
GateName = Annotated[str, Field(min_length=1, max_length=63)]
WorkerName = Annotated[str, Field(max_length=256)]


def has_condition(root: str, type_: str) -> str:
    return (
        f"has({root}.status) && has({root}.status.conditions)"
        f" && {root}.status.conditions.exists(c, c.type == '{type_}' && c.status == 'True')"
    )


def stays(type_: str) -> str:
    """CEL: the condition is True both before and after the update."""
    return f"({has_condition('oldSelf', type_)} && {has_condition('self', type_)})"


ASSIGNMENTS_RULE = rule(
    f"!({has_condition('self', 'QuotaReserved')}) || !has(self.status.admission)"
    " || (has(self.status.admission.podSetAssignments) ? size(self.status.admission.podSetAssignments) : 0)"
    " == (has(self.spec.podSets) ? size(self.spec.podSets) : 0)",
    "a workload with reserved quota needs one assignment for each pod set",
    ".status.admission.podSetAssignments",
)
EXECUTION_TIME_RULE = rule(
    f"!{stays('Admitted')} || {unchanged('spec.maximumExecutionTimeSeconds')}",
    "is immutable while the workload is admitted",
    ".spec.maximumExecutionTimeSeconds",
)


def fixed_while_reserved(field: str, unless: str = "false") -> Json:
    return rule(
        f"!{stays('QuotaReserved')} || {unchanged(f'spec.{field}')} || {unless}",
        "is immutable while quota is reserved",
        f".spec.{field}",
    )


class SliceConstraint(Model):
    """Keeps each group of pods inside one domain."""

    topology: Annotated[str, Field(min_length=1, max_length=63)]
    """The node label of the level."""
    size: Positive
    """Pods per group."""


class CommonTopologyRequest(Model):
    required: LabelValue | None = None
    """The level at which all pods must share a domain."""
    preferred: LabelValue | None = None
    """The level at which all pods should share a domain."""
    unconstrained: bool | None = None
    """The pods may go anywhere."""
    pod_index_label: LabelKey | None = None
    """The pod label that holds a pod's rank."""
    sub_group_index_label: LabelKey | None = None
    """The pod label that holds the index of a pod's subgroup."""
    sub_group_count: Int32 | None = None
    """The number of subgroups."""
    pod_set_group_name: Annotated[str, Field(max_length=256)] | None = None
    """Pod sets with the same group name are placed together."""
    pod_set_slice_required_topology: LabelValue | None = None
    """The level at which each slice of pods must share a domain."""
    pod_set_slice_size: Int32 | None = None
    """Pods per slice."""


class TopologyRequest(CommonTopologyRequest):
    """How close together the pods should run."""

    podset_slice_required_topology_constraints: Annotated[list[SliceConstraint], Field(max_length=3)] | None = None
    """Nested slices, from the largest to the smallest."""


class CommonPodSet(Model):
    model_config = object_rules(
        rule("!has(self.minCount) || self.minCount <= self.count", "must not exceed count", ".minCount")
    )

    name: Label = "main"
    """Unique within the workload."""
    template: Annotated[Opaque, ATOMIC]
    """The pod template."""
    min_count: Positive | None = None
    """The fewest pods that the workload can run with."""


class PodSet(CommonPodSet):
    """Pods that are alike."""

    count: Count = 1
    """How many run at once."""
    topology_request: TopologyRequest | None = None


class PriorityClassRef(Model):
    """The class that the priority came from."""

    model_config = object_rules(
        rule(
            "(self.group == 'kueue.x-k8s.io') == (self.kind == 'WorkloadPriorityClass')",
            "kueue.x-k8s.io has WorkloadPriorityClass, and scheduling.k8s.io has PriorityClass",
            ".kind",
        )
    )

    group: Literal["kueue.x-k8s.io", "scheduling.k8s.io"]
    """The class's API group."""
    kind: Literal["WorkloadPriorityClass", "PriorityClass"]
    """The class's kind."""
    name: Name
    """The class's name."""


class PreemptionGate(Model):
    """While closed, stops the workload from preempting others."""

    name: GateName
    """The gate."""


class CommonWorkloadSpec(Model):
    queue_name: Name | None = None
    """The LocalQueue."""
    priority: Int32 | None = None
    """Higher goes first. It can be changed at any time."""
    active: bool = True
    """False stops the workload and takes it out of the queue; true queues it again."""
    maximum_execution_time_seconds: Positive | None = None
    """How long the workload may stay admitted, over all its attempts."""


class WorkloadSpec(CommonWorkloadSpec):
    """What the workload needs."""

    model_config = object_rules(
        rule("!has(self.priorityClassRef) || has(self.priority)", "is needed with a class", ".priority")
    )

    pod_sets: Annotated[list[PodSet], Field(min_length=1, max_length=MAX_POD_SETS), keyed_by("name")] | None = None
    """The pods, grouped by template."""
    priority_class_ref: PriorityClassRef | None = None
    preemption_gates: Annotated[list[PreemptionGate], Field(max_length=8), keyed_by("name")] | None = None
    """Gates that must be open before the workload may preempt."""


class RequeueState(Model):
    """The wait before an evicted workload queues again."""

    count: Count | None = None
    """How often it has been requeued."""
    requeue_at: Time | None = None
    """When the wait ends."""


class ReclaimablePods(Model):
    """Pods whose quota is no longer needed."""

    name: Label
    """The pod set."""
    count: Count
    """How many."""


class PodSetRequest(Model):
    """What one pod set would be charged."""

    name: Label
    """The pod set."""
    resources: dict[str, Quantity] | None = None
    """The total over its pods."""


class EvictionCount(Model):
    """How often the workload was evicted for one cause."""

    reason: Annotated[str, Field(max_length=316)]
    """The reason of the Evicted condition."""
    underlying_cause: Annotated[str, Field(max_length=316)]
    """A finer cause, or empty."""
    count: Count
    """How often."""


class SchedulingStats(Model):
    """Totals over the workload's life."""

    evictions: Annotated[list[EvictionCount], Field(max_length=256), keyed_by("reason", "underlyingCause")] | None = (
        None
    )
    """One entry per cause."""


class UnhealthyNode(Model):
    """A failed node that had some of the pods."""

    name: LabelValue
    """The node."""


class PreemptionGateState(PreemptionGate):
    """The position of one gate."""

    position: Literal["Closed", "Open"]
    """Open allows preemption."""
    last_transition_time: Time
    """When the position last changed."""


class CommonWorkloadStatus(Model):
    model_config = object_rules(
        rule(
            "!has(oldSelf.clusterName) || !has(self.clusterName) || self.clusterName == oldSelf.clusterName",
            "can be cleared but not changed",
            ".clusterName",
        ),
        rule(
            "!has(self.clusterName) || !has(self.nominatedClusterNames) || size(self.nominatedClusterNames) == 0",
            "cannot be set together with clusterName",
            ".nominatedClusterNames",
        ),
    )

    conditions: Conditions | None = None
    """QuotaReserved says why the workload waits. Also Admitted, Evicted, Requeued and Finished."""
    admission_checks: Annotated[list[CheckState], Field(max_length=8), keyed_by("name")] | None = None
    """One entry for each check of the ClusterQueue."""
    cluster_name: WorkerName | None = None
    """The worker that has the workload."""
    nominated_cluster_names: Annotated[list[WorkerName], Field(max_length=20)] | None = None
    """Workers that the workload is offered to."""
    requeue_state: RequeueState | None = None
    reclaimable_pods: Annotated[list[ReclaimablePods], Field(max_length=MAX_POD_SETS), keyed_by("name")] | None = None
    """Finished pods that will not be replaced."""
    resource_requests: Annotated[list[PodSetRequest], Field(max_length=MAX_POD_SETS), keyed_by("name")] | None = None
    """What a waiting workload would be charged."""
    scheduling_stats: SchedulingStats | None = None
    unhealthy_nodes: Annotated[list[UnhealthyNode], Field(max_length=8), keyed_by("name")] | None = None
    """Nodes that must be replaced."""


class WorkloadStatus(CommonWorkloadStatus):
    """What the hub decided about the workload."""

    admission: Annotated[Admission, ATOMIC] | None = None
    accumulated_past_execution_time_seconds: Int32 | None = None
    """The time that earlier admissions lasted."""
    preemption_gates: Annotated[list[PreemptionGateState], Field(max_length=8), keyed_by("name")] | None = None
    """The position of each gate."""


_BOTH_WORKLOAD_CLASSES = " && ".join(
    f"has({root}.spec.priorityClassRef) && {root}.spec.priorityClassRef.kind == 'WorkloadPriorityClass'"
    for root in ("self", "oldSelf")
)


class Workload(Model):
    """One job's claim on quota. The hub makes one for each queued job."""

    model_config = object_rules(
        ASSIGNMENTS_RULE,
        EXECUTION_TIME_RULE,
        fixed_while_reserved("queueName"),
        fixed_while_reserved("priorityClassRef", unless=_BOTH_WORKLOAD_CLASSES),
    )

    spec: WorkloadSpec
    status: WorkloadStatus | None = None
