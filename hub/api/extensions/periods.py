"""Spans of time as manifests give them: a Reservation's window, and a worker's maintenance windows."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from hub.api.extensions.syntax import (
    between_commas_or_lines,
)
from hub.api.meta import timestamp
from hub.config import duration

MOST_PERIODS = 100
_YEARS = range(1970, 2200)
_SECOND = timedelta(seconds=1)
_LONGEST = timedelta(days=3650)


class Period(NamedTuple):
    start: datetime
    end: datetime
    """The first moment that is outside it."""

    def __str__(self) -> str:
        return f"from {timestamp(self.start)} until {timestamp(self.end)}"


def moment(text: str) -> datetime:
    if not re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", text):
        raise ValueError(f"{text[:100]!r} is not a time such as 2027-01-31T18:00:00Z")
    return datetime.fromisoformat(text).astimezone(UTC)


def start_of(text: str) -> datetime:
    """In whole seconds, as it is shown, and far from where sums of times would overflow."""
    if re.match(r"\d{4}-", text) and int(text[:4]) not in _YEARS:
        raise ValueError(f"{text[:100]!r} must be in the years {_YEARS[0]} to {_YEARS[-1]}")
    return moment(text.upper()).replace(microsecond=0)


def length_of(text: str) -> timedelta:
    if not _SECOND <= (length := duration(text[:100])) <= _LONGEST:
        raise ValueError(f"{text[:100]!r} must be from 1s to 3650d")
    return length // _SECOND * _SECOND


def length_text(length: timedelta) -> str:
    """Such as 1d12h."""
    minutes, seconds = divmod(length.seconds, 60)
    parts = zip((length.days, *divmod(minutes, 60), seconds), "dhms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def parse(text: str) -> tuple[Period, ...]:
    """Entries of the form START/DURATION or START/END, between commas or on lines of their own."""
    entries = between_commas_or_lines(text)
    if len(entries) > MOST_PERIODS:
        raise ValueError(f"it has {len(entries)} windows, and may have at most {MOST_PERIODS}")
    return tuple(sorted(set(map(_period, entries))))


def _period(entry: str) -> Period:
    first, slash, second = map(str.strip, entry.partition("/"))
    if not slash:
        raise ValueError(f"{entry[:100]!r} is not a window such as 2027-01-31T18:00:00Z/4h")
    start = start_of(first)
    end = start_of(second) if ":" in second else start + length_of(second)
    if end <= start:
        raise ValueError(f"{entry[:100]!r} must end after it starts")
    return Period(start, end)


def text_of(periods: Iterable[Period]) -> str:
    return ", ".join(f"{timestamp(start)}/{length_text(end - start)}" for start, end in sorted(periods))


def merged(periods: Iterable[Period]) -> tuple[Period, ...]:
    """The same times, in order, with those that touch or overlap as one."""
    found: list[Period] = []
    for period in sorted(periods):
        if found and period.start <= found[-1].end:
            found[-1] = Period(found[-1].start, max(found[-1].end, period.end))
        else:
            found.append(period)
    return tuple(found)
