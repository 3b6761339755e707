"""The reports on the backlog."""

from hub.api.model import Json
from hub.lifecycle.model.backlog import GroupState
from hub.lifecycle.model.records import State
from hub.server.reports.backlog_job import wait_for_cap
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import backlog

_MOST_ITEMS = 10_000
_USUAL_ITEMS = 50
_STATES = (*(state.value for state in GroupState), State.SUSPENDED.value)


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
        states = request.choices("state", _STATES) or [state for state in _STATES if state != GroupState.CANCELLED]
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await backlog.jobs(transaction, scope, request.text("submission"), states, limit + 1)
        return {"items": [job | wait_for_cap(job) for job in found[:limit]], "more": len(found) > limit}


def _limit(request: UserRequest) -> int:
    return request.number("limit", 1, _MOST_ITEMS) or _USUAL_ITEMS
