"""The reports on the fleet, and on many workloads at once."""

from datetime import UTC, datetime, timedelta

from aiohttp import web

from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, MULTIKUEUE_CLUSTERS, RESERVATIONS, RESOURCE_OFFERS
from hub.controllers.state.config_cache import ConfigCache
from hub.lifecycle.model.records import State
from hub.server.aggregated import failure
from hub.server.reports import calendar
from hub.server.reports.trouble import NAMED_BY_JOB, WORKER_ALARMS, trouble
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database
from hub.store.queries import fleet, usage, workloads
from hub.store.queries.rows import attach

_MOST_WORDS = 5
_JOBS_NAMED = 10
_MOST_WORKLOADS = 1000
_MOST_USAGE_ROWS = 100_000
_USUAL_DAYS = 30


class Overviews:
    def __init__(self, config_cache: ConfigCache, database: Database) -> None:
        self._config_cache = config_cache
        self._database = database

    async def status(self, request: UserRequest) -> Json:
        """A part that the viewer may not see is null. `otherwise` is the namespace for one who may not see all."""
        viewer, namespace = request.viewer, request.namespace
        scope = await viewer.scope(namespace)
        if scope is None and not namespace and (namespace := request.text("otherwise")):
            scope = await viewer.scope(namespace)
        sees_workers, sees_queues, sees_offers = [
            await viewer.may("list", each) for each in (MULTIKUEUE_CLUSTERS, CLUSTER_QUEUES, RESOURCE_OFFERS)
        ]
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            status = {
                "user": viewer.name,
                "namespace": namespace or None,
                "leading": await fleet.has_leader(transaction),
                "workers": await fleet.workers(transaction) if sees_workers else None,
                "queues": await fleet.queues(transaction) if sees_queues else None,
                "workloads": await workloads.open_counts(transaction, scope) if scope else None,
            }
            offers = await fleet.offers(transaction) if sees_offers else []
            jobs = await workloads.with_reason(transaction, scope, NAMED_BY_JOB, _JOBS_NAMED) if scope else []
        alarms = [
            (worker.meta.name, found)
            for worker in (self._config_cache.workers if sees_workers else ())
            for found in worker.status.get("conditions") or ()
            if found["type"] in WORKER_ALARMS
        ]
        now, workers = datetime.now(UTC), (worker.meta for worker in self._config_cache.workers)
        reservations = calendar.reservations(self._config_cache.reservations, now)
        status["reservations"] = reservations if await viewer.may("list", RESERVATIONS) else None
        status["maintenance"] = calendar.maintenance(workers, now) if sees_workers else None
        return status | {"trouble": trouble(status, offers, alarms, jobs, now)}

    async def trends(self, request: UserRequest) -> Json:
        await request.viewer.require("list", CLUSTER_QUEUES)
        span = timedelta(seconds=request.number("seconds", 60, 10**8) or 3600)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            return await fleet.trends(
                transaction, request.text("queue"), request.text("resource") or "cpu", span, datetime.now(UTC)
            )

    async def workers(self, request: UserRequest) -> Json:
        await request.viewer.require("list", MULTIKUEUE_CLUSTERS)
        sees_offers = await request.viewer.may("list", RESOURCE_OFFERS)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await fleet.workers(transaction)
            attach(found, "history", await fleet.connection_history(transaction), "cluster")
            return {"items": found, "offers": await fleet.offers(transaction) if sees_offers else None}

    async def workloads(self, request: UserRequest) -> Json:
        scope = await request.viewer.required_scope(request.namespace)
        words, states = request.text("search").split(), request.choices("state", list(State))
        if len(words) > _MOST_WORDS:
            raise failure(web.HTTPBadRequest, f"search for at most {_MOST_WORDS} words")
        limit = request.number("limit", 1, _MOST_WORKLOADS) or 50
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await workloads.search(transaction, scope, words, states, request.text("queue"), limit + 1)
        return {"items": found[:limit], "more": len(found) > limit}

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
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await usage.usage(
                transaction,
                scope,
                (first, last),
                groups,
                label=label,
                resource=request.text("resource"),
                limit=_MOST_USAGE_ROWS + 1,
            )
        if len(found) > _MOST_USAGE_ROWS:
            raise failure(web.HTTPBadRequest, f"that is over {_MOST_USAGE_ROWS} rows; ask for fewer days or groups")
        return {"from": first, "to": last, "items": found}
