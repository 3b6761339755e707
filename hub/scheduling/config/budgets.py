"""The budgets that queues declare."""

from collections.abc import Iterable

from hub.api.extensions.annotations import BUDGET, ON_BUDGET_SPENT
from hub.api.extensions.budgets import BudgetAction
from hub.api.meta import Meta
from hub.api.resources import Key, kind_of_queue
from hub.errors import InvalidObjectError
from hub.scheduling.config.policy import QueueBudgets


def budgets_of(queues: Iterable[Meta]) -> dict[Key, QueueBudgets]:
    return {queue.key: _budgets(queue) for queue in queues if BUDGET.key in queue.annotations}


def _budgets(queue: Meta) -> QueueBudgets:
    try:
        action = ON_BUDGET_SPENT.of(queue.annotations) or BudgetAction.HOLD
        return QueueBudgets(BUDGET.of(queue.annotations) or (), action)
    except InvalidObjectError as error:
        kind = kind_of_queue(queue.key)
        return QueueBudgets(fault=f"The budget of {kind} {queue.name} cannot be read: {error}")
