"""Times and amounts, short enough for a table."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from hub.api.wording import counted
from hub.cli.terminal.output import Coloured

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_COLOURS = {
    **dict.fromkeys(("running", "succeeded"), "green"),
    **dict.fromkeys(("pending", "reserved", "admitted", "stopping", "preempted", "evicted", "warning"), "yellow"),
    **dict.fromkeys(("failed", "inadmissible", "lost", "refused", "error"), "red"),
}


def state(word: str) -> Coloured:
    return Coloured(word, _COLOURS.get(word))


def verb(state: str) -> str:
    """What goes between a job and its state, in a sentence."""
    return {"succeeded": "has", "failed": "has", "deleted": "was", "refused": "was"}.get(state, "is")


def jobs(count: int) -> str:
    return counted(count, "job")


def priority(job: dict[str, Any]) -> str:
    own = job.get("loweredFrom")
    return str(job["priority"]) + ("" if own is None else f" (lowered from {own} by a spent budget)")


def span(start: str | None, end: str | None = None) -> str | None:
    """Without an `end`, until now."""
    if start is None:
        return None
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return duration(max(0, int((until - datetime.fromisoformat(start)).total_seconds())))


def from_now(time: str) -> str:
    seconds = int((datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds())
    if seconds == 0:
        return "now"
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
    number = f"{value:.0f}" if value >= 100 else f"{value:.2f}".rstrip("0").removesuffix(".")
    return f"{number}Gi" if in_bytes else number


def devices_first(resource: str) -> tuple[bool, str]:
    return "/" not in resource, resource


def short_names(resources: Iterable[str]) -> dict[str, str]:
    """Without the domain, unless only that tells two apart."""
    short = {name: name.rpartition("/")[2] for name in resources}
    namesakes = Counter(short.values())
    return {name: word if namesakes[word] == 1 else name for name, word in short.items()}


def shares(entries: list[dict[str, Any]], whole: str, *, wide: bool) -> str | None:
    """Use against a limit, from one entry for each resource: devices, cpu and memory, and if `wide` the rest."""
    names, parts = short_names(entry["resource"] for entry in entries), []
    for entry in sorted(entries, key=lambda each: devices_first(each["resource"])):
        name = entry["resource"]
        if wide or "/" in name or name in ("cpu", "memory") or entry.get("borrowed"):
            share = "/".join(amount(name, entry[field]) for field in ("used", whole) if entry[field] is not None)
            borrowed = f" ({amount(name, entry['borrowed'])} borrowed)" if entry.get("borrowed") else ""
            parts.append(f"{name if wide else names[name]} {share}{borrowed}")
    return ", ".join(parts) or None
