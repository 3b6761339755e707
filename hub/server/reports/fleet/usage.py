"""The reports `usage` and `waste`: resource-hours, what they cost, and what came of them."""

from aiohttp import web

from hub.api.model import Json
from hub.controllers.state.config_cache import ConfigCache
from hub.server.aggregated import failure
from hub.server.reports.fleet import resource_names
from hub.server.reports.fleet.own_queues import visible_queues
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries.accounting import money, usage, waste
from hub.store.queries.rows import Scope

_MOST_USAGE_ROWS = 100_000
_MOST_NAMED = 20
_USUAL_JOBS, _MOST_JOBS = 10, 1000


class Usage:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database

    async def usage(self, request: UserRequest) -> Json:
        scope, label = await request.viewer.required_scope(request.namespace), request.text("label")
        groups, with_costs = request.choices("by", [*usage.GROUPS, usage.LABEL]), request.flag("cost")
        if bool(label) != (usage.LABEL in groups):
            raise failure(web.HTTPBadRequest, "to group by a label, give its key")
        if label and (kept := self._config_cache.config.history.usage_labels) is not None and label not in kept:
            raise failure(web.HTTPBadRequest, f"no totals are kept for the label {label}; see history.usageLabels")
        days, resource, limit = request.days(), await self._resource(request, scope), _MOST_USAGE_ROWS + 1
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await usage.usage(
                transaction, scope, days, groups, label=label, resource=resource, limit=limit, with_costs=with_costs
            )
        if len(found) > _MOST_USAGE_ROWS:
            raise failure(web.HTTPBadRequest, f"that is over {_MOST_USAGE_ROWS} rows; ask for fewer days or groups")
        answer = {"from": days[0], "to": days[1], "resource": resource, "items": found}
        if with_costs:
            return answer | {"items": money.with_text(found), "total": money.total(found, ["cost", "lostCost"])}
        return answer

    async def waste(self, request: UserRequest) -> Json:
        scope, days = await request.viewer.required_scope(request.namespace), request.days()
        order = next(iter(request.choices("sort", waste.ORDERS)), "wasted")
        limit = _USUAL_JOBS if (asked := request.number("limit", 0, _MOST_JOBS)) is None else asked
        resource = await self._resource(request, scope)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            outcomes, readiness = await waste.by_outcome_and_by_readiness(transaction, scope, days, resource)
            jobs = await waste.jobs(transaction, scope, days, order, limit)
        return {
            "from": days[0],
            "to": days[1],
            "resource": resource,
            "outcomes": money.with_text(outcomes),
            "readiness": money.with_text(readiness),
            "total": money.total(outcomes, ["cost", "lostCost", "heldCost", "wastedCost"]),
            "jobs": money.with_text(jobs),
        }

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
