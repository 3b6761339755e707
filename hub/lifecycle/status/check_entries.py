"""The entries that a Workload shows in status.admissionChecks."""

from collections.abc import Sequence
from datetime import datetime

from hub.api import keys
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.lifecycle.model.causes import ON_WORKER, Reason
from hub.lifecycle.model.records import Reservation
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import has_failed

_LONGEST_SHOWN = 32768
_RETRIES = {
    Reason.EVICTED_ON_WORKER: 'Workload evicted on worker cluster: "{worker}", resetting for re-admission. '
    'Previously: "Ready"',
    Reason.OUT_OF_SYNC_ON_WORKER: 'Remote workload on worker cluster "{worker}" is out of sync with its user job, '
    'resetting for re-dispatch, Previously: "Ready"',
    Reason.WORKER_LOST: 'Admitting remote lost, Previously: "Ready"',
    Reason.REMOTE_JOB_DELETED: 'Admitting remote no longer exists, Previously: "Ready"',
}


def listed(old: Sequence[Json], names: Sequence[str], now: datetime) -> list[Json]:
    """New checks start as Pending, and dropped ones vanish."""
    known = {check["name"] for check in old}
    fresh = (_moved({"name": name}, "Pending", "", now) for name in names if name not in known)
    return [*(check for check in old if check["name"] in names), *fresh]


def reset(check: Json, now: datetime) -> Json:
    state = check["state"]
    if state == "Pending":
        return check
    retries = 0 if state == "Ready" else check.get("retryCount", 0) + (state == "Retry")
    kept = {field: check[field] for field in ("name", "requeueAfterSeconds") if field in check}
    message = f"Reset to Pending after eviction. Previously: {state}"
    return _moved(kept | ({"retryCount": retries} if retries else {}), "Pending", message, now)


def own_check(check: Json, workload: Workload, reservation: Reservation, now: datetime) -> Json:
    """The MultiKueue check of a workload with quota. It names the attempt in a label for the pods.

    If another controller has failed it, that stands until the eviction resets it.
    """
    attempt, failed = workload.live_attempt, check if has_failed(check) else None
    if attempt is None:
        return failed or (_moved(check, "Pending", workload.cause.message, now) if workload.search else check)
    updates = [{"name": a.pod_set, "labels": {keys.ATTEMPT: attempt.id}} for a in reservation.assignments]
    ready = _moved(check, "Ready", f'The workload was admitted on "{attempt.worker}"', now)
    return (retried(check, workload, now) or failed or ready) | {"podSetUpdates": updates}


def retried(check: Json, workload: Workload, now: datetime) -> Json | None:
    """The MultiKueue check once trouble on the worker has ended the attempt."""
    eviction, attempt = workload.eviction, workload.attempt
    if not (eviction and attempt and eviction.cause.reason in ON_WORKER):
        return None
    template = _RETRIES.get(eviction.cause.reason)
    return _moved(check, "Retry", template.format(worker=attempt.worker) if template else eviction.cause.message, now)


def with_fields(check: Json, fields: Json, now: datetime) -> Json:
    """The transition time moves only when the state does."""
    moves = fields.get("state", check.get("state")) != check.get("state")
    changed = check | fields | ({"lastTransitionTime": timestamp(now)} if moves else {})
    return changed | {"message": changed["message"][:_LONGEST_SHOWN]}


def _moved(check: Json, state: str, message: str, now: datetime) -> Json:
    return with_fields(check, {"state": state, "message": message}, now)
