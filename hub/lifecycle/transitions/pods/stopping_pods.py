"""When an attempt that must stop can no longer run, and what to say while it still can.

Nearly always its job and pods simply go. A finalizer can keep them after they have ended, and such leftovers
hold nothing up. A pod whose node has died is never reported as ended, so it has to be given up.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from hub.api.text import one_line
from hub.jobs.job import Job
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.attempt_pods import AttemptPod, PodReport
from hub.lifecycle.transitions.observation import Observation

FOREGROUND = "foregroundDeletion"

# For a controller that had not yet heard of the deletion, and has one more pod on its way.
_SETTLING = timedelta(seconds=5)
# For a kubelet to kill the containers after their grace period, and to say so.
_REPORTING = timedelta(seconds=10)
USUAL_STOP = timedelta(minutes=2)
_PODS_NAMED = 3


def is_leftover(job: Job, pods: PodReport | None, now: datetime) -> bool:
    """Nothing of it can run again, and only finalizers keep it."""
    if not (job.meta.deleting and job.meta.finalizers):
        return False
    is_collected = FOREGROUND not in job.meta.finalizers
    if pods is None:
        return is_collected and not job.activity().pods
    # Until the garbage collector has reached the pods, a Job that the operator made may still make new ones.
    return (is_collected or bool(pods.leftovers)) and not pods.live and pods.quiet_since + _SETTLING <= now


def what_keeps(job: Job, pods: PodReport | None) -> str:
    held = [(f"pod {pod.meta.name}", pod.meta.finalizers) for pod in (pods.leftovers if pods else ())]
    held.append(("the job", tuple(name for name in job.meta.finalizers if name != FOREGROUND)))
    named = [f"{', '.join(finalizers)} on {subject}" for subject, finalizers in held if finalizers]
    return one_line(f"the finalizer {'; '.join(named[:_PODS_NAMED])}" if named else "its pods or other dependents")


def overdue_at(pod: AttemptPod, stopped_at: datetime | None = None) -> datetime | None:
    """`stopped_at` is by the hub's clock, and guards against a worker's that is behind."""
    if pod.deleted_at is None:
        return None
    return max(pod.deleted_at, stopped_at or pod.deleted_at) + timedelta(seconds=pod.grace_seconds) + _REPORTING


def stuck_pods(pods: PodReport | None, now: datetime, stopped_at: datetime | None = None) -> list[AttemptPod]:
    stuck = (pod for pod in (pods.live if pods else ()) if (due := overdue_at(pod, stopped_at)) and due <= now)
    return sorted(stuck, key=lambda pod: pod.meta.name)


def naming(stuck: Sequence[AttemptPod]) -> str:
    named = [f"{pod.meta.name} on node {pod.node}" for pod in stuck[:_PODS_NAMED]]
    if len(stuck) == 1:
        return f"Pod {named[0]} is still Terminating after its grace period"
    more = f" and {len(stuck) - _PODS_NAMED} more" if len(stuck) > _PODS_NAMED else ""
    return f"Pods {', '.join(named)}{more} are still Terminating after their grace period"


def is_given_up(workload: Workload, seen: Observation, now: datetime) -> bool:
    limit = _give_up_at(workload, seen)
    return seen.remote.is_forgotten or (limit is not None and limit <= now)


def hold_up(workload: Workload, attempt: Attempt, seen: Observation, now: datetime) -> Cause | None:
    """Why the stop takes longer than it should, with the way out."""
    stopped_at, job, pods = _stopped_at(workload), seen.remote.job, seen.remote.pod_report
    order = f"`hub forget {workload.job_name} -n {workload.key.namespace}`"
    if stuck := stuck_pods(pods, now, stopped_at):
        when = "after multiKueue.workerLostTimeout, or" if seen.on_lost == "Requeue" else "only, as its policy is Wait,"
        return Cause(Reason.POD_STUCK, f"{naming(stuck)}, on worker {attempt.worker}. It is given up {when} by {order}")
    is_in_grace = pods and any(pod.deleted_at for pod in pods.live)
    if is_in_grace or now < stopped_at + USUAL_STOP:
        return None
    if attempt.is_local:
        return Cause(Reason.STOP_OVERDUE, f"Its pods on the manager have not ended. {order} gives them up")
    kept_by = f", which waits for {what_keeps(job, pods)}" if job and job.meta.deleting else ""
    return Cause(Reason.STOP_OVERDUE, f"Worker {attempt.worker} has not removed the job{kept_by}. {order} gives it up")


def deadlines(workload: Workload, seen: Observation) -> Iterator[datetime | None]:
    """When the verdicts above may change although nothing else has."""
    stopped_at = _stopped_at(workload)
    yield stopped_at + USUAL_STOP
    if pods := seen.remote.pod_report:
        yield from (pods.quiet_since + _SETTLING, _give_up_at(workload, seen))
        yield from (overdue_at(pod, stopped_at) for pod in pods.live)


def _give_up_at(workload: Workload, seen: Observation) -> datetime | None:
    """Only when every pod that is left has been deleted."""
    pods = seen.remote.pod_report
    due = [overdue_at(pod, _stopped_at(workload)) for pod in pods.live] if pods else []
    if seen.on_lost != "Requeue" or not due or None in due:
        return None
    return max(filter(None, due)) + seen.limits.worker_lost_timeout


def _stopped_at(workload: Workload) -> datetime:
    assert workload.eviction
    return workload.eviction.at or workload.queued_at
