"""Why a workload is as it is, and the reasons on which code elsewhere acts."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str
    message: str


PLACEMENT_FAILED = "PlacementFailed"
ON_WORKER = (PLACEMENT_FAILED, "RemoteJobDeleted", "EvictedOnWorker", "OutOfSyncOnWorker", "WorkerLost")
PREEMPTIONS = ("InClusterQueue", "InCohortReclamation", "InCohortReclaimWhileBorrowing", "InCohortFairSharing")
PREEMPTING = "Preempting"
UNREACHABLE = "WorkerUnreachable"
REFUSED_BY_MANAGER = "The manager refused the Workload"
HELD = "HeldByBrake"
INTERNAL_ERROR = "InternalError"
"""The workload is in quarantine."""
UNREADABLE = "KindUnreadable"
STOP_REFUSED = "StopRefused"
STOP_OVERDUE = "StopOverdue"
POD_STUCK = "PodStuck"
PODS_REFUSED = "PodsRefused"
UNSCHEDULABLE = "Unschedulable"
IMAGE_PULL = "ImagePullBackOff"
CRASH_LOOP = "CrashLoopBackOff"
STALLS = (
    IMAGE_PULL,
    CRASH_LOOP,
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ImageInspectError",
    "InvalidImageName",
    "RunContainerError",
)
"""A kubelet's reasons for a container that does not come up."""
POD_TROUBLES = (POD_STUCK, STOP_OVERDUE, PODS_REFUSED, UNSCHEDULABLE, *STALLS)
BACKING_OFF = "BackingOff"
WRONG_MANAGED_BY = "WrongManagedBy"
AWAITS_VICTIMS = "It needs quota or room that stopping workloads still hold"
"""How a message begins. A manager reads it on a worker whose queue is a hub."""
QUEUED = Cause("Queued", "Waiting for its turn")
SEARCHING = Cause("AwaitingWorker", "It has quota, and waits for a worker")


def eviction_reasons(reason: str) -> tuple[str, str]:
    """The reason as Kueue would give it, and the finer cause. There, trouble on a worker is a check's retry."""
    if reason in PREEMPTIONS:
        return "Preempted", reason
    if reason.startswith("DeactivatedDueTo"):
        return "Deactivated", reason.removeprefix("DeactivatedDueTo")
    return ("AdmissionCheck", reason) if reason in ON_WORKER else (reason, "")
