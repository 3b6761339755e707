"""Work beyond what a worker offers: since when, and which of it must go.

Each reduction of the offers has its own deadline, so a later one neither shortens nor extends the time
that an earlier one gave.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from hub.api.quantity import Amounts
from hub.lifecycle.offers.worker_limits import WorkerLimits

T = TypeVar("T")

_MOST_REDUCTIONS = 100


@dataclass(frozen=True, slots=True)
class Reduction:
    at: datetime
    limits: dict[str, int]
    """For the resources of which more was in use."""


def revised(earlier: Sequence[Reduction], limits: WorkerLimits, usage: Amounts, now: datetime) -> tuple[Reduction, ...]:
    """Those that the usage still exceeds, the oldest first."""
    exceeded = limits.exceeded(usage)
    standing = [each for each in earlier if any(r in exceeded and usage[r] > n for r, n in each.limits.items())]
    lowest = due(standing, exceeded, now)
    if any(resource not in lowest or limit < lowest[resource] for resource, limit in exceeded.items()):
        standing = [*standing[: _MOST_REDUCTIONS - 1], Reduction(now, exceeded)]
    return tuple(standing)


def due(reductions: Sequence[Reduction], current: Amounts, made_by: datetime) -> dict[str, int]:
    """The limits of those made by then, as far as the offers have not grown again."""
    limits: dict[str, int] = {}
    for resource, limit in (entry for each in reductions if each.at <= made_by for entry in each.limits.items()):
        if resource in current:
            limits[resource] = max(min(limit, limits.get(resource, limit)), current[resource])
    return limits


def victims(running: Mapping[T, Amounts], limits: Amounts) -> list[T]:
    """From the first on until the rest is within the limits, and then without those that need not go after all."""
    usage, chosen = Counter[str](), []
    for requests in running.values():
        usage.update(requests)
    for key, requests in running.items():
        if any(requests.get(resource) and usage[resource] > limit for resource, limit in limits.items()):
            usage.subtract(requests)
            chosen.append(key)
    for key in chosen[::-1]:
        if all(usage[resource] + running[key].get(resource, 0) <= limit for resource, limit in limits.items()):
            usage.update(running[key])
            chosen.remove(key)
    return chosen
