"""The trees of ClusterQueues and cohorts, and the arithmetic of borrowing.

A node's quota is its own plus what its children lend. It keeps part of that for itself, and only
its usage above that part counts in its parent. A ClusterQueue without a cohort is a tree of one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

from hub.api.resources import Key
from hub.scheduling.cache.queue_usage import UsageByQueue
from hub.scheduling.config.policy import Policy, Quota, Slot

Charges = Mapping[Slot, int]


class DominantShare(NamedTuple):
    """Sorts as fair sharing ranks borrowers: those of weight 0 above all others, and then by `value`."""

    has_zero_weight: bool
    value: float
    """The largest borrowed fraction of what the parent can lend, in thousandths, over the weight unless that is 0."""


class QuotaNode:
    def __init__(self, name: str, own: Mapping[Slot, Quota], weight: Fraction, *, is_queue: bool) -> None:
        self.name = name
        self.is_queue = is_queue
        self.own = own
        self.weight = weight
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self.limits = {slot: q.borrowing_limit for slot, q in own.items() if q.borrowing_limit is not None}

    @cached_property
    def lineage(self) -> tuple["QuotaNode", ...]:
        """From this node to its root."""
        return (self, *self.parent.lineage) if self.parent else (self,)

    @cached_property
    def root(self) -> "QuotaNode":
        return self.lineage[-1]

    @cached_property
    def queues(self) -> tuple["QuotaNode", ...]:
        return (self,) if self.is_queue else tuple(queue for child in self.children for queue in child.queues)

    @cached_property
    def height(self) -> int:
        return 1 + max(child.height for child in self.children) if self.children else 0

    @cached_property
    def quota(self) -> Counter[Slot]:
        total = Counter({slot: quota.nominal for slot, quota in self.own.items()})
        for child in self.children:
            total.update({slot: amount - child.kept.get(slot, 0) for slot, amount in child.quota.items()})
        return total

    @cached_property
    def kept(self) -> dict[Slot, int]:
        limits = {slot: quota.lending_limit for slot, quota in self.own.items()}
        return {slot: max(0, self.quota[slot] - limit) for slot, limit in limits.items() if limit is not None}

    @cached_property
    def capacity(self) -> Counter[Slot]:
        """The most that it could ever use."""
        empty = CohortUsage()
        return Counter({slot: empty.available(self, slot) for slot in self.root.quota})

    @cached_property
    def capacity_by_resource(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for (_, resource), amount in self.capacity.items():
            total[resource] += amount
        return total


class Forest:
    def __init__(self, policy: Policy) -> None:
        self.cohorts = {name: QuotaNode(name, c.quotas, c.weight, is_queue=False) for name, c in policy.cohorts.items()}
        self.queues = {
            name: QuotaNode(name, q.quotas, q.weight, is_queue=True) for name, q in policy.cluster_queues.items()
        }
        parents = [(self.cohorts[name], cohort.parent) for name, cohort in sorted(policy.cohorts.items())]
        parents += [(self.queues[name], queue.cohort) for name, queue in sorted(policy.cluster_queues.items())]
        for node, parent in parents:
            if parent in self.cohorts:
                node.parent = self.cohorts[parent]
                node.parent.children.append(node)


class CohortUsage:
    """The usage at every node. A cycle works on a copy of its own."""

    def __init__(self) -> None:
        self.usage: dict[QuotaNode, dict[Slot, int]] = defaultdict(lambda: defaultdict(int))

    @classmethod
    def of(cls, usage_by_queue: UsageByQueue, *roots: QuotaNode) -> Self:
        cohort_usage = cls()
        for root in roots:
            for queue in root.queues:
                cohort_usage.add(queue, usage_by_queue.of(Key("", queue.name)).usage)
        return cohort_usage

    def copy(self, root: QuotaNode | None = None) -> Self:
        """Of all trees, or of one."""
        cohort_usage = type(self)()
        for node, usage in self.usage.items():
            if root is None or node.root is root:
                cohort_usage.usage[node].update(usage)
        return cohort_usage

    def add(self, queue: QuotaNode, charges: Charges, sign: int = 1) -> None:
        for slot, amount in charges.items():
            change = sign * amount
            for node in queue.lineage:
                usage = self.usage[node]
                usage[slot] = after = usage[slot] + change
                if kept := node.kept.get(slot):
                    change = max(0, after - kept) - max(0, after - change - kept)

    def available(self, node: QuotaNode, slot: Slot) -> int:
        used, quota = self.usage[node][slot], node.quota[slot]
        if node.parent is None:
            return quota - used
        available = max(0, node.kept.get(slot, 0) - used) + max(0, self.available(node.parent, slot))
        limit = node.limits.get(slot)
        return available if limit is None else min(available, quota + limit - used)

    def borrows(self, node: QuotaNode, slot: Slot, extra: int = 0) -> bool:
        return self.usage[node][slot] + extra > node.quota[slot]

    def borrows_any(self, node: QuotaNode) -> bool:
        return any(used > node.quota[slot] for slot, used in self.usage[node].items())

    def lowest_fit(self, queue: QuotaNode, slot: Slot, amount: int) -> QuotaNode:
        """The first node above or at `queue` whose own quota holds `amount` more, else the root."""
        for node in queue.lineage:
            if not self.borrows(node, slot, amount):
                return node
            amount -= max(0, node.kept.get(slot, 0) - self.usage[node][slot])
        return queue.root

    def borrowing_level(self, queue: QuotaNode, charges: Charges) -> int:
        """0 within the nominal quota, and higher the further up the tree it has to reach."""
        return max((self.lowest_fit(queue, slot, amount).height for slot, amount in charges.items()), default=0)

    def dominant_share(self, node: QuotaNode) -> DominantShare:
        if node.parent is None:
            return DominantShare(False, 0)
        borrowed: dict[str, int] = {}
        for slot, used in self.usage[node].items():
            if used > node.quota[slot]:
                borrowed[slot[1]] = borrowed.get(slot[1], 0) + used - node.quota[slot]
        lendable, weight = node.parent.capacity_by_resource, node.weight or Fraction(1)
        # One division of integers, so that equal shares compare equal.
        value = max(
            (
                1000 * amount * weight.denominator / (lendable[r] * weight.numerator)
                for r, amount in borrowed.items()
                if lendable[r]
            ),
            default=0,
        )
        return DominantShare(value > 0 and not node.weight, value)

    def share(self, node: QuotaNode) -> float:
        """As the status and the metrics show it. It cannot tell two borrowers of weight 0 apart."""
        share = self.dominant_share(node)
        return math.inf if share.has_zero_weight else share.value
