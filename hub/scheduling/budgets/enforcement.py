"""What the budgets of its two queues make of a workload."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from hub.api.budgets import COST, BudgetAction
from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Demand
from hub.scheduling.budgets.count import BudgetCount, BudgetState
from hub.scheduling.budgets.ledger import Ledger
from hub.scheduling.config.demand import as_priority

PRIORITY_PENALTY = 1_000_000_000
"""The highest value that a user's PriorityClass can have."""


class Enforcement(NamedTuple):
    hold: Cause | None = None
    """Why it may neither be admitted nor grow."""
    stop: Cause | None = None
    lowers_priority: bool = False


UNRESTRICTED = Enforcement()


def enforcement(ledger: Ledger, queues: Iterable[Key], demand: Demand | None) -> Enforcement:
    """A budget in hours concerns only what requests its resource. Without a `demand`, every budget counts."""
    declared = [queue for queue in queues if queue in ledger.declared]
    if not declared:
        return UNRESTRICTED
    counts = (count for queue in declared for count in ledger.counts.get(queue, ()))
    spent = [count for count in counts if count.state is BudgetState.SPENT and _concerns(count, demand)]
    fault = next(filter(None, (ledger.declared[queue].fault for queue in declared)), None)
    return Enforcement(
        Cause(Reason.INVALID_BUDGET, fault) if fault else _cause(spent, BudgetAction.HOLD, BudgetAction.STOP),
        _cause(spent, BudgetAction.STOP),
        any(count.action is BudgetAction.LOWER_PRIORITY for count in spent),
    )


def lowered(priority: int) -> int:
    return as_priority(priority - PRIORITY_PENALTY)


def with_lower_priority(demand: Demand) -> Demand:
    return replace(demand, priority=lowered(demand.priority), lowered_from=demand.priority)


def _concerns(count: BudgetCount, demand: Demand | None) -> bool:
    measure = count.budget.measure
    if measure == COST or demand is None:
        return True
    return any(resource == measure and amount for each in demand.pod_sets for resource, amount in each.requests)


def _cause(spent: list[BudgetCount], *actions: BudgetAction) -> Cause | None:
    """That of the budget which renews last, since the workload has to wait for that one."""
    last = max((count for count in spent if count.action in actions), key=lambda count: count.renews_at, default=None)
    return Cause(Reason.BUDGET_SPENT, last.message) if last else None
