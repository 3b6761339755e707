"""What a workload spends, counted as the reports count resource-hours and costs, but from the leader's records."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

from hub.api import quantity
from hub.api.extensions.budgets import COST, BudgetPeriod, is_resource_name
from hub.api.resources import Key
from hub.lifecycle.model.usage import requests_of, size_since
from hub.lifecycle.model.workload import Workload
from hub.scheduling.budgets.prices import PriceHistory

_MICROSECOND = timedelta(microseconds=1)
_HOUR = timedelta(hours=1) // _MICROSECOND


class Request(NamedTuple):
    flavor: str | None
    resource: str
    units: Fraction
    """Cores, devices or GiB."""


@dataclass(frozen=True, slots=True)
class Run:
    """The time for which an attempt has had one size. Its start or its latest resize begins it."""

    attempt: str
    queues: tuple[Key, Key]
    """The ClusterQueue and the LocalQueue."""
    worker: str
    requests: tuple[Request, ...]
    start: datetime
    end: datetime | None
    """It is open while the attempt goes on and its worker can be reached."""

    def until(self, time: datetime) -> "Run":
        return replace(self, end=min(time, self.end or time))

    def per_hour(self, measure: str, prices: PriceHistory, now: datetime) -> Fraction:
        if self.end:
            return Fraction()
        if measure != COST:
            return sum((each.units for each in self.requests if each.resource == measure), Fraction())
        costs = (units * prices.at(self.worker, flavor, resource, now) for flavor, resource, units in self.requests)
        return sum(costs, Fraction())

    def spent(self, measure: str, prices: PriceHistory, since: datetime, until: datetime) -> Fraction:
        start, end, total = max(since, self.start), min(until, self.end or until), Fraction()
        for flavor, resource, units in self.requests if start < end else ():
            if resource == measure:
                total += units * hours(end - start)
            elif measure == COST:
                for price, began, ended in prices.between(self.worker, flavor, resource, start, end):
                    total += units * price * hours(ended - began)
        return total

    def by_day(self, prices: PriceHistory, since: datetime) -> Iterator[tuple[date, str, Fraction]]:
        """Of one that has ended, with each measure in which it spent something."""
        assert self.end
        measures = dict.fromkeys((*(each.resource for each in self.requests), COST))
        start = max(since, self.start)
        while start < self.end:
            midnight = BudgetPeriod.DAY.around(start)[1]
            for measure in measures:
                if amount := self.spent(measure, prices, start, midnight):
                    yield midnight.date() - timedelta(days=1), measure, amount
            start = midnight


def hours(time: timedelta) -> Fraction:
    return Fraction(time // _MICROSECOND, _HOUR)


def latest_run(workload: Workload | None) -> Run | None:
    """Of its live attempt, if that has started."""
    if workload is None or (start := size_since(workload)) is None:
        return None
    attempt, reservation = workload.live_attempt, workload.reservation
    assert attempt and reservation
    requests = tuple(
        Request(each["flavor"], each["resource"], quantity.exact_units(each["resource"], each["amount"]))
        for each in requests_of(workload)
        if is_resource_name(each["resource"])  # A custom kind's template can have any, even one too long to store.
    )
    queues = (Key("", reservation.cluster_queue), Key(workload.key.namespace, workload.demand.local_queue))
    return Run(attempt.id, queues, attempt.worker, requests, start, attempt.unseen_since)


def ended_run(before: Run | None, after: Run | None, workload: Workload) -> Run | None:
    """`before` as it has ended, if the workload's new record, whose latest run is `after`, ends it."""
    if before is None:
        return None
    if (attempt := workload.attempt) is None or attempt.id != before.attempt:
        return None
    # The start of one that was only thought to have started moves to its release, which is no resize.
    resized_at = after.start if after and after.start not in (before.start, attempt.started_at) else None
    # A job can be found larger once its worker is back, and then the outage counts after all.
    end = attempt.ended_at or resized_at
    return replace(before, end=attempt.unseen_since).until(end) if end else None
