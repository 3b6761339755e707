"""What every queue has spent, and how each budget stands.

The simple algorithm: a budget's count is what is booked for the days of its period, plus what the latest run of each
live attempt has spent in it. A run is booked when it ends, for every queue, so that a budget which is set in
mid-month counts the whole month. The shortcut: a change to one workload adds its difference to the counts, and only a
new budget, period or price has them counted afresh.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

from hub.api.extensions.budgets import COST, Budget, BudgetPeriod
from hub.api.resources import Key
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.scheduling.budgets.count import BudgetCount, BudgetKey, BudgetState
from hub.scheduling.budgets.prices import PriceHistory, PriceList
from hub.scheduling.budgets.runs import Run, ended_run, latest_run
from hub.scheduling.config.policy import QueueBudgets

_REFRESH = timedelta(minutes=1)
"""The mean pace of an idle queue falls, and with it the stored time at which its budget runs out."""
_SEVERITY = list(BudgetState)


class Entry(NamedTuple):
    queue: Key
    measure: str
    day: date


@dataclass
class Unsaved:
    """What the next commit must store, beside the prices."""

    bookings: dict[Entry, Fraction] = field(default_factory=lambda: defaultdict(Fraction))
    """To be added to what is stored."""
    counts: dict[BudgetKey, BudgetCount | None] = field(default_factory=dict)
    """None for a budget that is gone."""
    alerts: list[BudgetCount] = field(default_factory=list)
    """Those that have just become nearly spent, or spent."""


def earliest_period_start(now: datetime) -> datetime:
    """No budget counts what was spent before."""
    return min(period.around(now)[0] for period in BudgetPeriod)


class Ledger:
    def __init__(
        self,
        nearly: Fraction,
        prices: PriceHistory | None = None,
        booked: Mapping[Entry, Fraction] | None = None,
        counts: Iterable[BudgetCount] = (),
        workloads: Iterable[Workload] = (),
    ) -> None:
        """`nearly` is the part of a budget from which it is nearly spent. The rest is what was stored."""
        self.prices = prices or PriceHistory()
        self.unsaved = Unsaved()
        self.declared: Mapping[Key, QueueBudgets] = {}
        self.counts: dict[Key, list[BudgetCount]] = {}
        """By queue."""
        self.outdated: set[Key] = set()
        """The queues whose budgets now make something else of their workloads. The caller empties it."""
        self.review_at: datetime | None = None
        self.is_confirmed = False
        """Until then its counts may be too high, by jobs that ended while no leader watched."""
        self._nearly = nearly
        self._booked: dict[Entry, Fraction] = defaultdict(Fraction, booked or {})
        self._booked_since: datetime | None = None
        self._runs: dict[Key, dict[str, Run]] = defaultdict(dict)
        self._due: dict[Key, datetime] = {}
        self._to_judge: set[Key] = set()
        self._to_count: set[Key] = set()
        for count in counts:
            self.counts.setdefault(count.queue, []).append(count)
            self._to_count.add(count.queue)
        for run in filter(None, map(latest_run, workloads)):
            self._index(run, 1)

    def declare_budgets(self, declared: Mapping[Key, QueueBudgets]) -> None:
        changed = {queue for queue in {*declared, *self.declared} if declared.get(queue) != self.declared.get(queue)}
        self.declared = declared
        self._to_count |= changed
        self.outdated |= changed

    def declare_prices(self, price_list: PriceList, amounts: Mapping[str, Fraction], now: datetime) -> None:
        if self.prices.declare(price_list, amounts, now):
            counts = (count for of_queue in self.counts.values() for count in of_queue)
            self._to_count.update(count.queue for count in counts if count.budget.measure == COST)

    def confirm(self) -> None:
        if not self.is_confirmed:
            self.is_confirmed = True
            self._to_judge.update(self.counts)
            self.outdated.update(self.counts)

    def follow(self, change: WorkloadChange, sign: int = 1) -> None:
        """With the sign -1 it takes back the latest change of that workload."""
        old, new, now = change
        if old and _runs_alike(old, new):
            return
        before, after = latest_run(old), latest_run(new)
        leaving, coming = (before, after) if sign > 0 else (after, before)
        for run, direction in ((leaving, -1), (coming, 1)):
            if run:
                self._index(run, direction)
                self._add_to_counts(run, direction, now)
        if ended := ended_run(before, after, new):
            self._add_to_counts(ended, sign, now)
            self._book(ended, sign, earliest_period_start(now))

    def review(self, now: datetime) -> None:
        """Makes the state of every count true of that moment. With nothing to do it costs almost nothing."""
        if self.review_at and self.review_at <= now:
            self._to_judge.update(queue for queue, due in self._due.items() if due <= now)
            self.review_at = min((due for due in self._due.values() if due > now), default=None)
        for queue in sorted(self._to_judge | self._to_count):
            self._judge(queue, now)
        self._to_judge.clear()
        self._to_count.clear()

    @property
    def has_unsaved(self) -> bool:
        return bool(self.prices.unsaved or self.unsaved.bookings or self.unsaved.counts)

    def saved(self) -> None:
        self.unsaved = Unsaved()
        self.prices.unsaved.clear()

    def _index(self, run: Run, direction: int) -> None:
        for queue in run.queues:
            if direction > 0:
                self._runs[queue][run.attempt] = run
            else:
                self._runs[queue].pop(run.attempt, None)

    def _book(self, run: Run, sign: int, since: datetime) -> None:
        if since != self._booked_since:
            current = {entry: amount for entry, amount in self._booked.items() if entry.day >= since.date()}
            self._booked, self._booked_since = defaultdict(Fraction, current), since
        for day, measure, amount in run.by_day(self.prices, since):
            for entry in (Entry(queue, measure, day) for queue in run.queues):
                self._booked[entry] += sign * amount
                self.unsaved.bookings[entry] += sign * amount

    def _add_to_counts(self, run: Run, sign: int, now: datetime) -> None:
        for queue in (queue for queue in run.queues if queue in self.counts):
            self._to_judge.add(queue)
            if self._is_countable(queue, now):
                self.counts[queue] = [self._plus(count.at(now), run, sign) for count in self.counts[queue]]
            else:
                self._to_count.add(queue)

    def _is_countable(self, queue: Key, now: datetime) -> bool:
        """From its counts as they are."""
        return queue not in self._to_count and all(now < count.renews_at for count in self.counts[queue])

    def _plus(self, count: BudgetCount, run: Run, sign: int) -> BudgetCount:
        measure, now = count.budget.measure, count.counted_at
        spent = run.spent(measure, self.prices, count.period_start, now)
        per_hour = run.per_hour(measure, self.prices, now)
        return replace(count, spent=count.spent + sign * spent, per_hour=count.per_hour + sign * per_hour)

    def _judge(self, queue: Key, now: datetime) -> None:
        old = self.counts.get(queue, [])
        if self._is_countable(queue, now):
            counted = [count.at(now) for count in old]
        else:
            budgets = self.declared[queue].budgets if queue in self.declared else ()
            counted = [self._afresh(queue, budget, old, now) for budget in budgets]
        new = [self._with_alert(count.judged(self._nearly)) for count in counted]
        self.unsaved.counts |= dict.fromkeys(count.key for count in old) | {count.key: count for count in new}
        if _spent(old) != _spent(new):
            self.outdated.add(queue)
        if not new:
            self.counts.pop(queue, None)
            self._due.pop(queue, None)
            return
        self.counts[queue] = new
        self._due[queue] = due = min(now + _REFRESH, *(count.changes_at(self._nearly) for count in new))
        self.review_at = min(due, self.review_at or due)

    def _with_alert(self, count: BudgetCount) -> BudgetCount:
        if not self.is_confirmed or count.state is count.alerted:
            return count
        if _SEVERITY.index(count.state) > _SEVERITY.index(count.alerted):
            self.unsaved.alerts.append(count)
        return replace(count, alerted=count.state)

    def _afresh(self, queue: Key, budget: Budget, old: list[BudgetCount], now: datetime) -> BudgetCount:
        """The same budget keeps its state within a period, so that a restart neither rewords nor repeats anything."""
        start, end = budget.period.around(now)
        days = (start.date() + timedelta(days=n) for n in range((end - start).days))
        spent = sum((self._booked.get(Entry(queue, budget.measure, day), Fraction()) for day in days), Fraction())
        per_hour = Fraction()
        for run in self._runs[queue].values():
            spent += run.spent(budget.measure, self.prices, start, now)
            per_hour += run.per_hour(budget.measure, self.prices, now)
        count = BudgetCount(queue, budget, self.declared[queue].action, now, spent, per_hour)
        same = next((each for each in old if (each.budget, each.period_start) == (budget, start)), None)
        return replace(count, state=same.state, message=same.message, alerted=same.alerted) if same else count


def _runs_alike(old: Workload, new: Workload) -> bool:
    return old.live_attempt is new.live_attempt and old.reservation is new.reservation


def _spent(counts: list[BudgetCount]) -> list[str]:
    return [count.message for count in counts if count.state is BudgetState.SPENT]
