"""Admission checks: what other controllers' states mean for a workload.

A state counts only while the object shows the reservation that it is about.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from hub.api.model import Json
from hub.jobs.pods.constraints import PodSetInfo, Toleration
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome, Reservation
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.observation import Observation

_LONGEST_MESSAGE = 1000


def _states(workload: Workload, seen: Observation, *more: str) -> list[Json]:
    """One for each check that applies. That of a check which is not shown yet is Pending."""
    shown, source, names = {}, seen.object, (*seen.route.checks, *more)
    if names and source and source.shows(workload):
        shown = {check["name"]: check for check in source.status().get("admissionChecks", ())}
    return [shown.get(name, {"name": name, "state": "Pending"}) for name in names]


def _listing(checks: Sequence[Json]) -> str:
    return "; ".join(f"{c['name']}: {c.get('message', '')[:_LONGEST_MESSAGE]}".removesuffix(": ") for c in checks)


def failure(workload: Workload, seen: Observation) -> Eviction | None:
    """Others may fail the MultiKueue check too. The hub's own Retry there is about an attempt that is over."""
    if not (workload.reservation and seen.object and seen.object.has_failed_check):
        return None
    states = _states(workload, seen, *filter(None, [workload.reservation.check]))
    if rejected := [check for check in states if check["state"] == "Rejected"]:
        message = f"It was rejected by admission check {_listing(rejected)}"
        return Eviction(Outcome.EVICTED, Cause(Reason.REJECTED_BY_CHECK, message))
    if retries := [check for check in states if check["state"] == "Retry"]:
        cause = Cause(Reason.RETRY_BY_CHECK, f"A retry was asked for by admission check {_listing(retries)}")
        return Eviction(Outcome.EVICTED, cause, requeue_at=max(filter(None, map(_retry_time, retries)), default=None))
    return None


def _retry_time(check: Json) -> datetime | None:
    if not (seconds := check.get("requeueAfterSeconds")):
        return None
    try:
        return datetime.fromisoformat(check["lastTransitionTime"]) + timedelta(seconds=seconds)
    except (OverflowError, ValueError):
        return None


def awaited(workload: Workload, seen: Observation) -> Cause | None:
    return waiting_for([check for check in _states(workload, seen) if check["state"] != "Ready"])


def waiting_for(checks: Sequence[Json]) -> Cause | None:
    return (
        Cause(Reason.AWAITING_CHECKS, f"It has quota, and waits for admission check {_listing(checks)}")
        if checks
        else None
    )


def with_updates(workload: Workload, reservation: Reservation, seen: Observation) -> Reservation:
    added: dict[str, PodSetInfo] = {}
    for update in (update for check in _states(workload, seen) for update in check.get("podSetUpdates", ())):
        selector, labels, annotations = (
            tuple(update.get(field, {}).items()) for field in ("nodeSelector", "labels", "annotations")
        )
        pod_set_info = PodSetInfo(
            selector, tuple(map(Toleration.of, update.get("tolerations", ()))), labels, annotations
        )
        added[update["name"]] = added.get(update["name"], PodSetInfo()) + pod_set_info
    assignments = (replace(a, updates=added.get(a.pod_set, PodSetInfo())) for a in reservation.assignments)
    return replace(reservation, assignments=tuple(assignments))
