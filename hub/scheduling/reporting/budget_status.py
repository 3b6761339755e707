"""How a queue's budgets are put into words. No figure here moves by itself, so running jobs cause no write."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from hub.api import conditions
from hub.api.conditions import Verdict
from hub.api.extensions.budgets import COST, Budget, BudgetAction
from hub.api.model import Json
from hub.lifecycle.model.causes import Reason
from hub.scheduling.budgets.count import BudgetCount, BudgetState
from hub.scheduling.config.policy import QueueBudgets

WITHIN_BUDGET = "WithinBudget"
EFFECTS = {
    BudgetAction.HOLD: "new jobs are held back",
    BudgetAction.WARN: "jobs run as before",
    BudgetAction.LOWER_PRIORITY: "jobs have a lower priority",
    BudgetAction.STOP: "running jobs are stopped and new ones held back",
}
"""Of a spent budget."""
UNREADABLE_EFFECT = "The queue admits nothing until that is mended"


def with_budgets(
    listed: list[Json], declared: QueueBudgets | None, counts: Sequence[BudgetCount], generation: int, now: datetime
) -> list[Json]:
    """The queue's conditions. Until a new budget is counted they stay as they are."""
    if declared is None or not (declared.budgets or declared.fault):
        return [condition for condition in listed if condition["type"] != WITHIN_BUDGET]
    if declared.fault:
        verdict = Verdict(False, Reason.INVALID_BUDGET, f"{declared.fault}. {UNREADABLE_EFFECT}")
    elif {(count.budget, count.action) for count in counts} == {(each, declared.action) for each in declared.budgets}:
        verdict = _verdict(sorted(counts, key=lambda count: count.key), declared.action)
    else:
        return listed
    return conditions.with_condition(listed, WITHIN_BUDGET, verdict, now, generation)


def _verdict(counts: Sequence[BudgetCount], action: BudgetAction) -> Verdict:
    spent, nearly = (
        ". ".join(count.message for count in counts if count.state is state)
        for state in (BudgetState.SPENT, BudgetState.NEARLY_SPENT)
    )
    if spent:
        return Verdict(False, Reason.BUDGET_SPENT, f"{spent}. Until then, {EFFECTS[action]}")
    outlook = f"Once it is spent, {EFFECTS[action]}"
    if nearly:
        return Verdict(True, "BudgetNearlySpent", f"{nearly}. {outlook}")
    amounts = " and ".join(_described(count.budget) for count in counts)
    return Verdict(True, WITHIN_BUDGET, f"It is within its budget of {amounts}. {outlook}")


def _described(budget: Budget) -> str:
    amount = f"{Decimal(budget.amount.numerator) / budget.amount.denominator:,f}"
    unit = "in money" if budget.measure == COST else f"hours of {budget.measure}"
    return f"{amount} {unit} a {budget.period}"
