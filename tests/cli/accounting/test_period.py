from datetime import UTC, date, datetime

import pytest

from hub.cli.accounting import period
from hub.cli.terminal import money
from hub.errors import ConfigError


class NewYear(datetime):
    @classmethod
    def now(cls, tz):
        return datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("month", "first", "last"),
    [
        ("2028-02", date(2028, 2, 1), date(2028, 2, 29)),
        ("2026-4", date(2026, 4, 1), date(2026, 4, 30)),
        ("this", date(2026, 1, 1), date(2026, 1, 31)),
        ("last", date(2025, 12, 1), date(2025, 12, 31)),
    ],
)
def test_a_month_is_all_of_its_days(monkeypatch, month, first, last):
    monkeypatch.setattr(period, "datetime", NewYear)
    assert period.days_of(None, None, month) == {"from": first, "to": last}


@pytest.mark.parametrize("month", ["2026-13", "2026-01-31", "0000-01", "January", ""])
def test_what_is_no_month_is_refused(month):
    with pytest.raises(ConfigError, match="--month must be a month, such as 2026-01"):
        period.days_of(None, None, month)


def test_a_month_does_not_go_with_days():
    with pytest.raises(ConfigError, match="either --month, or --from and --to"):
        period.days_of("7d", None, "this")


def test_only_what_is_free_shows_as_0():
    costs = (None, "0", "0.004", "0.125", "999999999999999.995")
    assert [money.shown(cost, exact=False) for cost in costs] == ["unpriced", "0.00", "<0.01", "0.13", f"{10**15}.00"]
