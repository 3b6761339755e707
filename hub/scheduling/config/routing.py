"""From a workload to its ClusterQueue, or to the reason why it is inadmissible there."""

from collections.abc import Mapping

from hub.api import keys
from hub.api.resources import Key
from hub.api.selectors import selects
from hub.config import OnWorkerLost
from hub.jobs.job import Job
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.observation import Route
from hub.scheduling.config.policy import TERMINATING, ClusterQueue, Policy


def route(policy: Policy, local_queue: Key, namespace_labels: Mapping[str, str], job: Job | None) -> Route:
    if not local_queue.name:
        fix = f"set the label {keys.QUEUE_NAME}" if job else "set spec.queueName"
        return Route(obstacle=Cause(Reason.NO_QUEUE, f"No LocalQueue is named; {fix}"))
    entrance = policy.local_queues.get(local_queue)
    if entrance is None:
        return Route(obstacle=Cause(Reason.LOCAL_QUEUE_NOT_FOUND, f"LocalQueue {local_queue.name} doesn't exist"))
    name = entrance.cluster_queue or ""
    queue = policy.cluster_queues.get(name)
    if entrance.stop_policy != "None":
        drain = Cause(Reason.LOCAL_QUEUE_STOPPED, "The LocalQueue is stopped")
        obstacle = Cause(Reason.LOCAL_QUEUE_STOPPED, f"LocalQueue {local_queue.name} is inactive")
        return Route(name, obstacle, drain if entrance.stop_policy == "HoldAndDrain" else None)
    if queue is None:
        return Route(name, Cause(Reason.CLUSTER_QUEUE_NOT_FOUND, f"ClusterQueue {name} doesn't exist"))
    return Route(name, _obstacle(queue, namespace_labels, job))


def drain_of(policy: Policy, workload: Workload) -> Cause | None:
    """By the ClusterQueue whose quota it holds, whatever has become of its LocalQueue."""
    queue = policy.cluster_queues.get(workload.reservation.cluster_queue) if workload.reservation else None
    drains = queue and queue.stop_policy == "HoldAndDrain"
    return Cause(Reason.CLUSTER_QUEUE_STOPPED, "The ClusterQueue is stopped") if drains else None


def withdrawal_of(policy: Policy, workload: Workload) -> Cause | None:
    """A queue that is stopped or deleted admits nothing more, not even what has quota there already."""
    if workload.reservation is None or workload.admitted_at:
        return None
    local_name, name = workload.demand.local_queue, workload.reservation.cluster_queue
    entrance, queue = policy.local_queues.get(Key(workload.key.namespace, local_name)), policy.cluster_queues.get(name)
    if entrance is None:
        return Cause(Reason.LOCAL_QUEUE_NOT_FOUND, f"LocalQueue {local_name} is terminating or missing")
    if entrance.stop_policy != "None":
        return Cause(Reason.LOCAL_QUEUE_STOPPED, f"LocalQueue {local_name} is stopped")
    if queue is None or queue.active == TERMINATING:
        return Cause(Reason.CLUSTER_QUEUE_NOT_FOUND, f"ClusterQueue {name} is terminating or missing")
    if queue.stop_policy != "None":
        return Cause(Reason.CLUSTER_QUEUE_STOPPED, f"ClusterQueue {name} is stopped")
    return None


def on_worker_lost(policy: Policy, workload: Workload, job: Job | None, default: OnWorkerLost) -> OnWorkerLost:
    """A value that slipped past the webhook is read as the one that can do no harm."""
    queue = policy.cluster_queues.get(workload.cluster_queue or "")
    chosen = (job and job.meta.annotations.get(keys.ON_WORKER_LOST)) or (queue and queue.on_worker_lost) or default
    return "Requeue" if chosen == "Requeue" else "Wait"


def checks_of(policy: Policy, workload: Workload, *, with_multikueue: bool) -> tuple[str, ...] | None:
    """None if there is no such ClusterQueue."""
    if (queue := policy.cluster_queues.get(workload.cluster_queue or "")) is None:
        return None
    own = (queue.multikueue.name,) if with_multikueue and queue.multikueue else ()
    return own + queue.other_checks(workload.reservation.assignments if workload.reservation else ())


def is_open_to(queue: ClusterQueue, namespace_labels: Mapping[str, str]) -> bool:
    return queue.namespaces is not None and selects(queue.namespaces, namespace_labels)


def _obstacle(queue: ClusterQueue, namespace_labels: Mapping[str, str], job: Job | None) -> Cause | None:
    if not queue.active.holds:
        details = [f"AdmissionCheck {check.name}: {check.message}" for check in queue.checks if check.message]
        message = " ".join([f"ClusterQueue {queue.name} is inactive.", queue.active.message, *details])
        return Cause(Reason.CLUSTER_QUEUE_INACTIVE, message)
    if not is_open_to(queue, namespace_labels):
        return Cause(Reason.NAMESPACE_NOT_SELECTED, "workload namespace doesn't match ClusterQueue selector")
    if job is None:
        message = "No multikueue adapter found: only a Workload that belongs to a Job can be sent to a worker"
        return Cause(Reason.NO_JOB, message) if queue.multikueue else None
    if (job.managed_by == keys.MULTIKUEUE) != bool(queue.multikueue):
        needs = "on workers, which needs" if queue.multikueue else "on the manager, which rules out"
        message = (
            f"ClusterQueue {queue.name} runs jobs {needs} managedBy: {keys.MULTIKUEUE}. "
            "That field cannot be changed, so delete the job and create it again"
        )
        return Cause(Reason.WRONG_MANAGED_BY, message)
    return None
