from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

import pytest

from hub.api.extensions.budgets import Budget, BudgetPeriod, parse_action, parse_budgets, parse_prices

GPU = "nvidia.com/gpu"


@pytest.mark.parametrize(
    "text",
    [
        "nvidia.com/gpu=2.5,cpu=0.03",
        " nvidia.com/gpu = 2.50 , cpu = .03, ",
        "nvidia.com/gpu=2.5\r\ncpu=0.03\r\n",
        "nvidia.com/gpu=2.5,\u00a0cpu=0.03",
    ],
)
def test_prices_are_read_exactly_however_they_are_spaced(text):
    assert parse_prices(text) == {GPU: Fraction(5, 2), "cpu": Fraction(3, 100)}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("nvidia.com/gpu=2,5", "'2,5' has a comma"),
        ("nvidia.com/gpu=$2.5", "no currency"),
        ("cpu=-1", "no sign"),
        ("cpu=1e999999", "must be digits"),
        ("cpu=0.0000000001", "9 decimals"),
        ("cpu=", "the price of cpu is ''"),
        ("cpu: 1", "must be one NAME=VALUE"),
        ("cpu=1 memory=2", "with commas between them"),
        ("cpu=1,cpu=2", "cpu has two prices"),
        ("gpu=1", "no pod can request 'gpu'"),
        ("cost=1", "not the name of a resource"),
        ("cpu=1," * 65, "may have 64"),
    ],
)
def test_a_wrong_price_is_refused_with_its_cause(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_prices(text)


def test_budgets_are_in_hours_or_money():
    assert parse_budgets("nvidia.com/gpu=5000h/month, cost = 0.5 / day\nnvidia.com/gpu=0 h/week\n") == (
        Budget(GPU, BudgetPeriod.MONTH, Fraction(5000)),
        Budget("cost", BudgetPeriod.DAY, Fraction(1, 2)),
        Budget(GPU, BudgetPeriod.WEEK, Fraction(0)),
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("nvidia.com/gpu=5,000h/month", "'5,000' has a comma"),
        ("nvidia.com/gpu=5000/month", "must be in hours, as 5000h/month"),
        ("nvidia.com/gpu=5000h", "must end in /day, /week or /month"),
        ("nvidia.com/gpu=5000h/year", "must end in /day, /week or /month"),
        ("nvidia.com/gpu=5kh/month", "must be digits"),
        ("cost=100h/month", "the budget for cost is '100h'"),
        ("cost=€100/month", "no currency"),
        ("5000h/month", "must be one NAME=VALUE"),
        ("cpu=1h/day,cpu=2h/day", "cpu has two budgets for a day"),
        ("gpu=1h/day", "no pod can request 'gpu'"),
    ],
)
def test_a_wrong_budget_is_refused_with_its_cause(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_budgets(text)


def test_an_unknown_action_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="Hold, Warn, LowerPriority, Stop"):
        parse_action("kill")


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("day", (2028, 2, 29), (2028, 3, 1)),
        ("week", (2028, 2, 28), (2028, 3, 6)),
        ("month", (2028, 2, 1), (2028, 3, 1)),
    ],
)
def test_periods_go_by_utc(period, start, end):
    now = datetime(2028, 3, 1, 1, tzinfo=timezone(timedelta(hours=2)))
    assert BudgetPeriod(period).around(now) == (datetime(*start, tzinfo=UTC), datetime(*end, tzinfo=UTC))
