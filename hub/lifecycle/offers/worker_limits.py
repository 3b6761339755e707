"""What a worker's owners let the hub do there: by its MultiKueueCluster, and by its offers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from fractions import Fraction

from hub.api import quantity
from hub.api.extensions import annotations, periods
from hub.api.extensions.annotations import NodeShape
from hub.api.extensions.periods import Period
from hub.api.meta import Meta, timestamp
from hub.api.quantity import Amounts
from hub.errors import InvalidObjectError
from hub.lifecycle.offers.offers import LiqoObject, Offer


@dataclass(frozen=True, slots=True)
class WorkerLimits:
    labels: Mapping[str, str] = field(default_factory=dict)
    closed: str = ""
    """Why it takes no new work."""
    drain_by: datetime | None = None
    offered: Amounts | None = None
    """None if it has no ForeignCluster, and so is usable in full."""
    offers_nothing: bool = False
    grace: timedelta = timedelta()
    """How long work may go on beyond what is offered."""
    prices: Mapping[str, Fraction] = field(default_factory=dict)
    """For an hour of one core, device or GiB."""
    has_lapsed_offers: bool = False
    """It has a ForeignCluster, and its offers have ended or cannot be read."""
    shapes: tuple[NodeShape, ...] = ()
    copies: bool = False
    cordoned: bool = False
    """Its own annotations close it, whatever its offers say. A maintenance window does not count, since that ends."""
    maintenance: tuple[Period, ...] = ()
    """In order."""
    in_maintenance: bool = False

    def limit(self, resource: str) -> int | None:
        """As in a ResourceQuota, what an offer leaves out is not limited. But devices must be offered."""
        if self.offered is None:
            return None
        return self.offered.get(resource, 0 if "/" in resource or self.offers_nothing else None)

    def exceeded(self, usage: Amounts) -> dict[str, int]:
        """The limits that it is over."""
        return {r: limit for r, amount in usage.items() if (limit := self.limit(r)) is not None and amount > limit}

    def price(self, amounts: Amounts) -> float:
        return sum([float(price) * quantity.in_units(r, amounts.get(r, 0)) for r, price in self.prices.items()])


def offered_by(holder: LiqoObject) -> dict[str, int]:
    hard = (holder.spec.get("resourceQuota") or {}).get("hard") or {}
    named = {resource.removeprefix("requests."): value for resource, value in hard.items()}
    return {resource: max(0, quantity.round_down(resource, quantity.parse(v))) for resource, v in named.items()}


def own_limits(worker: Meta) -> WorkerLimits:
    given = worker.annotations
    try:
        drain_by = annotations.DRAIN_BY.of(given)
        closed = "it is being drained" if drain_by else ""
        if not closed and annotations.CORDONED.of(given):
            closed = "it is cordoned"
        shapes, copies = annotations.NODE_SHAPES.of(given) or (), bool(annotations.COPY_DEPENDENCIES.of(given))
        windows = periods.merged(annotations.MAINTENANCE.of(given) or ())
    except InvalidObjectError as error:
        return WorkerLimits(worker.labels, f"its MultiKueueCluster is invalid: {error}", cordoned=True)
    return WorkerLimits(
        worker.labels, closed, drain_by, shapes=shapes, copies=copies, cordoned=bool(closed), maintenance=windows
    )


def as_of(limits: WorkerLimits, now: datetime) -> WorkerLimits:
    """Without the maintenance windows that are over. One that has begun is a drain whose deadline has come."""
    windows = tuple(window for window in limits.maintenance if now < window.end)
    if not windows or now < windows[0].start:
        return replace(limits, maintenance=windows)
    start, end = windows[0]
    return replace(
        limits,
        closed=limits.closed or f"it is in maintenance until {timestamp(end)}",
        drain_by=min(start, limits.drain_by or start),
        maintenance=windows,
        in_maintenance=True,
    )


def with_offers(
    limits: WorkerLimits, live: Sequence[Offer], ending: Sequence[LiqoObject], grace: timedelta
) -> WorkerLimits:
    """For a worker with a ForeignCluster. An offer that cannot be read closes it to new work, and stops none."""
    offered, labels, shapes = Counter[str](), dict[str, str](), limits.shapes
    prices: dict[str, Fraction] = {}
    quotas: list[Amounts] = []
    try:
        timeouts = [annotations.DRAIN_TIMEOUT.of(each.meta.annotations) for each in ending or live]
        for offer in live:
            offered.update(amounts := offered_by(offer))
            quotas += [amounts] if amounts else []
            labels |= offer.spec.get("labels") or {}
            shapes += annotations.NODE_SHAPES.of(offer.meta.annotations) or ()
            for resource, price in (offer.spec.get("prices") or {}).items():
                prices[resource] = max(quantity.parse(price), prices.get(resource, Fraction()))
    except InvalidObjectError as error:
        return replace(limits, closed=f"one of its offers is invalid: {error}", has_lapsed_offers=True)
    return replace(
        limits,
        labels=labels | dict(limits.labels),
        closed=limits.closed or ("" if live else "it has no accepted offer"),
        offered={r: n for r, n in offered.items() if "/" in r or all(r in each for each in quotas)},
        offers_nothing=not quotas,
        grace=min((grace if timeout is None else timeout for timeout in timeouts), default=grace),
        prices=prices,
        has_lapsed_offers=not live,
        shapes=shapes,
    )


def closed_message(why: str, jobs: int, deadline: datetime | None) -> str:
    """Of a worker's condition `Closed`. Released commands read it, so it cannot be reworded."""
    message = f"It gets no new jobs, since {why}"
    if jobs:
        message += f"; {jobs} are left"
    if jobs and deadline:
        message += f", to be requeued at {timestamp(deadline)}"
    return message
