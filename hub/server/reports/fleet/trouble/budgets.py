"""Budgets that run out or cannot be read, each with the number of jobs that it holds back, and mistakes in them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from hub.api.extensions.budgets import BudgetAction
from hub.api.meta import readable_time
from hub.api.model import Json
from hub.api.resources import Key
from hub.install.finding import Level
from hub.scheduling.budgets.count import BudgetState
from hub.scheduling.reporting.budget_status import EFFECTS, UNREADABLE_EFFECT
from hub.server.reports.fleet.budgets import queue_of
from hub.server.reports.fleet.trouble import budget_mistakes
from hub.server.reports.fleet.trouble.entries import Visible, entry, workloads
from hub.store.db.database import Transaction

_MOST_OF_A_NAMESPACE = 10


class _Held:
    """A held job is told its budget's own words, so those group the jobs."""

    def __init__(self, visible: Visible) -> None:
        self.left: dict[str, Counter[str]] = defaultdict(Counter)
        """By message and namespace."""
        for group in visible.held:
            self.left[group["message"]][group["namespace"]] += group["onManager"] + group["inBacklog"]
        self._where = f" in {visible.scope.namespace}" if visible.scope and visible.scope.namespace else ""

    def taken(self, queue: Key, message: str) -> str:
        """As a sentence to add. LocalQueues of two namespaces can have one name, and so one message."""
        counts = self.left[message]
        count = sum(counts.pop(namespace, 0) for namespace in ([queue.namespace] if queue.namespace else list(counts)))
        return f". It holds back {workloads(count)}{self._where}" if count else ""


async def of_budgets(transaction: Transaction, visible: Visible) -> list[Json]:
    """The entries of each namespace are limited, so that one team's queues do not hide another's."""
    held, by_namespace = _Held(visible), defaultdict[str, list[Json]](list)
    found = [*_unreadable(visible, held), *_running_out(visible, held)]
    found += [(queue, Level.WARNING, text) for queue, text in await budget_mistakes.of_queues(transaction, visible)]
    for queue, severity, message in found:
        subject = f"LocalQueue {queue.namespace}/{queue.name}" if queue.namespace else f"queue {queue.name}"
        by_namespace[queue.namespace].append(entry(severity, subject, message))
    # For one who may list the jobs, and not their queues.
    for message, counts in held.left.items():
        for namespace, count in counts.items():
            by_namespace[namespace].append(entry(Level.WARNING, f"{workloads(count)} in {namespace}", message))
    listed = [*by_namespace.pop("", ()), *budget_mistakes.of_flavors(visible)]
    for namespace, entries in sorted(by_namespace.items()):
        listed += entries[:_MOST_OF_A_NAMESPACE]
        if more := len(entries[_MOST_OF_A_NAMESPACE:]):
            listed.append(entry(Level.WARNING, f"{more} more", f"Other budgets in {namespace} have such trouble too"))
    return listed


def _unreadable(visible: Visible, held: _Held) -> Iterator[tuple[Key, Level, str]]:
    for queue, declared in sorted(visible.config_cache.policy.budgets.items()):
        if declared.fault and queue in visible.budget_scope:
            yield queue, Level.ERROR, f"{declared.fault}. {UNREADABLE_EFFECT}{held.taken(queue, declared.fault)}"


def _running_out(visible: Visible, held: _Held) -> Iterator[tuple[Key, Level, str]]:
    """A spent budget does what the admin asked for, and so is no error. Those come before the nearly spent."""
    for budget in sorted(visible.status["budgets"] or (), key=lambda each: each["state"] != BudgetState.SPENT):
        queue, told, effect = queue_of(budget), budget["message"], EFFECTS[BudgetAction(budget["action"])]
        if budget["state"] == BudgetState.SPENT:
            yield queue, Level.WARNING, f"{told}. Until then, {effect}{held.taken(queue, told)}"
        elif budget["state"] == BudgetState.NEARLY_SPENT and (end := budget["runsOutAt"]):
            yield queue, Level.WARNING, f"{told}. At this pace it runs out at {readable_time(end)}, and then {effect}"
        elif budget["state"] == BudgetState.NEARLY_SPENT:
            yield queue, Level.WARNING, f"{told}. At this pace it lasts until then"
