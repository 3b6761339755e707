"""What the leader alone knows of workers and offers, as rows for the reports."""

from collections import Counter
from contextlib import suppress
from datetime import datetime

from hub.api import quantity
from hub.api.model import Json
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.connector import WorkerConnector
from hub.errors import InvalidObjectError
from hub.lifecycle.offers.offers import Offer, oldest
from hub.lifecycle.offers.worker_limits import offered_by

# A worker's nodes can name any number of them.
_MOST_RESOURCES = 100


class FleetReport(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._fleet_limits = context.use(FleetLimits)
        self._sent = context.workload_cache.scheduler_cache.worker_usage
        self._rows: dict[str, Json] = {}
        """By worker. That of a connected one stands until something changes there."""
        for topic in (context.topics.worker_changed, context.topics.worker_limits_changed, context.topics.room_changed):
            topic.subscribe(self._outdate)
        context.topics.committed.subscribe(self._committed)

    def workers(self) -> list[Json]:
        for connector in self._connections:
            if connector.session is None or connector.state.worker not in self._rows:
                self._rows[connector.state.worker] = self._worker(connector)
        return [self._rows[connector.state.worker] for connector in self._connections]

    def _outdate(self, worker: str) -> None:
        self._rows.pop(worker, None)

    def _committed(self, committed: Committed) -> None:
        for old, new, _ in committed.changes:
            for sent in (*new.sendings, *(old.sendings if old else ())):
                self._outdate(sent.worker)

    def offers(self, now: datetime) -> list[Json]:
        return [self._offer(offer, now) for offer in self._config_cache.offers]

    def _worker(self, connector: WorkerConnector) -> Json:
        name, session = connector.state.worker, connector.session
        limits, (jobs, used) = self._fleet_limits.of(name), self._live_on(name)
        drain_by, drain_message = self.drain(name)
        inventory = session.nodes.inventory if session and session.sees_room else None
        named = {*used, *(limits.offered or ()), *(+inventory.capacity if inventory else ())}
        resources = [
            {
                "resource": resource,
                "allocatable": inventory.capacity[resource] if inventory else None,
                "requested": inventory.in_use[resource] if inventory else None,
                "used": used[resource],
                "offered": limits.limit(resource),
            }
            for resource in sorted(named)[:_MOST_RESOURCES]
        ]
        return {
            "name": name,
            "nodes": len(inventory.nodes) if inventory else None,
            "jobs": jobs,
            "resources": resources,
            "closed": limits.closed or None,
            "restrictions": (session and session.access.costs()) or None,
            "credential_expires_at": connector.credential_expires_at,
            "drain_by": drain_by,
            "drain_message": drain_message,
        }

    def _live_on(self, worker: str) -> tuple[int, Counter[str]]:
        """The jobs, and what they request. The scheduler's totals also have those that are only aimed at the worker."""
        sent, used = self._sent.requests[worker], Counter(self._sent.usage[worker])
        aimed = sent.keys() - {workload.key for workload in self._workload_cache.live_on(worker)}
        for key in aimed:
            used.subtract(sent[key])
        return len(sent) - len(aimed), +used

    def drain(self, worker: str) -> tuple[datetime | None, str | None]:
        """When jobs there are next requeued, and why."""
        limits, deadline = self._fleet_limits.of(worker), self._fleet_limits.deadline(worker)
        requeued = "and what still runs there is then requeued"
        if limits.maintenance and (deadline is None or limits.maintenance[0].start <= deadline):
            return limits.maintenance[0].start, f"Worker {worker} closes for maintenance, {requeued}"
        if deadline is None:
            return None, None
        if deadline == limits.drain_by:
            return deadline, f"Worker {worker} is being drained, {requeued}"
        return deadline, f"Worker {worker} offers less than is in use, so some of its jobs are then requeued"

    def _offer(self, offer: Offer, now: datetime) -> Json:
        lender = oldest(self._config_cache.foreign_clusters.lookup(offer.cluster_id))
        node = next(iter(self._config_cache.virtual_nodes.lookup(offer.meta.key)), None)
        resources: list[Json] = []
        with suppress(InvalidObjectError):  # Its worker is closed, with this as the reason.
            used = quantity.amounts((node and node.status.get("used")) or {})
            prices = {name: float(quantity.parse(price)) for name, price in (offer.spec.get("prices") or {}).items()}
            resources = [
                {"resource": name, "offered": amount, "used": used.get(name, 0), "price": prices.get(name)}
                for name, amount in offered_by(offer).items()
            ]
        return offer.meta.key._asdict() | {
            "worker": lender.meta.name if lender else None,
            "state": offer.state(now),
            "expires_at": offer.expires_at,
            "resources": resources,
        }
