"""Admission checks: what other controllers' states mean for a workload, and the list that its Workload shows.

A state counts only while the object shows the reservation that it is about.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from hub.api import keys
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.jobs.constraints import Steering, Toleration
from hub.lifecycle.observation import Observation
from hub.lifecycle.records import ON_WORKER, Cause, Outcome, Reservation, Stop, Workload

AWAITING = "AwaitingChecks"
_LONGEST_MESSAGE = 1000
_LONGEST_SHOWN = 32768
_RETRIES = {
    "EvictedOnWorker": 'Workload evicted on worker cluster: "{worker}", resetting for re-admission. '
    'Previously: "Ready"',
    "OutOfSyncOnWorker": 'Remote workload on worker cluster "{worker}" is out of sync with its user job, '
    'resetting for re-dispatch, Previously: "Ready"',
    "WorkerLost": 'Admitting remote lost, Previously: "Ready"',
    "RemoteJobDeleted": 'Admitting remote no longer exists, Previously: "Ready"',
}


def _states(workload: Workload, seen: Observation) -> list[Json]:
    """One for each check that applies. That of a check which is not shown yet is Pending."""
    shown, source = {}, seen.object
    if seen.route.checks and source and source.shows(workload):
        shown = {check["name"]: check for check in source.status().get("admissionChecks", ())}
    return [shown.get(name, {"name": name, "state": "Pending"}) for name in seen.route.checks]


def _listing(checks: Sequence[Json]) -> str:
    return "; ".join(f"{c['name']}: {c.get('message', '')[:_LONGEST_MESSAGE]}".removesuffix(": ") for c in checks)


def failure(workload: Workload, seen: Observation) -> Stop | None:
    states = _states(workload, seen)
    if rejected := [check for check in states if check["state"] == "Rejected"]:
        message = f"It was rejected by admission check {_listing(rejected)}"
        return Stop(Outcome.EVICTED, Cause("DeactivatedDueToAdmissionCheck", message))
    if retries := [check for check in states if check["state"] == "Retry"]:
        cause = Cause("AdmissionCheck", f"A retry was asked for by admission check {_listing(retries)}")
        return Stop(Outcome.EVICTED, cause, requeue_at=max(filter(None, map(_retry_time, retries)), default=None))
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
    return Cause(AWAITING, f"It has quota, and waits for admission check {_listing(checks)}") if checks else None


def with_updates(workload: Workload, reservation: Reservation, seen: Observation) -> Reservation:
    added: dict[str, Steering] = {}
    for update in (update for check in _states(workload, seen) for update in check.get("podSetUpdates", ())):
        selector, labels, annotations = (
            tuple(update.get(field, {}).items()) for field in ("nodeSelector", "labels", "annotations")
        )
        steering = Steering(selector, tuple(map(Toleration.of, update.get("tolerations", ()))), labels, annotations)
        added[update["name"]] = added.get(update["name"], Steering()) + steering
    assignments = (replace(a, updates=added.get(a.pod_set, Steering())) for a in reservation.assignments)
    return replace(reservation, assignments=tuple(assignments))


# What the Workload shows.


def listed(old: Sequence[Json], names: Sequence[str], now: datetime) -> list[Json]:
    """New checks start as Pending, and dropped ones vanish."""
    known = {check["name"] for check in old}
    fresh = (_moved({"name": name}, "Pending", "", now) for name in names if name not in known)
    return [*(check for check in old if check["name"] in names), *fresh]


def reset(check: Json, now: datetime) -> Json:
    state = check["state"]
    if state == "Pending":
        return check
    count = {"retryCount": check.get("retryCount", 0) + 1} if state == "Retry" else {}
    message = f"Reset to Pending after eviction. Previously: {state}"
    return _moved({"name": check["name"], **count}, "Pending", message, now)


def own_check(check: Json, workload: Workload, reservation: Reservation, now: datetime) -> Json:
    """The MultiKueue check of a workload with quota. It names the attempt in a label for the pods."""
    attempt = workload.live_attempt
    if attempt is None:
        return _moved(check, "Pending", workload.cause.message, now) if workload.search else check
    updates = [{"name": a.pod_set, "labels": {keys.ATTEMPT: attempt.id}} for a in reservation.assignments]
    ready = _moved(check, "Ready", f'The workload was admitted on "{attempt.worker}"', now)
    return (retried(check, workload, now) or ready) | {"podSetUpdates": updates}


def retried(check: Json, workload: Workload, now: datetime) -> Json | None:
    """The MultiKueue check once trouble on the worker has ended the attempt."""
    stop, attempt = workload.stop, workload.attempt
    if not (stop and attempt and stop.cause.reason in ON_WORKER):
        return None
    template = _RETRIES.get(stop.cause.reason)
    return _moved(check, "Retry", template.format(worker=attempt.worker) if template else stop.cause.message, now)


def with_fields(check: Json, fields: Json, now: datetime) -> Json:
    """The transition time moves only when the state does."""
    moves = fields.get("state", check.get("state")) != check.get("state")
    changed = check | fields | ({"lastTransitionTime": timestamp(now)} if moves else {})
    return changed | {"message": changed["message"][:_LONGEST_SHOWN]}


def _moved(check: Json, state: str, message: str, now: datetime) -> Json:
    return with_fields(check, {"state": state, "message": message}, now)
