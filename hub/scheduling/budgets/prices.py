"""Prices over time. A change ends one price and begins another, and so never alters the past."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple


class PriceSource(StrEnum):
    OFFER = "offer"
    FLAVOR = "flavor"


class PriceList(NamedTuple):
    source: PriceSource
    name: str
    """The worker that the offers are for, or the ResourceFlavor."""


@dataclass(frozen=True, slots=True)
class Price:
    price_list: PriceList
    resource: str
    amount: Fraction
    """For an hour of one core, device or GiB."""
    since: datetime
    until: datetime | None = None

    def holds_at(self, time: datetime) -> bool:
        return self.since <= time and (self.until is None or time < self.until)


class PriceHistory:
    def __init__(self, stored: Iterable[Price] = ()) -> None:
        self._lists: dict[PriceList, dict[str, list[Price]]] = defaultdict(lambda: defaultdict(list))
        self.unsaved: dict[tuple[PriceList, str, datetime], Price] = {}
        for price in sorted(stored, key=lambda price: price.since):
            self._lists[price.price_list][price.resource].append(price)

    def declare(self, price_list: PriceList, amounts: Mapping[str, Fraction], now: datetime) -> bool:
        """From now on the list has just these. Says whether that is news."""
        known, is_news = self._lists.get(price_list, {}), False
        for resource in sorted({*known, *amounts}):
            prices = self._lists[price_list][resource]
            latest = prices[-1] if prices else None
            present = latest if latest and latest.until is None else None
            if (present.amount if present else None) == amounts.get(resource):
                continue
            # The clock of an earlier leader may have been ahead.
            since, is_news = max(now, latest.until or latest.since) if latest else now, True
            if present:
                prices[-1] = self._to_save(replace(present, until=since))
            if resource in amounts:
                prices.append(self._to_save(Price(price_list, resource, amounts[resource], since)))
        return is_news

    def at(self, worker: str, flavor: str | None, resource: str, time: datetime) -> Fraction:
        """What has no price costs nothing."""
        holding = (price.amount for price in self._since(worker, flavor, resource, time) if price.holds_at(time))
        return next(holding, Fraction())

    def between(
        self, worker: str, flavor: str | None, resource: str, start: datetime, end: datetime
    ) -> Iterator[tuple[Fraction, datetime, datetime]]:
        """Each price with the part of that time in which it counted."""
        prices = list(self._since(worker, flavor, resource, start))
        changes = {edge for price in prices for edge in (price.since, price.until) if edge and start < edge < end}
        for since, until in pairwise([start, *sorted(changes), end] if prices else ()):
            if price := next((price for price in prices if price.holds_at(since)), None):
                yield price.amount, since, until

    def _since(self, worker: str, flavor: str | None, resource: str, time: datetime) -> Iterator[Price]:
        """Those that had not ended by then. An offer's come first, since they go before a flavor's."""
        for price_list in (PriceList(PriceSource.OFFER, worker), PriceList(PriceSource.FLAVOR, flavor or "")):
            for price in reversed(self._lists.get(price_list, {}).get(resource, ())):
                if price.until and price.until <= time:
                    break
                yield price

    def _to_save(self, price: Price) -> Price:
        self.unsaved[price.price_list, price.resource, price.since] = price
        return price
