"""The budgets' gauges, as a function of the present. The series of a budget that is gone are simply not produced."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily

from hub import metrics
from hub.api.resources import Key, kind_of_queue
from hub.scheduling.budgets.count import BudgetCount, BudgetState
from hub.scheduling.budgets.ledger import Ledger

_HELP = {
    "amount": "The budget, in money or in hours of one core, device or GiB.",
    "spent": "What is spent of it in this period.",
    "spent_per_hour": "What the running jobs add to that in an hour.",
    "runs_out_timestamp_seconds": "When it runs out at this pace. Absent if it lasts, or is spent.",
    "renews_timestamp_seconds": "When its next period begins.",
    "state": "1 for the budget's state, 0 for the others.",
    "unreadable": "1 for a queue whose budget cannot be read, and which so admits nothing.",
}
_Sample = tuple[str, dict[str, str], float]


def budget_families(ledger: Ledger, now: datetime) -> Iterable[GaugeMetricFamily]:
    families = {name: GaugeMetricFamily(f"{metrics.OWN_PREFIX}budget_{name}", text) for name, text in _HELP.items()}
    for name, labels, value in _samples(ledger, now):
        families[name].add_sample(families[name].name, labels, value)
    return families.values()


def _samples(ledger: Ledger, now: datetime) -> Iterator[_Sample]:
    for queue, declared in ledger.declared.items():
        if declared.fault:
            yield "unreadable", _labels(queue), 1
        for count in ledger.counts.get(queue, ()):
            # At the end of a period the cycle counts afresh, and a scrape can come just before.
            yield from _of_budget(count.at(now) if now < count.renews_at else count)


def _of_budget(count: BudgetCount) -> Iterator[_Sample]:
    labels = _labels(count.queue) | {"measure": count.budget.measure, "period": count.budget.period.value}
    yield "amount", labels, float(count.budget.amount)
    yield "spent", labels, float(count.spent)
    yield "spent_per_hour", labels, float(count.per_hour)
    yield "renews_timestamp_seconds", labels, count.renews_at.timestamp()
    if runs_out_at := count.runs_out_at:
        yield "runs_out_timestamp_seconds", labels, runs_out_at.timestamp()
    for state in BudgetState:
        yield "state", labels | {"state": state.value, "action": count.action.value}, float(state is count.state)


def _labels(queue: Key) -> dict[str, str]:
    return {"kind": kind_of_queue(queue), "namespace": queue.namespace, "queue": queue.name}
