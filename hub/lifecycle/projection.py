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
from hub.lifecycle.records import FINISHED, Assignment, Demand, Reservation, State, Workload
from hub.lifecycle.workload_object import attempt_in

_CLASS_GROUPS = {"WorkloadPriorityClass": keys.KUEUE, "PriorityClass": "scheduling.k8s.io"}


def workload_manifest(workload: Workload, job: Job) -> Json:
    resource = job.kind.resource
    spec = job_spec(workload.demand, job) | priority_spec(workload.demand)
    manifest = new_object(WORKLOADS, workload.key.name, workload.key.namespace, spec=spec)
    manifest["metadata"] |= {
        "labels": {keys.JOB_UID: job.meta.uid},
        "annotations": {k: v for k, v in job.meta.annotations.items() if k.startswith(keys.PROVISIONING_PREFIX)},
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
    return {"queueName": demand.local_queue or None, "podSets": [p.to_json() for p in job.pod_sets()]}


def priority_spec(demand: Demand) -> Json:
    source = demand.priority_class
    reference = source and {"group": _CLASS_GROUPS[source.kind], "kind": source.kind, "name": source.name}
    return {"priority": demand.priority, "priorityClassRef": reference}


def workload_status(workload: Workload, old: Json, generation: int, now: datetime) -> Json:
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
        reserved = f"Quota reserved in ClusterQueue {reservation.cluster_queue}"
        put("QuotaReserved", Verdict(True, "QuotaReserved", reserved))
        put("Admitted", Verdict(True, "Admitted", "The workload is admitted"))
        if workload.stop:
            put("Evicted", Verdict(True, workload.stop.cause.reason, workload.stop.cause.message))
        elif conditions.is_true(old.get("conditions", ()), "Evicted"):
            put("Evicted", Verdict(False, "QuotaReserved", reserved))
    else:
        status.pop("admission", None)
        status.pop("clusterName", None)
        if "admissionChecks" in old:
            status["admissionChecks"] = [_reset(check, now) for check in old["admissionChecks"]]
        put("QuotaReserved", Verdict(False, _waiting_reason(workload), workload.cause.message))
        if has("Admitted"):
            put("Admitted", Verdict(False, "NoReservation", "The workload has no reservation"))
        if workload.stop:
            put("Evicted", Verdict(True, workload.stop.cause.reason, workload.stop.cause.message))
    return status


def _may_show(workload: Workload, old: Json) -> bool:
    """False while the object still shows an earlier attempt."""
    attempt = workload.live_attempt
    return "admission" not in old or attempt is None or attempt_in(old) == attempt.id


def _waiting_reason(workload: Workload) -> str:
    """One of Kueue's reasons, which people's alerts match on. The record keeps the finer one."""
    if workload.state is State.INADMISSIBLE:
        return "Inadmissible"
    return "OnHold" if workload.state is State.SUSPENDED else "Pending"


def _placement(workload: Workload, reservation: Reservation, now: datetime) -> Json:
    placement: Json = {
        "admission": {
            "clusterQueue": reservation.cluster_queue,
            "podSetAssignments": [_assignment(assignment) for assignment in reservation.assignments],
        }
    }
    if attempt := workload.live_attempt:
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
