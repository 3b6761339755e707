"""ClusterQueue, LocalQueue and Cohort."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Taint
from hub.api.model import UNIQUE, Model, Name, Time, keyed_by, object_rules
from hub.api.v1beta2.admission import Levels
from hub.api.v1beta2.queues import (
    PREFERENCE_RULE,
    CheckName,
    CheckRule,
    CohortSpec,
    CommonClusterQueueSpec,
    CommonClusterQueueStatus,
    CommonLocalQueueStatus,
    FlavorPreference,
    LocalQueueSpec,
    UsageSharingStatus,
    borrowing_needs,
)
from hub.api.v1beta2.quota import FlavorsTotals


class FlavorFungibility(FlavorPreference):
    """When the search through a resource group's flavors stops."""

    model_config = object_rules(PREFERENCE_RULE)

    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor", "Borrow"] = "MayStopSearch"
    """What to do at a flavor that fits only by borrowing. Borrow reads back as MayStopSearch."""
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor", "Preempt"] = "TryNextFlavor"
    """What to do at a flavor that fits only by preempting. Preempt reads back as MayStopSearch."""


class AdmissionChecksStrategy(Model):
    """The checks that workloads must pass. A MultiKueue check sends them to workers."""

    admission_checks: Annotated[list[CheckRule], Field(max_length=64), keyed_by("name")] | None = None
    """The checks."""


class ClusterQueueSpec(CommonClusterQueueSpec):
    """The quota and the rules for handing it out."""

    model_config = object_rules(borrowing_needs("cohort"))

    cohort: Name | None = None
    """ClusterQueues of one cohort borrow each other's unused quota."""
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    admission_checks: Annotated[list[CheckName], Field(max_length=64), UNIQUE] | None = None
    """Checks that every workload must pass. They replace admissionChecksStrategy, and read back there."""
    admission_checks_strategy: AdmissionChecksStrategy | None = None


class PendingWorkload(Model):
    """A workload in line."""

    name: str
    """The Workload's name."""
    namespace: str
    """The Workload's namespace."""


class PendingWorkloadsStatus(Model):
    """The head of the line. It is kept only with the feature gate QueueVisibility."""

    cluster_queue_pending_workload: list[PendingWorkload] | None = None
    """In order."""
    last_change_time: Time
    """When the list last changed."""


class ClusterQueueStatus(CommonClusterQueueStatus):
    """What waits in the queue and what it has handed out."""

    fair_sharing: UsageSharingStatus | None = None
    pending_workloads_status: PendingWorkloadsStatus | None = None


class ClusterQueue(Model):
    """A pool of quota, and the line of workloads that wait for it."""

    spec: ClusterQueueSpec | None = None
    status: ClusterQueueStatus | None = None


class TopologyInfo(Model):
    """A flavor's Topology."""

    name: Name
    """The Topology."""
    levels: Levels
    """Its levels."""


class FlavorInfo(Model):
    """A flavor that the queue can use."""

    name: Name
    """The ResourceFlavor."""
    resources: Annotated[list[str], Field(max_length=64), UNIQUE] | None = None
    """The resources that it has quota for."""
    node_labels: Annotated[dict[str, str], Field(max_length=8)] | None = None
    """Labels of its nodes."""
    node_taints: Annotated[list[Taint], Field(max_length=8)] | None = None
    """Taints of its nodes."""
    topology: TopologyInfo | None = None


class LocalQueueStatus(CommonLocalQueueStatus):
    """What waits in the queue and what its workloads hold."""

    flavor_usage: FlavorsTotals | None = None
    """The quota that admitted workloads hold."""
    flavors: Annotated[list[FlavorInfo], Field(max_length=64), keyed_by("name")] | None = None
    """Never filled in, since the stored version has no such field."""


class LocalQueue(Model):
    """A namespace's way into a ClusterQueue. A job names it in the label kueue.x-k8s.io/queue-name."""

    spec: LocalQueueSpec | None = None
    status: LocalQueueStatus | None = None


class CohortStatus(Model):
    """The cohort's current share."""

    fair_sharing: UsageSharingStatus | None = None


class Cohort(Model):
    """A group of ClusterQueues and other cohorts that borrow from each other."""

    spec: CohortSpec | None = None
    status: CohortStatus | None = None
