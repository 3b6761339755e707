"""The prices and budgets of `--load`. None of them can hold a job back, since the load would then stand still."""

from hub.api import keys
from hub.api.extensions.annotations import PRICES
from hub.api.extensions.budgets import COST, BudgetAction
from hub.api.resources import Key
from hub.sandbox.load.plan import GPU, LOCAL_QUEUE, Capacity

FLAVOR_PRICES = {PRICES.key: f"{GPU}=2,cpu=0.03,memory=0.004"}

_MORE_THAN_A_MONTH_IN_HOURS = 800


def annotations_of(queue: Key, capacity: Capacity) -> dict[str, str]:
    gpus = capacity.total
    budgets = {
        # The whole fleet could not spend it.
        Key("", "nlp"): (f"{GPU}={gpus * _MORE_THAN_A_MONTH_IN_HOURS}h/month", BudgetAction.HOLD),
        # It is spent within the first hour, so that there is something to see.
        Key("", "vision"): (f"{COST}={gpus / 4:g}/day", BudgetAction.WARN),
        Key("", "speech"): (f"{COST}={gpus * 20}/week", BudgetAction.WARN),
        Key("robotics", LOCAL_QUEUE): (f"{GPU}={gpus * 2}h/day", BudgetAction.LOWER_PRIORITY),
    }
    if queue not in budgets:
        return {}
    budget, action = budgets[queue]
    return {keys.BUDGET: budget, keys.ON_BUDGET_SPENT: action.value}
