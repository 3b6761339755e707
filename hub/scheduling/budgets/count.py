"""How one budget stands. Between changes to its queue's jobs it rises evenly, so no timer has to keep it current."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from fractions import Fraction
from typing import NamedTuple

from hub.api.extensions.budgets import COST, Budget, BudgetAction, BudgetPeriod
from hub.api.meta import readable_time
from hub.api.resources import Key, kind_of_queue
from hub.api.wording import budget_figure
from hub.scheduling.budgets.runs import hours


class BudgetState(StrEnum):
    WITHIN = "within"
    NEARLY_SPENT = "nearly_spent"
    SPENT = "spent"


class BudgetKey(NamedTuple):
    queue: Key
    """A ClusterQueue has no namespace."""
    measure: str
    period: BudgetPeriod


@dataclass(frozen=True, slots=True)
class BudgetCount:
    queue: Key
    budget: Budget
    action: BudgetAction
    counted_at: datetime
    spent: Fraction
    """In the period of `counted_at`, until then."""
    per_hour: Fraction
    """What its running jobs add."""
    state: BudgetState = BudgetState.WITHIN
    message: str = ""
    """The figures as they were when it entered that state. It is empty within the budget."""
    alerted: BudgetState = BudgetState.WITHIN
    """The state that people have been told of."""

    @property
    def key(self) -> BudgetKey:
        return BudgetKey(self.queue, self.budget.measure, self.budget.period)

    @property
    def period_start(self) -> datetime:
        return self.budget.period.around(self.counted_at)[0]

    @property
    def renews_at(self) -> datetime:
        return self.budget.period.around(self.counted_at)[1]

    @property
    def runs_out_at(self) -> datetime | None:
        """At the pace of its running jobs, or the period's mean if that is faster. None if it lasts, or is spent."""
        elapsed = hours(self.counted_at - self.period_start)
        return self._reaches(self.budget.amount, max(self.per_hour, self.spent / elapsed if elapsed else Fraction()))

    def at(self, now: datetime) -> "BudgetCount":
        """For a time within its period."""
        if now <= self.counted_at:
            return self
        return replace(self, counted_at=now, spent=self.spent + self.per_hour * hours(now - self.counted_at))

    def judged(self, nearly: Fraction) -> "BudgetCount":
        """`nearly` is the part from which it is nearly spent."""
        if self.spent >= self.budget.amount:
            state = BudgetState.SPENT
        else:
            state = BudgetState.NEARLY_SPENT if self.spent >= nearly * self.budget.amount else BudgetState.WITHIN
        return self if state is self.state else replace(self, state=state, message=self._told(state))

    def changes_at(self, nearly: Fraction) -> datetime:
        """When it enters another state or period, if its jobs stay as they are."""
        marks = (self._reaches(part * self.budget.amount, self.per_hour) for part in (nearly, Fraction(1)))
        return min(filter(None, marks), default=self.renews_at)

    def _reaches(self, amount: Fraction, per_hour: Fraction) -> datetime | None:
        if not self.spent < amount < self.spent + per_hour * hours(self.renews_at - self.counted_at):
            return None
        return self.counted_at + timedelta(microseconds=math.ceil((amount - self.spent) / per_hour * 3_600_000_000))

    def _told(self, state: BudgetState) -> str:
        if state is BudgetState.WITHIN:
            return ""
        budget, kind = self.budget, kind_of_queue(self.queue)
        figures = f"{budget_figure(float(self.spent))} of {budget_figure(float(budget.amount))}"
        used = f"a cost of {figures}" if budget.measure == COST else f"{figures} hours of {budget.measure}"
        return (
            f"The budget of {kind} {self.queue.name} for this {budget.period} is {state.replace('_', ' ')}: {used} "
            f"by {readable_time(self.counted_at)}. "
            f"It renews on {self.renews_at:%Y-%m-%d} at 00:00 UTC"
        )
