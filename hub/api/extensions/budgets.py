"""Prices and budgets, as admins write them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from fractions import Fraction

from hub.api import quantity
from hub.api.extensions.syntax import (
    between_commas_or_lines,
)

COST = "cost"
"""The measure of a budget in money. Any other measure is a resource, counted in hours."""

_MOST_PRICES = 64
_MOST_BUDGETS = 16
_RESOURCE = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9][-A-Za-z0-9_.]{0,62}")
_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,9})?|\.[0-9]{1,9}")
_PLAINLY = "digits with a decimal point at most, such as 2.5: no currency, no sign, up to 12 digits and 9 decimals"


class BudgetAction(StrEnum):
    """What a spent budget does."""

    HOLD = "Hold"
    WARN = "Warn"
    LOWER_PRIORITY = "LowerPriority"
    STOP = "Stop"


class BudgetPeriod(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    def around(self, now: datetime) -> tuple[datetime, datetime]:
        """Its start and its end, at midnight UTC. A week begins on Monday."""
        midnight = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if self is BudgetPeriod.DAY:
            return midnight, midnight + timedelta(days=1)
        if self is BudgetPeriod.WEEK:
            monday = midnight - timedelta(days=midnight.weekday())
            return monday, monday + timedelta(days=7)
        first = midnight.replace(day=1)
        return first, (first + timedelta(days=31)).replace(day=1)


@dataclass(frozen=True, slots=True)
class Budget:
    measure: str
    period: BudgetPeriod
    amount: Fraction
    """Money, or hours of one core, device or GiB."""


def is_resource_name(name: str) -> bool:
    return name != COST and _RESOURCE.fullmatch(name) is not None


def parse_prices(text: str) -> dict[str, Fraction]:
    """By resource, for an hour of one core, device or GiB."""
    prices = {}
    for resource, value in _entries(text, "nvidia.com/gpu=2.5,cpu=0.03", _MOST_PRICES):
        if resource in prices:
            raise ValueError(f"{resource} has two prices")
        prices[_resource(resource)] = _number(value, f"the price of {resource}")
    return prices


def parse_budgets(text: str) -> tuple[Budget, ...]:
    budgets: dict[tuple[str, str], Budget] = {}
    for measure, value in _entries(text, "nvidia.com/gpu=5000h/month,cost=300/day", _MOST_BUDGETS):
        amount, _, period = (part.strip() for part in value.partition("/"))
        if period not in tuple(BudgetPeriod):
            raise ValueError(f"the budget for {measure} must end in /day, /week or /month")
        if (measure, period) in budgets:
            raise ValueError(f"{measure} has two budgets for a {period}")
        if measure != COST and not amount.endswith("h"):
            raise ValueError(f"the budget for {measure} must be in hours, as 5000h/{period}; money is {COST}=…")
        number = amount if measure == COST else amount.removesuffix("h").rstrip()
        budgets[measure, period] = Budget(
            measure if measure == COST else _resource(measure),
            BudgetPeriod(period),
            _number(number, f"the budget for {measure}"),
        )
    return tuple(budgets.values())


def parse_action(text: str) -> BudgetAction:
    if text.strip() not in tuple(BudgetAction):
        raise ValueError(f"{text[:100]!r} must be one of {', '.join(BudgetAction)}")
    return BudgetAction(text.strip())


def _entries(text: str, example: str, most: int) -> Iterator[tuple[str, str]]:
    if split_number := re.search(r"=\s*([0-9]+,[0-9]+)", text):
        raise ValueError(f"{split_number[1][:100]!r} has a comma, which separates entries; write 5000 or 2.5")
    entries = between_commas_or_lines(text)
    if len(entries) > most:
        raise ValueError(f"it has {len(entries)} entries, and may have {most}")
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not (name and equals) or "=" in value:
            raise ValueError(f"{entry[:100]!r} must be one NAME=VALUE, with commas between them, as in {example}")
        yield name[:320], value


def _resource(name: str) -> str:
    if not is_resource_name(name):
        raise ValueError(f"{name!r} is not the name of a resource, such as cpu or nvidia.com/gpu")
    if "/" not in name and name != "cpu" and not quantity.counts_bytes(name):
        raise ValueError(f"no pod can request {name!r}; a device has its vendor's prefix, as nvidia.com/gpu")
    return name


def _number(text: str, what: str) -> Fraction:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{what} is {text[:100]!r}, and must be {_PLAINLY}")
    return Fraction(text)
