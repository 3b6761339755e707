"""What the budgets of its two queues make of a workload."""

from dataclasses import replace
from typing import NamedTuple

from hub.api.extensions.budgets import COST, BudgetAction
from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.phases import AdmittedWithoutJob
from hub.lifecycle.model.records import Demand
from hub.lifecycle.model.workload import Workload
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


_UNRESTRICTED = Enforcement()


def enforcement(ledger: Ledger, workload: Workload, demand: Demand, cluster_queue: str | None) -> Enforcement:
    """`demand` is what it asks for now, and `cluster_queue` is where that leads."""
    charged_to = workload.reservation.cluster_queue if workload.reservation else cluster_queue
    queues = (Key(workload.key.namespace, demand.local_queue), Key("", charged_to or ""))
    if not (declared := [queue for queue in queues if queue in ledger.declared]):
        return _UNRESTRICTED
    counts = (count for queue in declared for count in ledger.counts.get(queue, ()))
    spent = [count for count in counts if count.state is BudgetState.SPENT and _concerns(count, demand)]
    fault = next(filter(None, (ledger.declared[queue].fault for queue in declared)), None)
    hold = Cause(Reason.INVALID_BUDGET, fault) if fault else _cause(spent, BudgetAction.HOLD, BudgetAction.STOP)
    lowers_priority = any(count.action is BudgetAction.LOWER_PRIORITY for count in spent)
    if workload.job_kind and isinstance(workload.phase, AdmittedWithoutJob):
        # Its Workload was admitted before the job joined it, perhaps long before.
        return Enforcement(hold, hold, lowers_priority)
    if workload.reservation and not ledger.is_confirmed:
        # Or the hub's downtime could have it stopped or preempted.
        return Enforcement(hold, None, lowers_priority and workload.demand.lowered_from is not None)
    return Enforcement(hold, _cause(spent, BudgetAction.STOP), lowers_priority)


def lowered(priority: int) -> int:
    return as_priority(priority - PRIORITY_PENALTY)


def with_lower_priority(demand: Demand) -> Demand:
    return replace(demand, priority=lowered(demand.priority), lowered_from=demand.priority)


def _concerns(count: BudgetCount, demand: Demand) -> bool:
    """A budget in hours concerns only what requests its resource."""
    measure = count.budget.measure
    if measure == COST:
        return True
    return any(resource == measure and amount for each in demand.pod_sets for resource, amount in each.requests)


def _cause(spent: list[BudgetCount], *actions: BudgetAction) -> Cause | None:
    """That of the budget which renews last, since the workload has to wait for that one."""
    last = max((count for count in spent if count.action in actions), key=lambda count: count.renews_at, default=None)
    return Cause(Reason.BUDGET_SPENT, last.message) if last else None
