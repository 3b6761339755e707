"""Quota and nodes that are kept for someone during a window: by a reserved start, or by a Reservation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from hub.api.quantity import Amounts
from hub.lifecycle.model.records import ReservedStart
from hub.scheduling.cache.pending_queue import EquivalenceClass, SortKey
from hub.scheduling.config.policy import Window
from hub.scheduling.nodes.plans import Plan
from hub.scheduling.quota.cohorts import Charges

TIME_TO_STOP = timedelta(seconds=30)
"""What a victim is taken to need. It is Kubernetes' default grace period."""
_STEP = timedelta(seconds=30)


class Kept(NamedTuple):
    """On one worker."""

    nodes: Plan
    total: Amounts
    """What counts against its offers."""


@dataclass(frozen=True, slots=True)
class Booking:
    window: Window
    cluster_queue: str
    charges: Charges
    workers: tuple[str, ...]
    """Those on which it may keep something."""
    kept: Callable[[], Mapping[str, Kept]]
    """By worker. It can be costly to work out, so it is asked for only when nodes matter."""
    what: str
    """For other tenants to read, so it names no job."""
    job: SortKey | None = None
    """Whose reserved start it is. None for a Reservation, towards which its queue's own use counts."""
    borrows: bool = False

    @classmethod
    def of_start(cls, start: ReservedStart, equivalence_class: EquivalenceClass, job: SortKey, now: datetime) -> Self:
        """One that is due keeps its place for as long as it waits for others to stop."""
        nodes: Plan = {node: dict(amounts) for node, amounts in start.nodes}
        kept = {start.worker: Kept(nodes, dict(start.requests))} if start.worker else {}
        when = "" if start.is_open_ended else f" for {shown(start.at)}"
        return cls(
            Window(max(start.at, now), run_from(in_steps(start.at, now), job).end),
            equivalence_class.cluster_queue,
            {(charge.flavor, charge.resource): charge.amount for charge in start.charges},
            tuple(kept),
            lambda: kept,
            f"a start in ClusterQueue {equivalence_class.cluster_queue} is reserved{when}",
            job,
            start.borrows,
        )


class OwnClaim(NamedTuple):
    """The room of the preemptor that is being judged."""

    booking: Booking
    is_settled: bool
    """Its victims are evicted, so the room is its own just as if it had been admitted."""


def run_from(start: datetime, job: SortKey) -> Window:
    return Window(start, start + timedelta(seconds=job.time_limit))


def in_steps(since: datetime, now: datetime) -> datetime:
    """When to expect what has been due `since` then. If that followed the clock, later starts would never rest."""
    return since + max(0, math.ceil((now - since) / _STEP)) * _STEP


def shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
