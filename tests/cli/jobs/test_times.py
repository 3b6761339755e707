import time
from datetime import UTC, datetime

import pytest

from hub.cli.jobs.listing.times import moment_of
from hub.errors import ConfigError

NOW = datetime(2027, 1, 31, 23, 30, tzinfo=UTC)


@pytest.fixture(autouse=True)
def two_hours_east(monkeypatch):
    monkeypatch.setenv("TZ", "EET-2")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "since", "until"),
    [
        ("1h30m", "01-31 22:00", "01-31 22:00"),
        ("7d ago", "01-24 23:30", "01-24 23:30"),
        ("Today", "01-31 22:00", "02-01 22:00"),
        ("2027-01-10", "01-09 22:00", "01-10 22:00"),
        ("2027-01-10 18:00", "01-10 16:00", "01-10 16:00"),
        ("2027-01-10T18:00:00Z", "01-10 18:00", "01-10 18:00"),
        ("01:00", "01-31 23:00", "01-31 23:00"),
    ],
)
def test_times_are_local_and_a_day_counts_whole(text, since, until):
    found = [moment_of("", text, NOW, ends_a_day=ends) for ends in (False, True)]
    assert [f"{each:%m-%d %H:%M}" for each in found] == [since, until]


@pytest.mark.parametrize("text", ["", "5", "last week", "999999999w", "2027-02-30"])
def test_anything_else_is_refused(text):
    with pytest.raises(ConfigError, match=r"--since: .* is not a time such as"):
        moment_of("--since", text, NOW)
