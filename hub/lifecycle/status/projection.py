"""What the status of the manager's Workload should say, given the hub's record.

Conditions and checks that belong to other controllers pass through unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from hub.api import conditions, quantity
from hub.api.conditions import Verdict
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.jobs.kind import Result
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Reason, cause_of
from hub.lifecycle.model.records import FINISHED, Eviction, Reservation, State, Timing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject, admission_of, attempt_in
from hub.lifecycle.status import check_entries

_REQUEUED = {
    "Deactivated": "Reactivated",
    "Preempted": "Preempted",
    "OnHold": "Reactivated",
    "ClusterQueueStopped": "ClusterQueueRestarted",
    "LocalQueueStopped": "LocalQueueRestarted",
}
_STILL_PENDING = (Reason.BACKING_OFF, Reason.NAMESPACE_NOT_SELECTED)
_MOST_CHECKS = 8
_GROWING = "WaitingToGrow"


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What a status depends on, apart from the record."""

    checks: tuple[str, ...] | None
    """Those of its ClusterQueue that apply, MultiKueue's included. None if there is no such queue."""
    with_readiness: bool
    nominates: bool
    """False if the nominations are an outside dispatcher's."""
    preemptor_uid: str | None = None
    """That of the Workload of the job that has preempted it, while there is one."""


def workload_status(workload: Workload, seen: WorkloadObject, given: Circumstances, now: datetime) -> Json:
    """The next status. An admission is cleared before another is set, so it can take two writes."""
    if seen.eviction_of(workload, now):
        return seen.status()  # The cycle is about to take it over.
    draft = _Draft(seen, now)
    is_given_back = not workload.job_kind and workload.state is State.STOPPING and not seen.has_admission
    reservation = None if is_given_back else workload.reservation
    if workload.state in FINISHED:
        draft.put("Finished", Verdict(True, workload.cause.reason, workload.cause.message))
    else:
        if reservation and (not seen.has_admission or seen.shows(workload)):
            _show_reservation(draft, workload, reservation, given)
        else:
            _show_waiting(draft, workload, given)
        if workload.eviction and not workload.eviction.withdrawn:
            _show_stop(draft, workload, workload.eviction, given)
        if given.with_readiness and workload.job_kind and (workload.admitted_at or draft.old("PodsReady")):
            draft.put("PodsReady", _readiness(workload.timing, draft.old("PodsReady")))
        _show_timing(draft, workload.timing)
    if growth := workload.growth:
        draft.put(_GROWING, Verdict(True, growth.cause.reason, growth.cause.message))
    elif workload.cause.reason is Reason.WAITING_TO_GROW:
        draft.put(_GROWING, Verdict(True, "WaitingOnWorker", workload.cause.message))
    elif draft.old(_GROWING):
        draft.put(_GROWING, Verdict(False, "NothingPending", "No more pods wait for quota"))
    if seen.deactivation and not seen.active:
        draft.status["conditions"] = [c for c in draft.status["conditions"] if c["type"] != "DeactivationTarget"]
    if workload.evictions:
        counts = sorted(workload.kueue_evictions.items())
        evictions = [{"reason": reason, "underlyingCause": cause, "count": n} for (reason, cause), n in counts]
        draft.status["schedulingStats"] = {"evictions": evictions}
    return draft.status


def finished_status(seen: WorkloadObject, result: Result, now: datetime) -> Json:
    """For a Workload that has no record."""
    draft, cause = _Draft(seen, now), cause_of(result)
    draft.put("Finished", Verdict(True, cause.reason, cause.message))
    return draft.status


class _Draft:
    def __init__(self, seen: WorkloadObject, now: datetime) -> None:
        self.status = seen.status()
        self.now = now
        self._generation = seen.meta.generation
        self._old = self.status.get("conditions", ())

    def old(self, type_: str) -> Json | None:
        return conditions.find(self._old, type_)

    def put(self, type_: str, verdict: Verdict) -> None:
        listed = self.status.get("conditions", [])
        self.status["conditions"] = conditions.with_condition(listed, type_, verdict, self.now, self._generation)

    def set(self, field: str, value: object) -> None:
        self.status.pop(field, None)
        if value:
            self.status[field] = value

    def checks(self, names: Sequence[str] | None, *kept: str | None) -> list[Json]:
        old: list[Json] = self.status.get("admissionChecks", [])
        names = [check["name"] for check in old] if names is None else names
        return check_entries.listed(old, list(dict.fromkeys(filter(None, (*kept, *names))))[:_MOST_CHECKS], self.now)


def _show_reservation(draft: _Draft, workload: Workload, reservation: Reservation, given: Circumstances) -> None:
    status, attempt = draft.status, workload.live_attempt
    if reservation.was_resized:
        status["admission"] = admission_of(reservation)
    _show_topology(status.setdefault("admission", admission_of(reservation)), reservation)
    status.pop("resourceRequests", None)
    listed = [
        check_entries.own_check(check, workload, reservation, draft.now)
        if check["name"] == reservation.check
        else check
        for check in draft.checks(given.checks, reservation.check)
    ]
    draft.set("admissionChecks", listed)
    if attempt and not attempt.is_local:
        status["clusterName"] = attempt.worker
    if attempt or (given.nominates and reservation.check):
        draft.set("nominatedClusterNames", [nomination.worker for nomination in workload.nominations])
    reserved = f"Quota reserved in ClusterQueue {reservation.cluster_queue}"
    draft.put("QuotaReserved", Verdict(True, "QuotaReserved", reserved))
    if reservation.admitted_at:
        draft.put("Admitted", Verdict(True, "Admitted", "The workload is admitted"))
    elif draft.old("Admitted"):
        draft.put("Admitted", Verdict(False, "UnsatisfiedChecks", "The workload has not all checks ready"))
    reclaimable = [{"name": a.pod_set, "count": a.reclaimed} for a in reservation.assignments if a.reclaimed]
    if workload.job_kind and (reclaimable or reservation.was_resized):
        draft.set("reclaimablePods", reclaimable)
    if not workload.eviction:
        for type_ in filter(draft.old, ("Evicted", "Preempted")):
            draft.put(type_, Verdict(False, "QuotaReserved", reserved))
        if stopped := draft.old("Requeued"):
            draft.put("Requeued", _requeued(stopped["reason"]))


def _show_topology(admission: Json, reservation: Reservation) -> None:
    """The only part of an admission that changes: it comes with the worker, and follows a failed node."""
    given = {assignment.pod_set: assignment for assignment in reservation.assignments}
    for entry in admission.get("podSetAssignments", ()):
        if (assignment := given.get(entry["name"])) is None:
            continue
        if assignment.levels and (not reservation.admitted_at or "delayedTopologyRequest" in entry):
            entry["delayedTopologyRequest"] = "Ready" if reservation.admitted_at else "Pending"
        if assignment.topology and reservation.admitted_at:
            entry["topologyAssignment"] = assignment.topology.to_json()
        elif assignment.node_plan.scheduling_gates:
            entry.pop("topologyAssignment", None)


def _show_waiting(draft: _Draft, workload: Workload, given: Circumstances) -> None:
    status = draft.status
    had_admission = status.pop("admission", None) is not None
    if had_admission or (not workload.job_kind and workload.state is State.STOPPING):
        status.pop("nominatedClusterNames", None)
        last = (
            (check_entries.retried(check, workload, draft.now) if attempt_in(check) else None) or check
            for check in status.get("admissionChecks", ())
        )
        status["admissionChecks"] = [check_entries.reset(check, draft.now) for check in last]
    status.pop("clusterName", None)
    if workload.job_kind:
        draft.set("reclaimablePods", [{"name": name, "count": count} for name, count in workload.finished_pods])
    draft.set("admissionChecks", draft.checks(given.checks))
    status["resourceRequests"] = [_request(pod_set) for pod_set in workload.pod_sets_to_run]
    draft.put("QuotaReserved", Verdict(False, _waiting_reason(workload), workload.cause.message))
    if draft.old("Admitted"):
        draft.put("Admitted", Verdict(False, "NoReservation", "The workload has no reservation"))


def _show_stop(draft: _Draft, workload: Workload, eviction: Eviction, given: Circumstances) -> None:
    reason, message = eviction.cause.reason.as_kueue_eviction()[0], eviction.cause.message
    shown = draft.old("Evicted")
    if given.preemptor_uid:
        # A job often preempts before its Workload has been created, so the record cannot have this.
        message += f". Its Workload's UID: {given.preemptor_uid}"
    if not (eviction.cause.reason is Reason.EVICTED_ON_MANAGER and shown and shown["status"] == "True"):
        draft.put("Evicted", Verdict(True, eviction.cause.reason if reason == "Deactivated" else reason, message))
    if eviction.by:
        draft.put("Preempted", Verdict(True, eviction.cause.reason, message))
    draft.put("Requeued", _requeued(reason) if workload.state is State.PENDING else Verdict(False, reason, message))


def _readiness(timing: Timing, shown: Json | None) -> Verdict:
    if timing.pods_ready:
        recovered = shown and shown["reason"] in ("WaitForRecovery", "Recovered")
        return Verdict(True, "Recovered" if recovered else "Started", "All pods are ready or have succeeded")
    return Verdict(
        False, "WaitForRecovery" if timing.readiness_changed_at else "WaitForStart", "Not all pods are ready"
    )


def _show_timing(draft: _Draft, timing: Timing) -> None:
    requeue = {"count": timing.timeouts, "requeueAt": timing.requeue_at and timestamp(timing.requeue_at)}
    draft.set("requeueState", {field: value for field, value in requeue.items() if value})
    draft.set("accumulatedPastExecutionTimeSeconds", int(timing.ran_seconds))


def _requeued(reason: str) -> Verdict:
    """From the reason of the eviction. Given its own result, it returns the same."""
    reason = reason if reason in _REQUEUED.values() else _REQUEUED.get(reason, "BackoffFinished")
    return Verdict(True, reason, "The workload is back in its queue")


def _request(pod_set: PodSet) -> Json:
    totals = {resource: quantity.text(resource, amount * pod_set.count) for resource, amount in pod_set.charges}
    return {"name": pod_set.name, "resources": totals}


def _waiting_reason(workload: Workload) -> str:
    """One of Kueue's reasons, which people's alerts match on. The record keeps the finer one."""
    reason = workload.cause.reason
    is_withdrawn = workload.state is State.STOPPING and workload.eviction and workload.eviction.withdrawn
    if is_withdrawn or (workload.state is State.INADMISSIBLE and reason not in _STILL_PENDING):
        return "Inadmissible"
    return reason if reason in (Reason.ON_HOLD, Reason.AWAITING_PODS_READY, Reason.ADMISSION_GATED) else "Pending"
