"""ClusterQueue, LocalQueue and Cohort."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Conditions, LabelSelector
from hub.api.model import (
    ATOMIC,
    IMMUTABLE,
    UNIQUE,
    Int32,
    Json,
    Model,
    Name,
    Quantity,
    Time,
    keyed_by,
    object_rules,
    rule,
)
from hub.api.v1beta2.quota import FairSharing, FairSharingStatus, FlavorsTotals, FlavorsUsage, ResourceGroups

StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
CheckName = Annotated[str, Field(min_length=1, max_length=316)]

PREFERENCE_RULE = rule(
    "!has(self.preference) || self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor'",
    "needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor",
    ".preference",
)


def borrowing_needs(cohort_field: str) -> Json:
    return rule(
        f"has(self.{cohort_field}) || !has(self.resourceGroups)"
        " || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit))))",
        f"a borrowingLimit needs a cohort; set {cohort_field}",
        ".resourceGroups",
    )


class CheckRule(Model):
    """An AdmissionCheck, and the workloads that must pass it."""

    name: CheckName
    """The AdmissionCheck."""
    on_flavors: Annotated[list[Name], Field(max_length=64), UNIQUE] | None = None
    """Only workloads that are given one of these flavors. Empty means all."""


class AdmissionChecksStrategy(Model):
    """The checks that workloads must pass. A MultiKueue check sends them to workers."""

    admission_checks: Annotated[list[CheckRule], Field(min_length=1, max_length=64), keyed_by("name")]
    """The checks."""


class FlavorPreference(Model):
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None
    """Which flavor wins when the search does not stop."""


class FlavorFungibility(FlavorPreference):
    """When the search through a resource group's flavors stops."""

    model_config = object_rules(PREFERENCE_RULE)

    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor"] = "MayStopSearch"
    """What to do at a flavor that fits only by borrowing."""
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor"] = "TryNextFlavor"
    """What to do at a flavor that fits only by preempting."""


class BorrowWithinCohort(Model):
    """Whether a workload that will borrow may preempt in other ClusterQueues."""

    policy: Literal["Never", "LowerPriority"] = "Never"
    """Which workloads it may preempt."""
    max_priority_threshold: Int32 | None = None
    """The highest priority that it may preempt."""


class Preemption(Model):
    """Which running workloads make way for a waiting one."""

    model_config = object_rules(
        rule(
            "self.reclaimWithinCohort != 'Never' || self.borrowWithinCohort.policy == 'Never'",
            "needs a reclaimWithinCohort other than Never",
            ".borrowWithinCohort",
        )
    )

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    """Victims in this ClusterQueue."""
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    """Victims in ClusterQueues that borrow this one's quota."""
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class AdmissionScope(Model):
    """How the LocalQueues of a ClusterQueue take turns."""

    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]
    """UsageBasedAdmissionFairSharing puts the LocalQueue with the least recent use first."""


class MigrationConstraints(Model):
    """Limits on moving between flavors."""

    last_acceptable_flavor_name: Name | None = None
    """The least preferred flavor to move to."""


class Migration(Model):
    """Whether a running workload moves to a better flavor."""

    mode: Literal["TryPreferredFlavors", "RetainFirstAdmission"]
    """TryPreferredFlavors moves it; RetainFirstAdmission does not."""
    constraints: MigrationConstraints | None = None


class ConcurrentAdmissionPolicy(Model):
    """Trying several flavors at once."""

    migration: Migration


class CommonClusterQueueSpec(Model):
    resource_groups: ResourceGroups | None = None
    """The quota. A workload that requests a resource which no group covers is never admitted."""
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] = "BestEffortFIFO"
    """Under StrictFIFO a workload that does not fit blocks those behind it."""
    namespace_selector: Annotated[LabelSelector, ATOMIC] | None = None
    """The namespaces that may use the queue. {} selects all; unset selects none."""
    preemption: Preemption = Preemption()
    stop_policy: StopPolicy = "None"
    """Hold admits nothing more. HoldAndDrain also evicts what is running."""
    fair_sharing: FairSharing | None = None
    admission_scope: AdmissionScope | None = None


class ClusterQueueSpec(CommonClusterQueueSpec):
    """The quota and the rules for handing it out."""

    model_config = object_rules(borrowing_needs("cohortName"))

    cohort_name: Name | None = None
    """ClusterQueues of one cohort borrow each other's unused quota."""
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    admission_checks_strategy: AdmissionChecksStrategy | None = None
    concurrent_admission_policy: ConcurrentAdmissionPolicy | None = None


class CommonQueueStatus(Model):
    conditions: Conditions | None = None
    """Active says whether the queue admits workloads, and if not, why."""
    pending_workloads: Int32 | None = None
    """Workloads that wait for quota."""
    reserving_workloads: Int32 | None = None
    """Workloads that hold quota, admitted ones included."""
    admitted_workloads: Int32 | None = None
    """Workloads that are admitted and have not finished."""


class CommonClusterQueueStatus(CommonQueueStatus):
    flavors_reservation: FlavorsUsage | None = None
    """The quota that reserving workloads hold."""
    flavors_usage: FlavorsUsage | None = None
    """The quota that admitted workloads hold."""


class ClusterQueueStatus(CommonClusterQueueStatus):
    """What waits in the queue and what it has handed out."""

    fair_sharing: FairSharingStatus | None = None


class ClusterQueue(Model):
    """A pool of quota, and the line of workloads that wait for it."""

    spec: ClusterQueueSpec | None = None
    status: ClusterQueueStatus | None = None


class LocalQueueSpec(Model):
    """Where the queue's workloads get their quota."""

    cluster_queue: Annotated[Name, IMMUTABLE] | None = None
    """The ClusterQueue."""
    stop_policy: StopPolicy = "None"
    """Hold admits nothing more. HoldAndDrain also evicts what is running."""
    fair_sharing: FairSharing | None = None


class AdmissionFairSharingStatus(Model):
    """Recent use, which decides whose turn it is."""

    consumed_resources: dict[str, Quantity]
    """Use per resource, decayed over time."""
    last_update: Time
    """When the use was sampled."""


class UsageSharingStatus(FairSharingStatus):
    """The current share and recent use."""

    admission_fair_sharing_status: AdmissionFairSharingStatus | None = None


class CommonLocalQueueStatus(CommonQueueStatus):
    flavors_reservation: FlavorsTotals | None = None
    """The quota that reserving workloads hold."""
    fair_sharing: UsageSharingStatus | None = None


class LocalQueueStatus(CommonLocalQueueStatus):
    """What waits in the queue and what its workloads hold."""

    flavors_usage: FlavorsTotals | None = None
    """The quota that admitted workloads hold."""


class LocalQueue(Model):
    """A namespace's way into a ClusterQueue. A job names it in the label kueue.x-k8s.io/queue-name."""

    spec: LocalQueueSpec | None = None
    status: LocalQueueStatus | None = None


class CohortSpec(Model):
    """The cohort's place in the tree, and quota of its own."""

    parent_name: Name | None = None
    """The cohort above this one."""
    resource_groups: ResourceGroups | None = None
    """Quota that the members share, and limits towards the parent."""
    fair_sharing: FairSharing | None = None


class CohortStatus(Model):
    """The cohort's current share."""

    fair_sharing: FairSharingStatus | None = None


class Cohort(Model):
    """A group of ClusterQueues and other cohorts that borrow from each other."""

    spec: CohortSpec | None = None
    status: CohortStatus | None = None
