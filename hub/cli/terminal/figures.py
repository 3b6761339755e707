"""Times and amounts, short enough for a table."""

from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from hub.cli.terminal.output import Coloured

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_COLOURS = {
    **dict.fromkeys(("running", "succeeded"), "green"),
    **dict.fromkeys(("pending", "reserved", "admitted", "stopping", "preempted", "evicted", "warning"), "yellow"),
    **dict.fromkeys(("failed", "inadmissible", "lost", "refused", "error"), "red"),
}


def state(word: str) -> Coloured:
    return Coloured(word, _COLOURS.get(word))


def jobs(count: int) -> str:
    return f"{count:,} job{'s' * (count != 1)}"


def span(start: str | None, end: str | None = None) -> str | None:
    """Without an `end`, until now."""
    if start is None:
        return None
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return duration(max(0, int((until - datetime.fromisoformat(start)).total_seconds())))


def from_now(time: str) -> str:
    seconds = int((datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds())
    return f"in {duration(seconds)}" if seconds > 0 else f"due for {duration(-seconds)}"


def duration(seconds: int) -> str:
    """In its two largest units."""
    for (unit, size), (smaller, part) in pairwise(_UNITS):
        if seconds >= size:
            rest = seconds % size // part
            return f"{seconds // size}{unit}{f'{rest}{smaller}' if rest else ''}"
    return f"{seconds}s"


def moment(time: str | None) -> str | None:
    try:
        return time and f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError):  # An Event's time is a worker's text.
        return time


def amount(resource: str, value: float) -> str:
    """Reports give bytes as GiB."""
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return f"{value:.{0 if value >= 100 else 2}f}".removesuffix(".00") + "Gi" * in_bytes


def shares(entries: list[dict[str, Any]], whole: str, *, wide: bool) -> str | None:
    """Use against a limit, summed by resource: devices first, then cpu and memory, and if `wide` the rest."""
    totals: dict[str, tuple[float, float | None]] = {}
    for entry in entries:
        used, limit = totals.get(entry["resource"], (0, None))
        totals[entry["resource"]] = (
            used + entry["used"],
            limit if entry[whole] is None else (limit or 0) + entry[whole],
        )
    shown = [name for name in totals if wide or "/" in name or name in ("cpu", "memory")]
    parts = (
        f"{name if wide else name.rpartition('/')[2]} "
        + "/".join(amount(name, value) for value in totals[name] if value is not None)
        for name in sorted(shown, key=lambda name: ("/" not in name, name))
    )
    return ", ".join(parts) or None
