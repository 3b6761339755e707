"""Keeps the ledger for the cycle: loads it, and tells it the budgets and prices that admins and offers declare.

Only the cycle calls what changes the ledger. So a new price begins between two decisions, and is stored no later than
the end of any attempt that it applies to.
"""

from contextlib import suppress
from datetime import datetime
from fractions import Fraction

from hub import clock
from hub.api import resources
from hub.api.extensions.annotations import PRICES
from hub.api.extensions.budgets import is_resource_name
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.workers.connections import Connections
from hub.errors import InvalidObjectError
from hub.lifecycle.transitions.observation import Reachability
from hub.scheduling.budgets.ledger import Ledger
from hub.scheduling.budgets.prices import PriceList, PriceSource
from hub.scheduling.config.policy import Policy
from hub.store.state.ledger import load_ledger


class Budgets(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fleet_limits = context.use(FleetLimits)
        self._connections = context.use(Connections)
        self._nearly = Fraction(self._config.budgets.nearly_spent_percent, 100)
        self._changed: set[PriceList] = set()
        self.ledger = Ledger(self._nearly)
        """It can be one commit ahead of Postgres."""
        context.topics.config_changed.subscribe(self._config_changed)
        context.topics.worker_limits_changed.subscribe(self._limits_changed)

    async def load(self) -> None:
        async with self._lease.transaction() as transaction:
            self.ledger = await load_ledger(transaction, self._nearly, self._workload_cache, clock.now())
        self._changed |= {PriceList(PriceSource.FLAVOR, each.meta.name) for each in self._config_cache.flavors}
        self._changed |= {PriceList(PriceSource.OFFER, each.meta.name) for each in self._config_cache.workers}

    def begin_cycle(self, policy: Policy, now: datetime) -> None:
        if policy.budgets is not self.ledger.declared:
            self.ledger.declare_budgets(policy.budgets)
        changed, self._changed = self._changed, set()
        for price_list in sorted(changed):
            if (amounts := self._declared(price_list)) is not None:
                self.ledger.declare_prices(price_list, amounts, now)

    def awaits_workers(self) -> bool:
        """Since the term began. A worker that has not answered yet may show that its jobs ended long ago."""
        in_use = () if self.ledger.is_confirmed else self._workload_cache.workers_in_use()
        return any(each.reach is Reachability.CONNECTING for each in map(self._connections.connector, in_use) if each)

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource is resources.RESOURCE_FLAVORS:
            self._changed.add(PriceList(PriceSource.FLAVOR, change.meta.name))
        elif change.resource is resources.MULTIKUEUE_CLUSTERS:  # Its offers may have come before it.
            self._limits_changed(change.meta.name)

    def _limits_changed(self, worker: str) -> None:
        self._changed.add(PriceList(PriceSource.OFFER, worker))

    def _declared(self, price_list: PriceList) -> dict[str, Fraction] | None:
        """None leaves its prices as they are, for the jobs that still run under a flavor or an offer that is gone."""
        if price_list.source is PriceSource.OFFER:
            limits = self._fleet_limits.of(price_list.name)
            if limits.has_lapsed_offers or not self._config_cache.workers.named(price_list.name):
                return None
            return {resource: price for resource, price in limits.prices.items() if is_resource_name(resource)}
        if flavor := self._config_cache.flavors.named(price_list.name):
            with suppress(InvalidObjectError):
                return PRICES.of(flavor.meta.annotations) or {}
        return None
