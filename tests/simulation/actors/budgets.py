"""What an admin does who sets prices and budgets. The seed begins shortly before the end of a day and a month."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

from hub.api import keys
from hub.api.extensions import annotations
from tests.simulation.infrastructure.api_server import RefusedError
from tests.simulation.world import OFFER, TEAMS

_ACTIONS = ("Hold", "Hold", "Hold", "Stop", "Stop", "LowerPriority", "Warn")
_PRICES = ("0.5", "1", "2.25")
_PLENTY = "1000"


@dataclass(frozen=True)
class Budget:
    team: str
    is_local: bool
    measure: str
    period: str
    amount: str
    action: str

    @property
    def key(self):
        return (self.team, "queue") if self.is_local else ("", self.team)

    @property
    def holds(self):
        return self.action in ("Hold", "Stop")

    def __str__(self):
        return f"{self.measure}={self.amount}{'h' * (self.measure != 'cost')}/{self.period}"


def head_start(random):
    """How long before midnight the seed begins."""
    return timedelta(seconds=random.randint(5, 25))


def declare(world, budget):
    changes = {keys.BUDGET: str(budget), keys.ON_BUDGET_SPENT: budget.action}
    plural = "localqueues" if budget.is_local else "clusterqueues"
    world.manager.api.patch(plural, budget.key, {"metadata": {"annotations": changes}})
    world.tell("admin", f"gives {'/'.join(filter(None, budget.key))} the budget {budget}, to {budget.action}")


def set_price(world, price):
    changes = {annotations.PRICES.key: f"cpu={price}"}
    world.manager.api.patch("resourceflavors", ("", "default"), {"metadata": {"annotations": changes}})
    world.tell("admin", f"prices a CPU at {price}")


class Budgets:
    def __init__(self, world):
        self._world = world
        self._random = random = world.random
        self.are_raised = False
        self.declared = [
            self._drawn(team, is_local)
            for team in TEAMS
            for is_local in random.choice(([False], [True], [False, True]))
        ]
        for budget in self.declared:
            declare(world, budget)
        set_price(world, random.choice(_PRICES))

    async def work(self, seconds):
        for _ in range(3):
            await asyncio.sleep(self._random.uniform(0, seconds / 3))
            price = self._random.choice(_PRICES)
            if self._random.random() < 0.5:
                set_price(self._world, price)
            else:
                with suppress(RefusedError):
                    self._world.manager.api.patch("resourceoffers", OFFER, {"spec": {"prices": {"cpu": price}}})
                    self._world.tell("lender", f"prices a CPU at {price}")

    async def mend(self):
        """Once the faults are over and midnight has passed, the budgets are raised so that every job can end."""
        if not self.are_raised and self._world.loop.now().year == 2030 and self._world.loop.now().second > 5:
            self.are_raised = True
            for budget in self.declared:
                declare(self._world, Budget(**vars(budget) | {"amount": _PLENTY}))

    def _drawn(self, team, is_local):
        random = self._random
        amount = f"{float(Fraction(random.randint(1, 12), 3600)):.6f}"
        measure, period = random.choice(("cpu", "cost")), random.choice(("day", "week", "month"))
        return Budget(team, is_local, measure, period, amount, random.choice(_ACTIONS))
