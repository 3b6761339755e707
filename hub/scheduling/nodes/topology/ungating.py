"""Which domain of its pod set's assignment each gated pod gets, and which places can no longer be used.

A pod keeps its domain for good. So it is given one only if that has room for it, and otherwise stays gated until the
place has been moved.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain, takewhile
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
    """As its pods turned out."""
    assignment: TopologyAssignment
    lost: Mapping[Domain, int]
    """Places that a gated pod needs. Empty if the pods have their domain already, so that no move would help."""
    occupied: Collection[str] = ()
    """The nodes on which it has pods that are not leaving."""
    inhabited: Collection[Domain] = ()
    """The domains that such pods have been given."""


class Ungating(NamedTuple):
    ungated: list[tuple[TopologyPod, Domain]]
    stranded: Stranded | None


def ungating(
    pod_set: PodSet, assignment: TopologyAssignment, pods: Sequence[TopologyPod], labels: RankLabels, nodes: Inventory
) -> Ungating:
    """Each pod gets the place of its rank if it can. A replaced pod's rank need not be that of the vacant place."""
    pod_set, size = _as_made(pod_set, pods), assignment.size
    places, ungated = _Places(pod_set, assignment, pods, nodes), []
    waiting = sorted(
        ((pod.ranks(labels, size), pod) for pod in pods if pod.is_gated),
        key=lambda entry: (len(entry[0]), entry[1].meta.name),
    )
    for take in (places.take_own, places.take_other):
        taken = [(ranks, pod, take(ranks)) for ranks, pod in waiting]
        ungated += [(pod, domain) for _, pod, domain in taken if domain]
        waiting = [(ranks, pod) for ranks, pod, domain in taken if not domain]
    lost = places.lost([ranks for ranks, _ in waiting])
    stranded = Stranded(pod_set, assignment, lost, places.occupied, places.inhabited)
    return Ungating(ungated, stranded if lost or places.has_stuck_pod else None)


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
        self.occupied = {pod.node for pod in pods if pod.node and not pod.meta.deleting}
        self.inhabited: set[Domain] = set()
        self.has_stuck_pod = False
        """It has its domain and no node, and there is no room for it."""
        self._domains = [domain for domain, _ in assignment.domains]
        self._ends = list(accumulate(count for _, count in assignment.domains))
        self._keeps_slices = bool(pod_set.topology and pod_set.topology.slices)
        self._vacant = assignment.counts()
        self._room = self._room_by_domain(pod_set, assignment, nodes)
        by_selector = {tuple(assignment.node_selector(domain).values()): domain for domain in self._vacant}
        selected, suited = list(assignment.node_selector(self._domains[0])), nodes.suiting(pod_set.constraints)
        for pod in pods:
            domain = by_selector.get(tuple(pod.node_selector.get(level, "") for level in selected))
            if domain is None or pod.is_gated:
                continue
            if pod.meta.deleting:
                self._room[domain] += pod.node in suited  # Its successor may wait for it, unless its node has failed.
                continue
            self._vacant[domain] -= 1
            self.inhabited.add(domain)
            if pod.node is None:
                self._room[domain] -= 1
                self.has_stuck_pod |= self._room[domain] < 0
        self._open = {domain: None for domain, count in self._vacant.items() if count > 0 and self._room[domain] > 0}

    def _room_by_domain(self, pod_set: PodSet, assignment: TopologyAssignment, nodes: Inventory) -> Counter[Domain]:
        counts = nodes.counts(replace(pod_set, topology=TopologyRequest(topology_levels=assignment.levels)))
        shunned, room = self.occupied if pod_set.one_per_node else (), Counter[Domain]()
        for domain in self._vacant:
            if (number := counts.tree.find(domain)) is not None:
                room[domain] = sum(counts.on_node(node) for node in counts.tree.nodes_in(number) if node not in shunned)
        return room

    def take_own(self, ranks: range) -> Domain | None:
        has_any_rank = len(ranks) == self._ends[-1]
        return self._take(self._open if has_any_rank else self._of(ranks))

    def take_other(self, ranks: range) -> Domain | None:
        """Waiting for a place in its own slice is better than taking one in another."""
        if not (self._open and self._keeps_slices):
            return self._take(self._open)
        own = self._of(ranks)
        if any(self._vacant[domain] > 0 for domain in own):
            return None
        nearness = {domain: _shared_levels(domain, own[0]) for domain, count in self._vacant.items() if count > 0}
        nearest = max(nearness.values())
        return self._take(domain for domain, shared in nearness.items() if shared == nearest)

    def lost(self, waiting: Sequence[range]) -> dict[Domain, int]:
        """One for each pod that waits, by its rank if it has one. Nobody misses the places of finished pods."""
        lacking = +Counter({domain: vacant - max(0, self._room[domain]) for domain, vacant in self._vacant.items()})
        lost = Counter[Domain]()
        for ranks in waiting:
            own = () if len(ranks) == self._ends[-1] else self._of(ranks)
            if domain := next((each for each in chain(own, lacking) if each in lacking), None):
                lost[domain] += 1
                if lost[domain] == lacking[domain]:
                    del lacking[domain]
        return dict(lost)

    def _of(self, ranks: range) -> list[Domain]:
        return self._domains[bisect_right(self._ends, ranks.start) : bisect_right(self._ends, ranks.stop - 1) + 1]

    def _take(self, domains: Iterable[Domain]) -> Domain | None:
        if domain := next((each for each in domains if each in self._open), None):
            self.inhabited.add(domain)
            self._vacant[domain] -= 1
            self._room[domain] -= 1
            if not (self._vacant[domain] and self._room[domain]):
                del self._open[domain]
        return domain


def _shared_levels(first: Domain, second: Domain) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=True)))
