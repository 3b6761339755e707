"""A job of the backlog, in the shape that the reports on one job expect of a workload."""

from collections import Counter
from contextlib import suppress
from enum import StrEnum

import orjson

from hub.api import quantity
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs.pods.requests import pod_requests, rounded
from hub.jobs.registry import JobKinds
from hub.lifecycle.model.backlog import Cap, GroupState, job_id
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import State
from hub.scheduling.estimates.estimate import Basis, Estimate

_ESTIMATE = Estimate(Basis.IN_BACKLOG)
_PRIVATE = ("manifest", "submissionId", "changedAt", "maxRunning")


class BacklogReason(StrEnum):
    """Why a job is in the backlog, in the place of a workload's reason."""

    WAITING = "InBacklog"
    HELD = "HeldInBacklog"
    REFUSED = "RefusedInBacklog"
    CANCELLED = "CancelledInBacklog"


def as_workload(job: Json, kinds: JobKinds) -> Json:
    state, reason, message = _standing(job)
    pods, total, is_cancelled = 0, Counter[str](), state is State.DELETED
    if kind := kinds.get(job["jobKind"]):
        with suppress(InvalidObjectError):
            for role in kind.roles(orjson.loads(job["manifest"])):
                pods += role.pods
                requests = rounded(pod_requests(role.template["spec"]))
                total.update({name: role.pods * amount for name, amount in requests})
    return {name: value for name, value in job.items() if name not in _PRIVATE} | {
        "id": job_id(job["submissionId"], job["number"]),
        "name": None,
        "state": state,
        "reason": reason,
        "message": message,
        "endedAt": job["changedAt"] if is_cancelled else None,
        "attempts": 0,
        "loweredFrom": None,
        "pods": pods,
        "requestedPods": pods,
        "requests": {name: quantity.text(name, amount) for name, amount in sorted((+total).items())},
        **dict.fromkeys(("worker", "startedAt", "labels", "closed", "sourceUid", "drainBy", "drainMessage")),
        **dict.fromkeys(("timeLimitSeconds", "reservedStart", "reservedWorker", "estimatedStart", "estimatedAt")),
        "estimateBasis": None if is_cancelled else _ESTIMATE.basis,
        "estimateMessage": None if is_cancelled else _ESTIMATE.message,
    }


def wait_for_cap(job: Json) -> Json:
    """Its `reason` and `message`, if nothing keeps it in the backlog but its submission's cap."""
    if job["state"] != GroupState.WAITING or job["message"] or job["maxRunning"] is None:
        return {}
    return {"reason": Reason.MAX_RUNNING, "message": Cap(job["maxRunning"], ()).message}


def _standing(job: Json) -> tuple[State, str, str]:
    if job["state"] == State.SUSPENDED:
        return State.SUSPENDED, job["reason"], job["message"]
    if job["state"] == GroupState.CANCELLED:
        return State.DELETED, BacklogReason.CANCELLED, job["message"] or "It was cancelled in the backlog"
    if job["state"] != GroupState.WAITING:
        return State.INADMISSIBLE, BacklogReason[GroupState(job["state"]).name], job["message"]
    if job["message"]:
        return State.INADMISSIBLE, BacklogReason.WAITING, job["message"]
    if capped := wait_for_cap(job):
        return State.PENDING, capped["reason"], capped["message"]
    return State.PENDING, BacklogReason.WAITING, "It is in the backlog, and is created on the manager as its turn nears"
