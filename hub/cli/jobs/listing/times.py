"""`--since` and `--until`, as people type them."""

import re
from datetime import UTC, datetime, time, timedelta

from hub.errors import ConfigError

FORMS = "2h or 7d ago, today, yesterday, or 2027-01-31 or '2027-01-31 18:00' in local time"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DAYS_BACK = {"today": 0, "yesterday": 1}


def moment_of(flag: str, text: str, now: datetime, *, ends_a_day: bool = False) -> datetime:
    """A day alone stands for its beginning, or for its end. `hub.config` is not used, as it is slow to import."""
    said = text.strip().lower().removesuffix(" ago")
    try:
        if re.fullmatch(r"([0-9]{1,9}[smhdw])+|now", said):
            parts = re.findall(r"([0-9]+)(.)", said)
            return now - sum((timedelta(**{_UNITS[unit]: int(count)}) for count, unit in parts), timedelta())
        if said in _DAYS_BACK:
            said = str(now.astimezone().date() - timedelta(days=_DAYS_BACK[said]))
        if re.match(r"[0-9]{2}:", said):
            return datetime.combine(now.astimezone().date(), time.fromisoformat(said.upper())).astimezone(UTC)
        is_day = re.fullmatch(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}", said)
        return (datetime.fromisoformat(said.upper()) + timedelta(days=bool(is_day and ends_a_day))).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ConfigError(f"{flag}: {text[:100]!r} is not a time such as {FORMS}") from None
