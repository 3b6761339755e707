"""What the manager's Workload object should say, given the hub's record.

Conditions and checks that belong to other controllers pass through unchanged.
"""

from datetime import datetime

from hub.api import conditions, keys, quantity
from hub.api.conditions import Verdict
from hub.api.meta import new_object, timestamp
from hub.api.model import Json
from hub.api.resources import WORKLOADS
from hub.jobs.job import Job
from hub.jobs.pod_sets import PodSet
from hub.lifecycle.records import FINISHED, Assignment, Demand, Reservation, State, Timing, Workload, eviction_reasons
from hub.lifecycle.workload_object import attempt_in

_REQUEUED = {
    "Deactivated": "Reactivated",
    "Preempted": "Preempted",
    "OnHold": "Reactivated",
    "ClusterQueueStopped": "ClusterQueueRestarted",
    "LocalQueueStopped": "LocalQueueRestarted",
}
_CLASS_GROUPS = {"WorkloadPriorityClass": keys.KUEUE, "PriorityClass": "scheduling.k8s.io"}


def workload_manifest(workload: Workload, job: Job) -> Json:
    resource = job.kind.resource
    priority = priority_changes(workload.demand)
    spec = job_spec(workload.demand, job) | priority["spec"]
    passed_on = {k: v for k, v in job.meta.annotations.items() if k.startswith(keys.PROVISIONING_PREFIX)}
    manifest = new_object(WORKLOADS, workload.key.name, workload.key.namespace, spec=spec)
    manifest["metadata"] |= {
        "labels": {keys.JOB_UID: job.meta.uid},
        "annotations": passed_on | {key: value for key, value in priority["metadata"]["annotations"].items() if value},
        "finalizers": [keys.IN_USE],
        "ownerReferences": [
            {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "name": job.meta.name,
                "uid": job.meta.uid,
                "controller": True,
                "blockOwnerDeletion": True,
            }
        ],
    }
    return manifest


def job_spec(demand: Demand, job: Job) -> Json:
    return {
        "queueName": demand.local_queue or None,
        "podSets": [pod_set.to_json() for pod_set in job.pod_sets()],
        "maximumExecutionTimeSeconds": demand.max_seconds,
    }


def priority_changes(demand: Demand) -> Json:
    source = demand.priority_class
    reference = source and {"group": _CLASS_GROUPS[source.kind], "kind": source.kind, "name": source.name}
    can_change = source and source.kind == "WorkloadPriorityClass"
    return {
        "metadata": {"annotations": {keys.CLASS_VALUE: str(demand.priority) if can_change else None}},
        "spec": {"priority": demand.priority, "priorityClassRef": reference},
    }


def workload_status(workload: Workload, old: Json, generation: int, now: datetime, *, with_readiness: bool) -> Json:
    """The next status. An admission is cleared before another is set, so it can take two writes."""
    status = dict(old)

    def put(type_: str, verdict: Verdict) -> None:
        listed = status.get("conditions", [])
        status["conditions"] = conditions.with_condition(listed, type_, verdict, now, generation)

    def has(type_: str) -> bool:
        return conditions.find(old.get("conditions", ()), type_) is not None

    reservation = workload.reservation
    if workload.state in FINISHED:
        put("Finished", Verdict(True, workload.cause.reason, workload.cause.message))
    elif reservation and _may_show(workload, old):
        if "admission" not in old:
            status |= _placement(workload, reservation, now)
            status.pop("nominatedClusterNames", None)
        reserved = f"Quota reserved in ClusterQueue {reservation.cluster_queue}"
        put("QuotaReserved", Verdict(True, "QuotaReserved", reserved))
        put("Admitted", Verdict(True, "Admitted", "The workload is admitted"))
        status.pop("resourceRequests", None)
        for type_ in filter(has, () if workload.stop else ("Evicted", "Preempted")):
            put(type_, Verdict(False, "QuotaReserved", reserved))
        reclaimable = [{"name": a.pod_set, "count": a.reclaimed} for a in reservation.assignments if a.reclaimed]
        if reclaimable and workload.job_kind:
            status["reclaimablePods"] = reclaimable
        if not workload.stop and (stopped := conditions.find(old.get("conditions", ()), "Requeued")):
            put("Requeued", _requeued(stopped["reason"]))
    else:
        status.pop("admission", None)
        status.pop("clusterName", None)
        if workload.job_kind:
            status.pop("reclaimablePods", None)
        if "admissionChecks" in old:
            status["admissionChecks"] = [_reset(check, now) for check in old["admissionChecks"]]
        status["resourceRequests"] = [_request(pod_set) for pod_set in workload.demand.pod_sets]
        put("QuotaReserved", Verdict(False, _waiting_reason(workload), workload.cause.message))
        if has("Admitted"):
            put("Admitted", Verdict(False, "NoReservation", "The workload has no reservation"))
    if (stop := workload.stop) and workload.state not in FINISHED:
        reason = stop.eviction[0]
        put("Evicted", Verdict(True, stop.cause.reason if reason == "Deactivated" else reason, stop.cause.message))
        if stop.by:
            put("Preempted", Verdict(True, stop.cause.reason, stop.cause.message))
        in_line = workload.state is State.PENDING
        put("Requeued", _requeued(reason) if in_line else Verdict(False, reason, stop.cause.message))
    if workload.state not in FINISHED:
        if with_readiness and workload.job_kind and (reservation or has("PodsReady")):
            put("PodsReady", _readiness(workload.timing, conditions.find(old.get("conditions", ()), "PodsReady")))
        _show_timing(status, workload.timing)
    if workload.evictions:
        status["schedulingStats"] = {"evictions": [_evictions(*entry) for entry in sorted(workload.evictions.items())]}
    return status


def _readiness(timing: Timing, shown: Json | None) -> Verdict:
    if timing.pods_ready:
        recovered = shown and shown["reason"] in ("WaitForRecovery", "Recovered")
        return Verdict(True, "Recovered" if recovered else "Started", "All pods are ready or have succeeded")
    return Verdict(
        False, "WaitForRecovery" if timing.readiness_changed_at else "WaitForStart", "Not all pods are ready"
    )


def _show_timing(status: Json, timing: Timing) -> None:
    requeue_at = {"requeueAt": timestamp(timing.requeue_at)} if timing.requeue_at else {}
    shown = {
        "requeueState": timing.timeouts and {"count": timing.timeouts} | requeue_at,
        "accumulatedPastExecutionTimeSeconds": int(timing.ran_seconds),
    }
    for field, value in shown.items():
        status.pop(field, None)
        if value:
            status[field] = value


def _requeued(reason: str) -> Verdict:
    """From the reason of the eviction. Given its own result, it returns the same."""
    reason = reason if reason in _REQUEUED.values() else _REQUEUED.get(reason, "BackoffFinished")
    return Verdict(True, reason, "The workload is back in its queue")


def _evictions(reason: str, count: int) -> Json:
    reason, cause = eviction_reasons(reason)
    return {"reason": reason, "underlyingCause": cause, "count": count}


def _request(pod_set: PodSet) -> Json:
    totals = {resource: quantity.text(resource, amount * pod_set.count) for resource, amount in pod_set.charges}
    return {"name": pod_set.name, "resources": totals}


def _may_show(workload: Workload, old: Json) -> bool:
    """False while the object still shows an earlier attempt."""
    attempt = workload.live_attempt
    if "admission" not in old or attempt is None or workload.reservation is None:
        return True
    return old["admission"] == _admission(workload.reservation) if attempt.is_local else attempt_in(old) == attempt.id


def _waiting_reason(workload: Workload) -> str:
    """One of Kueue's reasons, which people's alerts match on. The record keeps the finer one."""
    reason = workload.cause.reason
    if workload.state is State.INADMISSIBLE and reason != "BackingOff":
        return "Inadmissible"
    return reason if reason in ("OnHold", "Waiting") else "Pending"


def _admission(reservation: Reservation) -> Json:
    assignments = [_assignment(assignment) for assignment in reservation.assignments]
    return {"clusterQueue": reservation.cluster_queue, "podSetAssignments": assignments}


def _placement(workload: Workload, reservation: Reservation, now: datetime) -> Json:
    placement: Json = {"admission": _admission(reservation)}
    if (attempt := workload.live_attempt) and not attempt.is_local:
        check = {
            "name": reservation.check,
            "state": "Ready",
            "message": f'The workload was admitted on "{attempt.worker}"',
            "lastTransitionTime": timestamp(now),
            "podSetUpdates": [
                {"name": assignment.pod_set, "labels": {keys.ATTEMPT: attempt.id}}
                for assignment in reservation.assignments
            ],
        }
        placement |= {"clusterName": attempt.worker, "admissionChecks": [check]}
    return placement


def _assignment(assignment: Assignment) -> Json:
    return {
        "name": assignment.pod_set,
        "count": assignment.count,
        "flavors": {charge.resource: charge.flavor for charge in assignment.charges},
        "resourceUsage": {c.resource: quantity.text(c.resource, c.amount) for c in assignment.charges},
    }


def _reset(check: Json, now: datetime) -> Json:
    if check["state"] == "Pending":
        return check
    return {
        "name": check["name"],
        "state": "Pending",
        "message": f"Reset to Pending after eviction. Previously: {check['state']}",
        "lastTransitionTime": timestamp(now),
    }
