"""The reports on the fleet, and on many workloads at once."""


from aiohttp import web

from hub.api.model import Json
from hub.controllers.state.config_cache import ConfigCache
from hub.lifecycle.model.records import State
from hub.server.aggregated import failure
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import workloads

_MOST_WORDS = 5
_JOBS_NAMED = 10
_MOST_WORKLOADS = 1000
_MOST_USAGE_ROWS = 100_000
_USUAL_DAYS = 30


class Overviews:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database

    async def workloads(self, request: UserRequest) -> Json:
        scope = await request.viewer.required_scope(request.namespace)
        words, states = request.text("search").split(), request.choices("state", list(State))
        if len(words) > _MOST_WORDS:
            raise failure(web.HTTPBadRequest, f"search for at most {_MOST_WORDS} words")
        limit = request.number("limit", 1, _MOST_WORKLOADS) or 50
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await workloads.search(transaction, scope, words, states, request.text("queue"), limit + 1)
        return {"items": found[:limit], "more": len(found) > limit}
