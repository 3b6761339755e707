"""A worker's nodes and what runs on them, kept current one change at a time.

The simple way to find room is to walk all nodes. Here each resource has its nodes sorted by what is
free, and each set of constraints remembers the nodes that suit it, so a search meets only likely ones.
Likewise each shape of pod remembers how many fit in each topology domain, and recounts only the nodes that changed.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from cachetools import FIFOCache, LRUCache

from hub.api import conditions, quantity
from hub.api.extensions.annotations import NodeShape
from hub.api.model import Json
from hub.api.quantity import UNIT, Amounts
from hub.jobs.pods.constraints import NODE_NAME, Constraints, PodSetInfo, Taint, hard_taints
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.topology import Levels
from hub.scheduling.nodes.label_index import LabelIndex
from hub.scheduling.nodes.topology.domains import DomainCounts, DomainTree

Requests = Collection[tuple[str, int]]

_DEFAULT_POD_SLOTS = 110 * UNIT
_REMEMBERED = 64
_CHANGES_PER_NODE = 16
_NOTHING: Amounts = {}


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    allocatable: Amounts
    usable: bool = True

    @classmethod
    def of(cls, manifest: Json) -> Self:
        name, spec, status = manifest["metadata"]["name"], manifest.get("spec", {}), manifest.get("status", {})
        return cls(
            name=name,
            labels=manifest["metadata"].get("labels", {}) | {NODE_NAME: name},
            taints=hard_taints(spec.get("taints")),
            allocatable=quantity.amounts(status.get("allocatable", {})),
            usable=conditions.is_true(status.get("conditions", ()), "Ready") and not spec.get("unschedulable"),
        )

    def suits(self, constraints: Constraints) -> bool:
        return constraints.accepts(self.labels) and not constraints.untolerated(self.taints)


ScalableNodes = tuple[tuple[Node, int], ...]
"""Nodes that could be added, and how many of each."""


class Inventory:
    """Of the usable nodes."""

    def __init__(self, nodes: Iterable[Node] = (), used: Mapping[str, Amounts] | None = None) -> None:
        self.nodes: dict[str, Node] = {}
        self.capacity: Counter[str] = Counter()
        self.in_use: Counter[str] = Counter()
        self.node_changes = 0
        self.runtime_classes: dict[str, PodSetInfo] = {}
        """The worker's own, as far as the hub has read them."""
        self._used: dict[str, Counter[str]] = defaultdict(Counter)
        self._placeholders: dict[str, Counter[tuple[int, str]]] = defaultdict(Counter)
        self._by_gap: dict[str, list[tuple[int, str]]] = {}
        self._suited = FIFOCache[Constraints, set[str]](_REMEMBERED)
        self._labels: LabelIndex | None = None
        self._trees: dict[Levels, DomainTree] = {}
        self._counts = LRUCache[object, tuple[DomainCounts, int]](_REMEMBERED)
        """Each with how much of `_changed` it has taken in."""
        self._changed: list[str] = []
        """The nodes whose use has changed, in order, for as long as there are counts."""
        self._scalable_nodes: tuple[tuple[NodeShape, ...], ScalableNodes] | None = None
        self._empty: Inventory | None = None
        for node in nodes:
            self.replace(None, node)
        for name, amounts in (used or {}).items():
            self.use(name, amounts.items(), 1)

    def replace(self, old: Node | None, new: Node | None) -> None:
        if old and old.usable:
            self._count(old, -1)
            del self.nodes[old.name]
            for names in self._suited.values():
                names.discard(old.name)
        if new and new.usable:
            self.nodes[new.name] = new
            self._count(new, 1)
            for constraints, names in self._suited.items():
                if new.suits(constraints):
                    names.add(new.name)
        self._scalable_nodes = self._empty = self._labels = None
        self._trees.clear()
        self._forget_counts()
        self.node_changes += 1

    def use(self, name: str, requests: Requests, sign: int) -> None:
        """The node need not be known yet, or any more."""
        node, used = self.nodes.get(name), self._used[name]
        for resource, amount in requests:
            if node:
                self._index(node, resource, -1)
                self.in_use[resource] += sign * amount
            used[resource] += sign * amount
            if node:
                self._index(node, resource, 1)
        if not any(used.values()):
            del self._used[name]
        self._note_change(name)

    def use_as_placeholder(self, name: str, requests: Requests, priority: int, sign: int) -> None:
        """For a pod of negative priority, which the worker's scheduler evicts for most others."""
        held = self._placeholders[name]
        for resource, amount in requests:
            held[priority, resource] += sign * amount
            if name in self.nodes:
                self.in_use[resource] += sign * amount
        if not any(held.values()):
            del self._placeholders[name]
        self._note_change(name)

    def staying(self, node: Node, resource: str, preempts_below: int) -> int:
        """What placeholders hold that a pod cannot take from them."""
        held = self._placeholders.get(node.name) or Counter()
        return sum(amount for (priority, r), amount in held.items() if r == resource and priority >= preempts_below)

    def gap(self, node: Node, resource: str) -> int:
        """With all placeholders gone."""
        return node.allocatable.get(resource, 0) - self._used.get(node.name, _NOTHING).get(resource, 0)

    def pods_on(self, node: Node, pod_set: PodSet, taken: Amounts = _NOTHING) -> int:
        """How many more such pods it has room for, beside `taken`."""
        allocatable, used = node.allocatable, self._used.get(node.name, _NOTHING)
        if pod_set.preempts_below < 0 and node.name in self._placeholders:
            resources = (*dict(pod_set.requests), "pods")
            taken = {r: taken.get(r, 0) + self.staying(node, r, pod_set.preempts_below) for r in resources}
        pods = (allocatable.get("pods", 0) - used.get("pods", 0) - taken.get("pods", 0)) // UNIT
        for r, amount in pod_set.requests:
            if (fitting := (allocatable.get(r, 0) - used.get(r, 0) - taken.get(r, 0)) // amount) < pods:
                pods = fitting
        return 0 if pods <= 0 else 1 if pod_set.one_per_node else pods

    def tree(self, levels: Levels) -> DomainTree:
        return self._trees.get(levels) or self._trees.setdefault(levels, DomainTree(levels, self.nodes))

    def counts(self, pod_set: PodSet) -> DomainCounts:
        """The caller must not change the result."""
        levels, slices = (pod_set.topology.topology_levels, pod_set.topology.slices) if pod_set.topology else ((), ())
        shape = (levels, slices, pod_set.requests, pod_set.constraints, pod_set.one_per_node, pod_set.preempts_below)
        counts, seen = self._counts.get(shape) or (DomainCounts(self.tree(levels), slices), None)
        if seen != len(self._changed):
            suited = self.suiting(pod_set.constraints)
            for name in suited if seen is None else suited.intersection(self._changed[seen:]):
                if name in counts.tree.leaves:
                    counts.set_node(name, self.pods_on(self.nodes[name], pod_set))
            self._counts[shape] = (counts, len(self._changed))
        return counts

    def _note_change(self, name: str) -> None:
        if not self._counts:
            return
        self._changed.append(name)
        if len(self._changed) > _CHANGES_PER_NODE * len(self.nodes):
            self._forget_counts()

    def _forget_counts(self) -> None:
        self._counts.clear()
        self._changed.clear()

    def likely(self, requests: Requests, constraints: Constraints) -> Iterator[Node]:
        """Every node that has room for one such pod, and some more. The emptiest come first."""
        fewest: list[tuple[int, str]] | None = None
        count, scarcest = 0, ""
        for resource, amount in requests:
            gaps = self._gaps(resource)
            if not (enough := len(gaps) - bisect_left(gaps, (amount, ""))):
                return
            if fewest is None or enough < count:
                fewest, count, scarcest = gaps, enough, resource
        suited = self.suiting(constraints)
        if fewest is None or len(suited) * 8 < count:
            yield from sorted(map(self.nodes.__getitem__, suited), key=lambda n: (-self.gap(n, scarcest), n.name))
            return
        for index in range(len(fewest) - 1, len(fewest) - 1 - count, -1):
            if (name := fewest[index][1]) in suited:
                yield self.nodes[name]

    def scalable_nodes(self, shapes: tuple[NodeShape, ...]) -> ScalableNodes:
        """Nodes that already have a shape's labels and devices count towards its maximum."""
        if not shapes:
            return ()
        if self._scalable_nodes is None or self._scalable_nodes[0] is not shapes:
            self._scalable_nodes = (shapes, tuple(self._spare(number, shape) for number, shape in enumerate(shapes)))
        return self._scalable_nodes[1]

    @property
    def when_empty(self) -> "Inventory":
        self._empty = self._empty or Inventory(self.nodes.values())
        self._empty.runtime_classes = self.runtime_classes
        return self._empty

    def _spare(self, number: int, shape: NodeShape) -> tuple[Node, int]:
        allocatable = {"pods": _DEFAULT_POD_SLOTS} | quantity.amounts(shape.allocatable)
        devices = {resource: amount for resource, amount in allocatable.items() if "/" in resource}.items()
        present = sum(
            shape.labels.items() <= node.labels.items() and devices <= node.allocatable.items()
            for node in self.nodes.values()
        )
        taints = hard_taints(taint.to_json() for taint in shape.taints)
        return Node(f"shape {number}", shape.labels, taints, allocatable), max(0, shape.max_count - present)

    def _count(self, node: Node, sign: int) -> None:
        for resource, amount in node.allocatable.items():
            self.capacity[resource] += sign * amount
        for resource, amount in self._used.get(node.name, _NOTHING).items():
            self.in_use[resource] += sign * amount
        for (_, resource), amount in self._placeholders.get(node.name, {}).items():
            self.in_use[resource] += sign * amount
        for resource in self._by_gap:
            self._index(node, resource, sign)

    def _index(self, node: Node, resource: str, sign: int) -> None:
        if (gaps := self._by_gap.get(resource)) is None:
            return
        entry = (self.gap(node, resource), node.name)
        if sign > 0:
            insort(gaps, entry)
        else:
            del gaps[bisect_left(gaps, entry)]

    def _gaps(self, resource: str) -> list[tuple[int, str]]:
        if resource not in self._by_gap:
            if self.capacity[resource] <= 0:
                return []  # So that a name which some job made up costs nothing.
            self._by_gap[resource] = sorted((self.gap(node, resource), name) for name, node in self.nodes.items())
        return self._by_gap[resource]

    def suiting(self, constraints: Constraints) -> set[str]:
        if (names := self._suited.get(constraints)) is None:
            self._labels = self._labels or LabelIndex(self.nodes)
            names = self._suited[constraints] = self._labels.suiting(constraints)
        return names
