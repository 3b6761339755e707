"""The report `usage`: resource-hours."""

from datetime import UTC, datetime

from aiohttp import web

from hub.api.model import Json
from hub.controllers.state.config_cache import ConfigCache
from hub.server.aggregated import failure
from hub.server.reports.fleet import resource_names
from hub.server.reports.fleet.own_queues import visible_queues
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import usage
from hub.store.queries.rows import Scope

_MOST_USAGE_ROWS = 100_000
_USUAL_DAYS = 30
_MOST_NAMED = 20


class Usage:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database

    async def usage(self, request: UserRequest) -> Json:
        scope, label = await request.viewer.required_scope(request.namespace), request.text("label")
        groups = request.choices("by", [*usage.GROUPS, usage.LABEL])
        if bool(label) != (usage.LABEL in groups):
            raise failure(web.HTTPBadRequest, "to group by a label, give its key")
        if label and (kept := self._config_cache.config.history.usage_labels) is not None and label not in kept:
            raise failure(web.HTTPBadRequest, f"no totals are kept for the label {label}; see history.usageLabels")
        last = request.day("to") or datetime.now(UTC).date()
        first = request.day("from") or last.fromordinal(max(1, last.toordinal() - _USUAL_DAYS + 1))
        if first > last:
            raise failure(web.HTTPBadRequest, f"the first day, {first}, is after the last, {last}")
        resource = await self._resource(request, scope)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await usage.usage(
                transaction, scope, (first, last), groups, label=label, resource=resource, limit=_MOST_USAGE_ROWS + 1
            )
        if len(found) > _MOST_USAGE_ROWS:
            raise failure(web.HTTPBadRequest, f"that is over {_MOST_USAGE_ROWS} rows; ask for fewer days or groups")
        return {"from": first, "to": last, "resource": resource, "items": found}

    async def _resource(self, request: UserRequest, scope: Scope) -> str | None:
        """It must have quota in one of the viewer's queues, or have been used by their jobs."""
        if not (said := request.text("resource")):
            return None
        known = resource_names.of_queues(self._config_cache, await visible_queues(self._config_cache, request))
        if said not in known:
            async with self._database.aside(STATEMENT_SECONDS) as transaction:
                known |= await usage.resources(transaction, scope)
        if resource := resource_names.meant(said, known):
            return resource
        listed = ", ".join(sorted(known)[:_MOST_NAMED])
        raise failure(web.HTTPBadRequest, f"there is no resource {said!r} in your queues or jobs; choose from {listed}")
