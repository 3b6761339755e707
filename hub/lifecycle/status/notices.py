"""Which transitions a user would look for in `kubectl describe`.

A state that passes quickly is not worth a write, so most notices first have to last. A job that
starts without waiting and runs to its end gets one Event at most.
"""

from dataclasses import dataclass

from hub.lifecycle.model.causes import UNMET_DEPENDENCIES, Reason
from hub.lifecycle.model.records import WAITING, Outcome, State
from hub.lifecycle.model.workload import Workload, WorkloadChange

_RUNS_WELL = (Reason.STARTED, Reason.WAITING_TO_GROW, Reason.SHRINKING)
_WORTH_AN_EVENT = (
    Reason.NO_QUOTA,
    Reason.NO_WORKER,
    Reason.KEPT_FOR_OTHERS,
    Reason.BLOCKED,
    Reason.AWAITING_PODS_READY,
)


@dataclass(frozen=True, slots=True)
class Notice:
    warning: bool
    reason: str
    message: str
    must_last_seconds: float = 0


def notice_of(workload: Workload) -> Notice | None:
    state, cause, eviction = workload.state, workload.cause, workload.eviction
    if state is State.RUNNING:
        return Notice(cause.reason not in _RUNS_WELL, cause.reason, cause.message, 1)
    if state is State.ADMITTED and not workload.job_kind:
        return Notice(False, "Admitted", cause.message)
    if state is State.STOPPING and eviction and eviction.outcome is not Outcome.DELETED and not eviction.withdrawn:
        by_user = eviction.outcome is Outcome.SUSPENDED
        return Notice(
            not by_user, "Stopped" if by_user else "Preempted" if eviction.by else cause.reason, cause.message
        )
    if state is State.FAILED:
        return Notice(True, "Failed", cause.message)
    if state is State.INADMISSIBLE and cause.reason is not Reason.BACKING_OFF:
        return Notice(True, "Inadmissible", cause.message, 1)
    if cause.reason is Reason.ADMISSION_GATED or cause.reason in UNMET_DEPENDENCIES:
        return Notice(cause.reason in UNMET_DEPENDENCIES, cause.reason, cause.message, 1)
    if state is State.RESERVED:
        return Notice(False, "Pending", cause.message, 5)
    if state in WAITING and cause.reason in _WORTH_AN_EVENT:
        return Notice(False, "Pending", cause.message, 5)
    return None


def workload_notice_of(change: WorkloadChange) -> Notice | None:
    """What Kueue tells on the Workload, where that is not the subject of the other notice or has another reason."""
    eviction = change.new.eviction
    if eviction is None or change.old is None or change.old.eviction:
        return None
    if eviction.cause.reason is Reason.REJECTED_BY_CHECK:
        return Notice(True, "AdmissionCheckRejected", eviction.cause.message)
    return Notice(False, "Preempted", eviction.cause.message) if eviction.by and change.new.job_kind else None
