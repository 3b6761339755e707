"""The reports `trends` and `line`, on all ClusterQueues or on those of the viewer's namespace."""

from datetime import UTC, datetime, timedelta

from aiohttp import web

from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES
from hub.controllers.state.config_cache import ConfigCache
from hub.server.aggregated import failure
from hub.server.reports.fleet import resource_names
from hub.server.reports.fleet.own_queues import visible_queues
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries.queues import line, trends

_MOST_IN_LINE = 100
_USUAL_IN_LINE = 10


class Queues:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database

    async def trends(self, request: UserRequest) -> Json:
        queue, visible = request.text("queue"), await self._visible(request)
        span = timedelta(seconds=request.number("seconds", 60, 10**8) or 3600)
        said = request.text("resource") or "cpu"
        # The samples may be of a resource that no queue has any longer.
        resource = resource_names.meant(said, resource_names.of_queues(self._config_cache, visible)) or said
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await trends.trends(transaction, [queue] if queue else visible, resource, span, datetime.now(UTC))
            return found | await trends.wait_summary(transaction, visible, span, datetime.now(UTC))

    async def line(self, request: UserRequest) -> Json:
        scope, queue = await request.viewer.required_scope(request.namespace), request.text("queue")
        await self._visible(request)
        if not queue:
            raise failure(web.HTTPBadRequest, "queue must name a ClusterQueue")
        if queue not in self._config_cache.policy.cluster_queues:
            raise failure(web.HTTPNotFound, f'there is no ClusterQueue "{queue}"')
        limit = request.number("limit", 1, _MOST_IN_LINE) or _USUAL_IN_LINE
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            return {"queue": queue, **await line.head(transaction, scope, queue, limit)}

    async def _visible(self, request: UserRequest) -> list[str] | None:
        """Refuses one who may see no queue, or not the one that they ask about."""
        visible, queue = await visible_queues(self._config_cache, request), request.text("queue")
        if visible is not None and not (queue in visible if queue else visible):
            await request.viewer.require("list", CLUSTER_QUEUES)
        return visible
