"""`--at` and `--for`, as people type them."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING

from hub.cli.terminal.output import note
from hub.errors import ConfigError

if TYPE_CHECKING:
    from hub.api.extensions.periods import Period

FORMS = "2027-01-31T18:00:00Z, '2027-01-31 18:00' or 18:00 in local time, now, or +2h"
_JUST_NOW = timedelta(minutes=1)


def window_of(at: str, length: str, now: datetime) -> "Period":
    from hub.api.extensions import periods
    from hub.api.meta import timestamp

    start = moment_of(at, now)
    try:
        window = periods.Period(start, start + periods.length_of(length.strip()))
    except ValueError as error:
        raise ConfigError(f"--for: {error}") from None
    if start < now - _JUST_NOW or window.end <= now:
        raise ConfigError(f"--at: {timestamp(start)} is in the past; give a later time, or now")
    return window


def moment_of(text: str, now: datetime) -> datetime:
    """In UTC and in whole seconds. Of a time without a zone, it says how that was taken."""
    from hub.api.extensions import periods

    try:
        moment = _parsed(" ".join(text.split()), now)
        return periods.start_of((moment if moment.tzinfo else _in_local_zone(moment)).isoformat())
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"--at: {error}") from None


def _parsed(text: str, now: datetime) -> datetime:
    from hub.config import duration

    if text.lower() == "now":
        return now
    if relative := re.fullmatch(r"(?:(?:now ?)?\+ ?|in )(.+)", text.lower()):
        return now + duration(relative[1])
    spelt = re.sub(r" ?UTC$", "Z", text.upper())
    spelt = re.sub(r"(^| )(\d:)", r"\g<1>0\2", spelt)
    try:
        if re.match(r"\d\d:\d\d", spelt):
            return _next(time.fromisoformat(spelt), now)
        return datetime.fromisoformat(spelt)
    except ValueError:
        raise ValueError(f"{text[:100]!r} is not a time such as {FORMS}") from None


def _next(time_of_day: time, now: datetime) -> datetime:
    today = datetime.combine(now.astimezone(time_of_day.tzinfo).date(), time_of_day)
    return today if today.astimezone(UTC) >= now - _JUST_NOW else today + timedelta(days=1)


def _in_local_zone(naive: datetime) -> datetime:
    moment, other = naive.astimezone(), naive.replace(fold=1).astimezone()
    if moment != other:
        raise ValueError(
            f"{naive} is skipped or repeated as the local clocks change; give it with a zone, as {moment.isoformat()}"
        )
    note(f"--at is taken as local time, in {moment.tzname()}: {moment.isoformat()}")
    return moment
