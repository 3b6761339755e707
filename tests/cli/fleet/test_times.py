import time
from datetime import UTC, datetime

import pytest

from hub.api.meta import timestamp
from hub.cli.fleet.times import moment_of, window_of
from hub.errors import ConfigError

NOW = datetime(2030, 1, 10, 12, 0, 0, 500_000, tzinfo=UTC)


@pytest.fixture(autouse=True)
def in_central_europe(monkeypatch):
    with monkeypatch.context() as patches:
        patches.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected", "zone"),
    [
        ("2030-01-31T18:00:00Z", "2030-01-31T18:00:00Z", None),
        ("2030-01-31t18:00:00.9z", "2030-01-31T18:00:00Z", None),
        ("2030-01-31T18:00-05:00", "2030-01-31T23:00:00Z", None),
        (" 2030-01-31\N{NO-BREAK SPACE}18:00:00 UTC\r", "2030-01-31T18:00:00Z", None),
        ("2030-01-31 9:00", "2030-01-31T08:00:00Z", "CET"),
        ("2030-07-01", "2030-06-30T22:00:00Z", "CEST"),
        ("18:00", "2030-01-10T17:00:00Z", "CET"),
        ("9:30", "2030-01-11T08:30:00Z", "CET"),
        ("12:30Z", "2030-01-10T12:30:00Z", None),
        ("Now", "2030-01-10T12:00:00Z", None),
        ("+1h30m", "2030-01-10T13:30:00Z", None),
        ("now + 2d", "2030-01-12T12:00:00Z", None),
        ("in 90s", "2030-01-10T12:01:30Z", None),
    ],
)
def test_a_time_as_people_type_it_and_the_zone_that_was_taken(capsys, text, expected, zone):
    assert timestamp(moment_of(text, NOW)) == expected
    said = capsys.readouterr().err
    assert f"local time, in {zone}:" in said if zone else not said


@pytest.mark.parametrize(
    ("at", "length", "words"),
    [
        ("tomorrow", "1h", "--at: 'tomorrow' is not a time such as"),
        ("", "1h", "--at: '' is not a time"),
        ("31/01/2030", "1h", "is not a time"),
        ("25:00", "1h", "is not a time"),
        ("+2", "1h", "--at: '2' is not a duration"),
        ("2030-03-31 02:30", "1h", "skipped or repeated as the local clocks change"),
        ("2030-10-27 02:30", "1h", "give it with a zone, as 2030-10-27T02:30:00+02:00"),
        ("2030-01-10T11:00:00Z", "4h", "is in the past"),
        ("2030-01-10T11:59:30Z", "10s", "is in the past"),
        ("9999-12-31T23:59:59Z", "1h", "must be in the years"),
        ("0001-01-01", "1h", "--at: "),
        ("now", "4", "--for: '4' is not a duration"),
        ("now", "0s", "--for: '0s' must be from 1s"),
    ],
)
def test_a_window_that_cannot_be_meant_is_refused(at, length, words):
    with pytest.raises(ConfigError) as raised:
        window_of(at, length, NOW)
    assert words in str(raised.value)
