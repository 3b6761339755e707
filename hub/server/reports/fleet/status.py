"""The reports `status` and `workers`: the fleet as it is now."""

from collections import defaultdict
from datetime import UTC, datetime

from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, LOCAL_QUEUES, MULTIKUEUE_CLUSTERS, RESERVATIONS, RESOURCE_OFFERS
from hub.controllers.state.config_cache import ConfigCache
from hub.install.membership.findings import ROUTE
from hub.lifecycle.model.records import State
from hub.server.reports.clusters import Clusters
from hub.server.reports.fleet import calendar, own_queues
from hub.server.reports.fleet.budgets import BudgetScope
from hub.server.reports.fleet.trouble.entries import Visible
from hub.server.reports.fleet.trouble.fleet import of_fleet
from hub.server.reports.fleet.trouble.sources import SOURCES
from hub.server.reports.fleet.worker_checks import WorkerChecks
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.store.db.database import Database, Transaction
from hub.store.queries import fleet
from hub.store.queries.accounting import budgets
from hub.store.queries.queues import counts
from hub.store.queries.rows import Scope, attach


class Status:
    def __init__(self, config_cache: ConfigCache, database: Database, clusters: Clusters) -> None:
        self._config_cache = config_cache
        self._database = database
        self._worker_checks = WorkerChecks(clusters)

    async def status(self, request: UserRequest) -> Json:
        """A part that the viewer may not see is null. `otherwise` is the namespace for one who may not see all."""
        viewer, namespace, config_cache = request.viewer, request.namespace, self._config_cache
        home, scope = namespace or request.text("otherwise"), await viewer.scope(namespace)
        if scope is None and not namespace and (namespace := home):
            scope = await viewer.scope(namespace)
        sees_workers, sees_queues, sees_offers, sees_reservations = [
            await viewer.may("list", each)
            for each in (MULTIKUEUE_CLUSTERS, CLUSTER_QUEUES, RESOURCE_OFFERS, RESERVATIONS)
        ]
        sees_own = home and await viewer.may("list", LOCAL_QUEUES, home)
        budget_scope = await BudgetScope.of(viewer, config_cache, request.namespace, home)
        # The errors name queues and namespaces.
        sees_routes = sees_workers and all([await viewer.may("list", each) for each in ROUTE])
        errors, now = await self._worker_checks.errors() if sees_routes else [], datetime.now(UTC)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            workers = await fleet.workers(transaction) if sees_workers else None
            status: Json = {
                "user": viewer.name,
                "namespace": namespace or None,
                "leading": await fleet.has_leader(transaction),
                "workers": workers,
                "workersChecked": errors is not None if sees_routes else None,
                "capacity": None if workers is None else _capacity(workers),
                "queues": await _queues(transaction) if sees_queues else None,
                "localQueues": await own_queues.local_queues(transaction, config_cache, home) if sees_own else None,
                "budgets": await budget_scope.budgets(transaction, config_cache.policy),
                "workloads": await counts.open_counts(transaction, scope) if scope else None,
                "teams": await counts.counts_by(transaction, scope, "namespace", "cluster_queue") if scope else None,
            }
            offers = await fleet.offers(transaction) if sees_offers else []
            held = await budgets.held_back(transaction, scope) if scope and _any_inadmissible(status) else []
            visible = Visible(status, scope, budget_scope, held, config_cache, now)
            stored = [entry for source in SOURCES for entry in await source(transaction, visible)]
        declared = list(config_cache.workers) if sees_workers else []
        status["reservations"] = calendar.reservations(config_cache.reservations, now) if sees_reservations else None
        status["maintenance"] = calendar.maintenance((each.meta for each in declared), now) if sees_workers else None
        found = [*of_fleet(status, declared, errors or (), offers, now), *stored]
        return status | {"trouble": sorted(found, key=lambda entry: entry["severity"])}

    async def workers(self, request: UserRequest) -> Json:
        await request.viewer.require("list", MULTIKUEUE_CLUSTERS)
        sees_offers = await request.viewer.may("list", RESOURCE_OFFERS)
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            found = await fleet.workers(transaction)
            attach(found, "history", await fleet.connection_history(transaction), "cluster")
            return {"items": found, "offers": await fleet.offers(transaction) if sees_offers else None}


def _any_inadmissible(status: Json) -> bool:
    return any(group["state"] == State.INADMISSIBLE for group in status["workloads"])


async def _queues(transaction: Transaction) -> list[Json]:
    waits = await counts.counts_by(transaction, Scope(None), "cluster_queue")
    since = {each["clusterQueue"]: each["waitingSince"] for each in waits}
    return [queue | {"waitingSince": since.get(queue["name"])} for queue in await fleet.queues(transaction)]


def _capacity(workers: list[Json]) -> list[Json]:
    """Of a worker whose size is unknown, only what is in use is known to be usable."""
    totals: dict[str, dict[str, float]] = defaultdict(lambda: {"used": 0, "usable": 0, "usedOnUnusable": 0})
    for worker in workers:
        for entry in worker["resources"]:
            total = totals[entry["resource"]]
            if worker["active"] and not worker["closed"]:
                total["used"] += entry["used"]
                total["usable"] += entry["used"] if entry["usable"] is None else entry["usable"]
            else:
                total["usedOnUnusable"] += entry["used"]
    return [{"resource": resource, **total} for resource, total in sorted(totals.items())]
