"""Which domain of its pod set's assignment each gated pod gets, and which places can no longer be used.

A pod keeps its domain for good. So it is given one only if that has room for it, and otherwise stays gated until the
place has been moved.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import NamedTuple

from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.topology import TopologyRequest
from hub.lifecycle.model.topology import Domain, TopologyAssignment
from hub.lifecycle.objects.topology_pod import RankLabels, TopologyPod
from hub.scheduling.nodes.inventory import Inventory


class Stranded(NamedTuple):
    """A pod set that has pods for which its assignment has no room."""

    pod_set: PodSet
    assignment: TopologyAssignment
    lost: Mapping[Domain, int]
    """Empty if those pods have their domain already, so that moving a place would not help."""


class Ungating(NamedTuple):
    pod_set: PodSet
    """As its pods turned out."""
    ungated: list[tuple[TopologyPod, Domain]]
    lost: dict[Domain, int]
    """Places that a gated pod needs, and for which their domain has no room."""
    stuck: list[TopologyPod]
    """They have their domain and no node, and it has no room for them."""


def ungating(
    pod_set: PodSet, assignment: TopologyAssignment, pods: Sequence[TopologyPod], labels: RankLabels, nodes: Inventory
) -> Ungating:
    pod_set = _as_made(pod_set, pods)
    places = _Places(pod_set, assignment, pods, nodes)
    ungated, waits = [], False
    for ranks, pod in sorted(
        ((pod.ranks(labels, assignment.size), pod) for pod in pods if pod.is_gated),
        key=lambda entry: (len(entry[0]), entry[1].meta.name),
    ):
        if domain := places.take(ranks):
            ungated.append((pod, domain))
        waits |= domain is None
    return Ungating(pod_set, ungated, places.lost() if waits else {}, places.stuck)


def _as_made(pod_set: PodSet, pods: Sequence[TopologyPod]) -> PodSet:
    """The cluster may have added to them, and a record that was read from a Workload lacks what its flavors added."""
    pod = min((pod for pod in pods if pod.node is None), key=lambda pod: not pod.is_gated, default=None)
    added = (
        PodSetInfo(tuple(pod.node_selector.items()) if pod.is_gated else (), pod.tolerations) if pod else PodSetInfo()
    )
    return replace(pod_set, constraints=pod_set.constraints.steered(added), runtime_class="")


class _Places:
    def __init__(
        self, pod_set: PodSet, assignment: TopologyAssignment, pods: Sequence[TopologyPod], nodes: Inventory
    ) -> None:
        self._domains = [domain for domain, _ in assignment.domains]
        self._ends = list(accumulate(count for _, count in assignment.domains))
        self._keeps_slices = bool(pod_set.topology and pod_set.topology.slices)
        self._vacant = assignment.counts()
        counts = nodes.counts(replace(pod_set, topology=TopologyRequest(topology_levels=assignment.levels)))
        tree = counts.tree
        found = {domain: tree.find(domain) for domain in self._vacant}
        self._room = Counter(
            {d: sum(map(counts.on_node, tree.nodes_in(number))) for d, number in found.items() if number is not None}
        )
        self.stuck: list[TopologyPod] = []
        by_selector = {tuple(assignment.node_selector(domain).values()): domain for domain in self._vacant}
        selected = list(assignment.node_selector(self._domains[0])) if self._domains else []
        for pod in pods:
            domain = by_selector.get(tuple(pod.node_selector.get(level, "") for level in selected))
            if domain is None or pod.is_gated:
                continue
            if pod.meta.deleting:
                # Its successor may wait for it, unless its node has failed.
                self._room[domain] += pod.node in nodes.suiting(pod_set.constraints)
                continue
            self._vacant[domain] -= 1
            if pod.node is None:
                self._room[domain] -= 1
                self.stuck += [pod] if self._room[domain] < 0 else []

    def take(self, ranks: range) -> Domain | None:
        for domain in self._in_order(ranks):
            if self._vacant[domain] > 0 and self._room[domain] > 0:
                self._vacant[domain] -= 1
                self._room[domain] -= 1
                return domain
        return None

    def lost(self) -> dict[Domain, int]:
        return dict(+Counter({domain: vacant - max(0, self._room[domain]) for domain, vacant in self._vacant.items()}))

    def _in_order(self, ranks: range) -> Iterator[Domain]:
        """Those of its ranks. Failing them, the nearest: a replaced pod's rank need not be that of the vacant place."""
        own = self._domains[bisect_right(self._ends, ranks.start) : bisect_right(self._ends, ranks.stop - 1) + 1]
        yield from own
        if own and not (self._keeps_slices and any(self._vacant[domain] > 0 for domain in own)):
            vacant = [domain for domain, count in self._vacant.items() if count > 0]
            nearest = max((_shared_levels(domain, own[0]) for domain in vacant), default=0)
            # Waiting for a place in its own slice is better than taking one in another.
            near = (d for d in vacant if not self._keeps_slices or _shared_levels(d, own[0]) == nearest)
            yield from sorted(near, key=lambda domain: -_shared_levels(domain, own[0]))


def _shared_levels(first: Domain, second: Domain) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=True)))
