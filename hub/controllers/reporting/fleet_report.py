"""What the leader alone knows of workers and offers, as rows for the reports."""

from contextlib import suppress
from datetime import datetime

from hub.api import quantity
from hub.api.model import Json
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.runtime.controller import Context, Controller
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

    def workers(self) -> list[Json]:
        return [self._worker(connector) for connector in self._connections]

    def offers(self, now: datetime) -> list[Json]:
        return [self._offer(offer, now) for offer in self._config_cache.offers]

    def _worker(self, connector: WorkerConnector) -> Json:
        name, session = connector.state.worker, connector.session
        limits, used = self._fleet_limits.of(name), +self._sent.usage[name]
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
            "jobs": len(self._sent.requests[name]),
            "resources": resources,
            "closed": limits.closed or None,
            "restrictions": (session and session.access.costs()) or None,
            "credential_expires_at": connector.credential_expires_at,
        }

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
