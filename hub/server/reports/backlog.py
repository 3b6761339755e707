"""The reports on the backlog."""

from collections import Counter
from contextlib import suppress

import orjson

from hub.api import quantity
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs.pods.requests import pod_requests, rounded
from hub.jobs.registry import JobKinds
from hub.lifecycle.model.backlog import GroupState, job_id
from hub.lifecycle.model.records import State
from hub.scheduling.estimates.estimate import Basis, Estimate
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import backlog

_MOST_ITEMS = 10_000
_USUAL_ITEMS = 50
_WAITING = "It is in the backlog, and is created on the manager as its turn nears"
_ESTIMATE = Estimate(Basis.IN_BACKLOG)


class BacklogReports:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def submissions(self, request: UserRequest) -> Json:
        scope, limit = await request.viewer.required_scope(request.namespace), _limit(request)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await backlog.submissions(transaction, scope, request.text("submission"), limit + 1)
        return {"items": found[:limit], "more": len(found) > limit}

    async def jobs(self, request: UserRequest) -> Json:
        scope, limit = await request.viewer.required_scope(request.namespace), _limit(request)
        states = request.choices("state", list(GroupState)) or [
            s.value for s in GroupState if s is not GroupState.CANCELLED
        ]
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await backlog.jobs(transaction, scope, request.text("submission"), states, limit + 1)
        return {"items": found[:limit], "more": len(found) > limit}


def _limit(request: UserRequest) -> int:
    return request.number("limit", 1, _MOST_ITEMS) or _USUAL_ITEMS


def as_workload(job: Json, kinds: JobKinds) -> Json:
    """What the reports on one job need to know of it."""
    is_cancelled, is_hindered = job["state"] == GroupState.CANCELLED, bool(job["message"])
    pods, total = 0, Counter[str]()
    if kind := kinds.get(job["jobKind"]):
        with suppress(InvalidObjectError):
            for role in kind.roles(orjson.loads(job["manifest"])):
                pods += role.pods
                total.update(
                    {name: role.pods * amount for name, amount in rounded(pod_requests(role.template["spec"]))}
                )
    return {name: value for name, value in job.items() if name not in ("manifest", "submissionId", "changedAt")} | {
        "id": job_id(job["submissionId"], job["number"]),
        "name": None,
        "state": State.DELETED if is_cancelled else State.INADMISSIBLE if is_hindered else State.PENDING,
        "reason": "InBacklog" if job["state"] == GroupState.WAITING else f"{job['state'].capitalize()}InBacklog",
        "message": job["message"] or _WAITING,
        "endedAt": job["changedAt"] if is_cancelled else None,
        "attempts": 0,
        "pods": pods,
        "requests": {name: quantity.text(name, amount) for name, amount in sorted((+total).items())},
        **dict.fromkeys(("worker", "startedAt", "labels", "closed", "sourceUid")),
        **dict.fromkeys(("timeLimitSeconds", "reservedStart", "reservedWorker", "estimatedStart", "estimatedAt")),
        "estimateBasis": None if is_cancelled else _ESTIMATE.basis,
        "estimateMessage": None if is_cancelled else _ESTIMATE.message,
    }
