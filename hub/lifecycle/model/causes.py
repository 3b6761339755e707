"""Why a workload is as it is. Code decides by the reason, and the message is for people alone."""

from dataclasses import dataclass
from enum import StrEnum

from hub.jobs.kind import Result

_DEACTIVATED_DUE_TO = "DeactivatedDueTo"


class Reason(StrEnum):
    """The values are public: Workloads, Events, metrics and the `report` views show them."""

    # It cannot get in its queue.
    NO_QUEUE = "NoQueue"
    LOCAL_QUEUE_NOT_FOUND = "LocalQueueNotFound"
    LOCAL_QUEUE_STOPPED = "LocalQueueStopped"
    CLUSTER_QUEUE_NOT_FOUND = "ClusterQueueNotFound"
    CLUSTER_QUEUE_INACTIVE = "ClusterQueueInactive"
    NAMESPACE_NOT_SELECTED = "NamespaceNotSelected"
    PRIORITY_CLASS_NOT_FOUND = "PriorityClassNotFound"
    PRIORITY_CLASS_NOT_ALLOWED = "PriorityClassNotAllowed"
    INVALID_REQUEST = "InvalidRequest"
    RUNTIME_CHANGED = "RuntimeChanged"
    NO_JOB = "NoJob"
    AWAITING_PODS = "AwaitingPods"
    WRONG_MANAGED_BY = "WrongManagedBy"
    MANAGED_BY_IGNORED = "ManagedByIgnored"
    POD_SECURITY = "PodSecurity"
    WORKLOAD_IN_THE_WAY = "WorkloadInTheWay"
    EARLIER_ATTEMPT_MAY_RUN = "EarlierAttemptMayRun"
    BACKING_OFF = "BackingOff"
    ADMISSION_GATED = "AdmissionGated"
    TIME_LIMIT_TOO_LONG = "TimeLimitTooLong"
    AWAITING_DEPENDENCIES = "AwaitingDependencies"
    DEPENDENCY_FAILED = "DependencyFailed"
    DEPENDENCY_NOT_FOUND = "DependencyNotFound"
    DEPENDENCY_CYCLE = "DependencyCycle"
    MAX_RUNNING = "MaxRunning"
    BUDGET_SPENT = "BudgetSpent"
    INVALID_BUDGET = "InvalidBudget"

    # It waits for quota or a worker.
    QUEUED = "Queued"
    BLOCKED = "Blocked"
    AWAITING_PODS_READY = "Waiting"
    NO_QUOTA = "NoQuota"
    NO_WORKER = "NoWorker"
    KEPT_FOR_OTHERS = "KeptForOthers"
    PREEMPTING = "Preempting"
    AWAITING_EVICTIONS = "AwaitingEvictions"
    AWAITING_CHECKS = "AwaitingChecks"
    AWAITING_WORKER = "AwaitingWorker"

    # It starts, runs and ends.
    ADMITTED = "Admitted"
    STARTED = "Started"
    WAITING_TO_GROW = "WaitingToGrow"
    SHRINKING = "Shrinking"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    FAILED_TO_START = "FailedToStart"
    OUT_OF_SYNC = "OutOfSync"
    DELETED = "Deleted"

    # Its pods do not come up.
    PODS_REFUSED = "PodsRefused"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_BACK_OFF = "ImagePullBackOff"
    CRASH_LOOP_BACK_OFF = "CrashLoopBackOff"
    CREATE_CONTAINER_CONFIG_ERROR = "CreateContainerConfigError"
    CREATE_CONTAINER_ERROR = "CreateContainerError"
    ERR_IMAGE_NEVER_PULL = "ErrImageNeverPull"
    IMAGE_INSPECT_ERROR = "ImageInspectError"
    INVALID_IMAGE_NAME = "InvalidImageName"
    RUN_CONTAINER_ERROR = "RunContainerError"

    # It is preempted.
    IN_CLUSTER_QUEUE = "InClusterQueue"
    IN_COHORT_RECLAMATION = "InCohortReclamation"
    IN_COHORT_RECLAIM_WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
    IN_COHORT_FAIR_SHARING = "InCohortFairSharing"

    # It is evicted for something on the manager.
    ON_HOLD = "OnHold"
    DEACTIVATED = "Deactivated"
    OUT_OF_TIME = "DeactivatedDueToMaximumExecutionTimeExceeded"
    OUT_OF_TRIES = "DeactivatedDueToRequeuingLimitExceeded"
    REJECTED_BY_CHECK = "DeactivatedDueToAdmissionCheck"
    RETRY_BY_CHECK = "AdmissionCheck"
    PODS_READY_TIMEOUT = "PodsReadyTimeout"
    PODS_RECOVERY_TIMEOUT = "PodsRecoveryTimeout"  # Only in counts. Users see it as the one above.
    CLUSTER_QUEUE_STOPPED = "ClusterQueueStopped"
    JOB_CHANGED = "JobChanged"
    PODS_FAILED = "PodsFailed"
    WORKLOAD_DELETED = "WorkloadDeleted"
    FINISHED_ON_MANAGER = "FinishedOnManager"
    EVICTED_ON_MANAGER = "EvictedOnManager"
    WORKER_DRAINED = "WorkerDrained"
    SUPERSEDED = "Superseded"

    # It is evicted for something on its worker.
    PLACEMENT_FAILED = "PlacementFailed"
    REMOTE_JOB_DELETED = "RemoteJobDeleted"
    EVICTED_ON_WORKER = "EvictedOnWorker"
    OUT_OF_SYNC_ON_WORKER = "OutOfSyncOnWorker"
    WORKER_LOST = "WorkerLost"
    NODE_FAILURES = "NodeFailures"

    # The hub cannot move it on.
    WORKER_UNREACHABLE = "WorkerUnreachable"
    HELD_BY_BRAKE = "HeldByBrake"
    KIND_UNREADABLE = "KindUnreadable"
    INTERNAL_ERROR = "InternalError"
    STOP_REFUSED = "StopRefused"
    STOP_OVERDUE = "StopOverdue"
    POD_STUCK = "PodStuck"

    @classmethod
    def _missing_(cls, value: object) -> "Reason | None":
        """Other controllers name their own reasons to deactivate, and a later release may have stored a new one."""
        if not isinstance(value, str):
            return None
        other = str.__new__(cls, value)
        other._name_ = other._value_ = value
        return other

    @classmethod
    def deactivated_due_to(cls, underlying: str) -> "Reason":
        return cls(f"{_DEACTIVATED_DUE_TO}{underlying}"[:316])

    @property
    def is_automatic_deactivation(self) -> bool:
        """By the hub or another controller, and not by a user."""
        return self.startswith(_DEACTIVATED_DUE_TO)

    def as_kueue_eviction(self) -> tuple[str, str]:
        """The reason as Kueue would give it, and the finer cause. There, trouble on a worker is a check's retry."""
        if self in PREEMPTIONS:
            return "Preempted", ""
        if self in (Reason.PODS_READY_TIMEOUT, Reason.PODS_RECOVERY_TIMEOUT):
            return "PodsReadyTimeout", "WaitForStart" if self is Reason.PODS_READY_TIMEOUT else "WaitForRecovery"
        if self.is_automatic_deactivation:
            return "Deactivated", self.removeprefix(_DEACTIVATED_DUE_TO)
        return ("AdmissionCheck", self.value) if self in ON_WORKER else (self.value, "")


@dataclass(frozen=True, slots=True)
class Cause:
    reason: Reason
    message: str


PREEMPTIONS = (
    Reason.IN_CLUSTER_QUEUE,
    Reason.IN_COHORT_RECLAMATION,
    Reason.IN_COHORT_RECLAIM_WHILE_BORROWING,
    Reason.IN_COHORT_FAIR_SHARING,
)
ON_WORKER = (
    Reason.PLACEMENT_FAILED,
    Reason.REMOTE_JOB_DELETED,
    Reason.EVICTED_ON_WORKER,
    Reason.OUT_OF_SYNC_ON_WORKER,
    Reason.WORKER_LOST,
)
UNMET_DEPENDENCIES = (Reason.DEPENDENCY_FAILED, Reason.DEPENDENCY_NOT_FOUND, Reason.DEPENDENCY_CYCLE)
"""The job waits until someone mends that."""
STALLS = (
    Reason.IMAGE_PULL_BACK_OFF,
    Reason.CRASH_LOOP_BACK_OFF,
    Reason.CREATE_CONTAINER_CONFIG_ERROR,
    Reason.CREATE_CONTAINER_ERROR,
    Reason.ERR_IMAGE_NEVER_PULL,
    Reason.IMAGE_INSPECT_ERROR,
    Reason.INVALID_IMAGE_NAME,
    Reason.RUN_CONTAINER_ERROR,
)
"""A kubelet's reasons for a container that does not come up."""
POD_TROUBLES = (Reason.POD_STUCK, Reason.STOP_OVERDUE, Reason.PODS_REFUSED, Reason.UNSCHEDULABLE, *STALLS)

QUEUED = Cause(Reason.QUEUED, "Waiting for its turn")
SEARCHING = Cause(Reason.AWAITING_WORKER, "It has quota, and waits for a worker")


def cause_of(result: Result) -> Cause:
    reason = Reason.SUCCEEDED if result.succeeded else Reason.FAILED
    return Cause(reason, result.message or f"The job {reason.lower()}")
