"""One cluster's room for one job, while a search for victims takes workloads off their nodes and puts them back.

The counts follow each such step, so that most sets of victims are found wanting without placing any pod.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hub.api.quantity import Amounts
from hub.api.resources import Key
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.plans import requests_of, size_of, sum_of
from hub.scheduling.nodes.topology.fit import needed, request_of


class _Need:
    """What one pod set needs at the least: so many places in one of these domains."""

    def __init__(self, room: FreeCapacity, pod_set: PodSet, job: Sequence[PodSet]) -> None:
        self.pod_set = pod_set if room.must_gate(pod_set) else replace(pod_set, topology=None)
        request = request_of(self.pod_set)
        pods = needed(self.pod_set) + sum(other.count for other in job if self._takes_its_places(other, pod_set))
        self.pods = pods - (0 if self.pod_set.topology else room.on_new_nodes(replace(pod_set, count=pods)))
        self.counts = room.counts(self.pod_set)
        self.domains = self.counts.tree.at_depth[self.counts.tree.depth_of(request.level) if request.is_required else 0]

    def _takes_its_places(self, other: PodSet, own: PodSet) -> bool:
        """Whether each pod of the other set is sure to use up one of the places that are counted here."""
        request, larger = request_of(self.pod_set), dict(other.requests)
        if other is own or own.one_per_node or request.slices:
            return False
        if (other.constraints, other.preempts_below) != (own.constraints, own.preempts_below):
            return False
        is_counted_here = not request.topology_levels or (request.group and request.group == request_of(other).group)
        return bool(is_counted_here) and all(larger.get(r, 0) >= amount for r, amount in own.requests)

    @property
    def shortfall(self) -> int:
        return self.pods - max(map(self.counts.__getitem__, self.domains), default=0)


class Clearance:
    def __init__(self, room: FreeCapacity, pod_sets: Sequence[PodSet], gone: Sequence[Key]) -> None:
        self._room = room.copy_without(gone)
        made = [pod_set for pod_set in room.as_made(pod_sets) if pod_set.count]
        self._needs = [_Need(self._room, pod_set, made) for pod_set in made]
        for need in self._needs:
            need.counts = need.counts.copy()
        self._lead = max(self._needs, key=lambda need: (need.shortfall > 0, size_of(need.pod_set), need.pods))

    @staticmethod
    def shortfall_of(room: FreeCapacity, pod_sets: Sequence[PodSet]) -> int:
        """With nobody gone."""
        made = [pod_set for pod_set in room.as_made(pod_sets) if pod_set.count]
        return max(_Need(room, pod_set, made).shortfall for pod_set in made)

    @property
    def shortfall(self) -> int:
        """How many places the pod set lacks that lacks most. At 0 or less, the job may fit."""
        return max(need.shortfall for need in self._needs)

    def vacate(self, key: Key, sign: int) -> None:
        """Takes a workload off its nodes, or with -1 puts it back."""
        self._room.vacate(key, sign)
        for need in self._needs:
            self._room.recount(need.counts, need.pod_set, self.nodes_of(key), {})

    def nodes_of(self, key: Key) -> Iterable[str]:
        return self._room.occupied_by(key).keys()

    def domains(self, occupants: dict[str, list[Key]]) -> list[int]:
        """Where the largest pods would fit if all of these left, the nearest to fitting first."""
        lead, emptied = self._lead, self._lead.counts.copy()
        freed = {node: self._freed(node, keys) for node, keys in occupants.items()}
        self._room.recount(emptied, lead.pod_set, freed, freed)
        return sorted((domain for domain in lead.domains if emptied[domain] >= lead.pods), key=self.lacking_in)

    def lacking_in(self, domain: int) -> int:
        return self._lead.pods - self._lead.counts[domain]

    def nodes_in(self, domain: int) -> list[str]:
        suited = self._room.inventory.suiting(self._lead.pod_set.constraints)
        return [node for node in self._lead.counts.tree.nodes_in(domain) if node in suited]

    def for_one_more_pod(self, node: str, occupants: Sequence[Key]) -> list[Key]:
        """The first of these that have to leave the node, without any that is not needed. Empty if all are too few."""
        before = self._lead.counts.on_node(node)

        def gains(keys: Sequence[Key]) -> bool:
            freed = self._freed(node, keys)
            return self._room.pods_on(self._room.inventory.nodes[node], self._lead.pod_set, freed) > before

        count = next((count for count in range(1, len(occupants) + 1) if gains(occupants[:count])), 0)
        chosen = list(occupants[:count])
        for index in reversed(range(count - 1)):
            if gains(fewer := chosen[:index] + chosen[index + 1 :]):
                chosen = fewer
        return chosen

    def size_of(self, key: Key) -> float:
        """In pods of the job."""
        total: Amounts = {}
        for amounts in self._room.occupied_by(key).values():
            total = sum_of(total, amounts)
        return max(
            (total.get(resource, 0) / amount for resource, amount in self._lead.pod_set.requests),
            default=0,
        )

    def _freed(self, node: str, keys: Iterable[Key]) -> Amounts:
        """As negative amounts."""
        there = [self._room.occupied_by(key)[node] for key in keys]
        return {r: -sum([amounts.get(r, 0) for amounts in there]) for r, _ in requests_of(self._lead.pod_set)}
