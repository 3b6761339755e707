"""The ways in which a workload can be charged to a ClusterQueue's flavors, best first."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hub.api import quantity
from hub.api.quantity import UNIT
from hub.jobs.pod_sets import PodSet
from hub.lifecycle.records import Assignment, Charge
from hub.scheduling.policy import ClusterQueue, Flavor, Group, Slot

# Pod sets that compete for the same flavors can make the search exponential.
_MOST_STEPS = 2000


@dataclass
class FlavorSearch:
    queue: ClusterQueue
    usage: Mapping[Slot, int]
    miss: str = ""
    """Why the first dead end was one."""
    _steps: int = 0
    _taken: Counter[Slot] = field(default_factory=Counter)

    def assignments(self, pod_sets: Sequence[PodSet]) -> Iterator[tuple[Assignment, ...]]:
        if not pod_sets:
            yield ()
            return
        pod_set, wanted = pod_sets[0], self._wanted(pod_sets[0])
        covered = {resource for group in self.queue.groups for resource in group.resources}
        if uncovered := sorted(wanted.keys() - covered):
            self._missed(pod_set, [f"resource {uncovered[0]} unavailable in ClusterQueue"])
            return
        groups = [group for group in self.queue.groups if wanted.keys() & group.resources]
        for assignment in self._extend(Assignment(pod_set.name, pod_set.count, ()), pod_set, wanted, groups):
            for rest in self.assignments(pod_sets[1:]):
                yield (assignment, *rest)

    def _wanted(self, pod_set: PodSet) -> dict[str, int]:
        wanted = {resource: amount * pod_set.count for resource, amount in pod_set.charges}
        if any("pods" in group.resources for group in self.queue.groups):
            wanted["pods"] = UNIT * pod_set.count
        return wanted

    def _extend(
        self, partial: Assignment, pod_set: PodSet, wanted: Mapping[str, int], groups: Sequence[Group]
    ) -> Iterator[Assignment]:
        if not groups:
            yield partial
            return
        causes: list[str] = []
        for flavor in groups[0].flavors:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                return
            charges = tuple(Charge(flavor.name, r, wanted[r]) for r in groups[0].resources if r in wanted)
            if cause := _mismatch(pod_set, partial, flavor) or self._shortfall(charges):
                causes.append(cause)
                continue
            amounts = {(charge.flavor, charge.resource): charge.amount for charge in charges}
            extended = Assignment(
                partial.pod_set, partial.count, partial.charges + charges, partial.steering + flavor.steering
            )
            self._taken.update(amounts)
            yield from self._extend(extended, pod_set, wanted, groups[1:])
            self._taken.subtract(amounts)
        if len(causes) == len(groups[0].flavors):
            self._missed(pod_set, causes)

    def _shortfall(self, charges: Sequence[Charge]) -> str | None:
        for charge in charges:
            slot, where = (charge.flavor, charge.resource), f"{charge.resource} in flavor {charge.flavor}"
            nominal = quota.nominal if (quota := self.queue.quotas.get(slot)) else 0
            needed = self._taken[slot] + charge.amount
            if needed > nominal:
                request, capacity = (quantity.text(charge.resource, n) for n in (needed, nominal))
                return f"insufficient quota for {where}, request > maximum capacity ({request} > {capacity})"
            if (short := self.usage.get(slot, 0) + needed - nominal) > 0:
                return f"insufficient unused quota for {where}, {quantity.text(charge.resource, short)} more needed"
        return None

    def _missed(self, pod_set: PodSet, causes: Sequence[str]) -> None:
        self.miss = self.miss or f"couldn't assign flavors to pod set {pod_set.name}: {', '.join(causes)}"


def _mismatch(pod_set: PodSet, partial: Assignment, flavor: Flavor) -> str | None:
    labels = dict(flavor.steering.node_labels)
    constraints = pod_set.constraints.steered(partial.steering + flavor.steering)
    if taint := constraints.untolerated(flavor.taints):
        return f"untolerated taint {taint.key}={taint.value}:{taint.effect} in flavor {flavor.name}"
    if not constraints.about(labels).accepts(labels):
        return f"flavor {flavor.name} doesn't match node affinity"
    return None
