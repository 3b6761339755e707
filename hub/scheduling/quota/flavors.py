"""The ways in which a workload can be charged to a ClusterQueue's flavors, best first.

The first is the one that Kueue would choose. The others matter when no worker has room for it.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from hub.api import quantity
from hub.api.quantity import UNIT
from hub.jobs.pods.constraints import for_devices
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import AssignedPodSet, Charge, Pin
from hub.scheduling.config.policy import ClusterQueue, Flavor, Group, Slot
from hub.scheduling.quota.preemption.preemptor import Preemptor
from hub.scheduling.quota.snapshot import Snapshot

# Pod sets that compete for the same flavors can make the search exponential.
_MOST_STEPS = 2000


class _Mode(IntEnum):
    """How a workload would get a flavor's quota, best first."""

    FIT = 0
    RECLAIM = 1
    PREEMPT = 2
    WAIT = 3


class Choice(NamedTuple):
    assignments: tuple[AssignedPodSet, ...] = ()
    charges: Mapping[Slot, int] = {}
    short: bool = False
    """It does not fit unless others make way."""

    @property
    def is_in_topology(self) -> bool:
        return any(assignment.levels for assignment in self.assignments)


class FlavorSearch:
    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, preemptor: Preemptor, pin: Pin | None = None) -> None:
        self.miss = ""
        """Why the first pod set that found no free flavor did not."""
        self._cohort_usage = snapshot.cohort_usage
        self._available = snapshot.available
        self._queue = queue
        self._node = snapshot.forest.queues[queue.name]
        self._preemptor = preemptor
        rules = queue.preemption
        self._preempts_to_borrow = rules.borrow_below is not None or bool(
            snapshot.policy.fair_strategies and rules.reclaim != "Never"
        )
        self._ignores_undeclared = snapshot.policy.ignores_undeclared
        self._pin = pin
        self._steps = 0

    def choices(self, pod_sets: Sequence[PodSet], so_far: Choice = Choice()) -> Iterator[Choice]:
        if not pod_sets:
            yield so_far
            return
        pod_set = pod_sets[0]
        wanted = {resource: amount * pod_set.count for resource, amount in pod_set.charges}
        if "pods" in self._queue.covered:
            wanted["pods"] = UNIT * pod_set.count
        if not self._ignores_undeclared and (uncovered := sorted(wanted.keys() - self._queue.covered)):
            self._missed(pod_set, [f"resource {uncovered[0]} unavailable in ClusterQueue"])
            return
        groups = [group for group in self._queue.groups if not wanted.keys().isdisjoint(group.resources)]
        pod_set_info = for_devices(pod_set.requests, pod_set.constraints.tolerations)
        begun = Choice(
            (*so_far.assignments, AssignedPodSet(pod_set.name, pod_set.count, (), pod_set_info)), *so_far[1:]
        )
        for choice in self._through(groups, pod_set, wanted, begun):
            if self._lacks_topology(pod_set, choice.assignments[-1]):
                self._missed(pod_set, ["it requires a topology, and none of its flavors has a topologyName"])
                return
            yield from self.choices(pod_sets[1:], choice)

    def _lacks_topology(self, pod_set: PodSet, assignment: AssignedPodSet) -> bool:
        """A worker's own queue may have a Topology that the manager does not know."""
        is_binding = pod_set.count and pod_set.topology and pod_set.topology.is_binding
        return bool(is_binding and not assignment.levels and not self._queue.multikueue)

    def _through(
        self, groups: Sequence[Group], pod_set: PodSet, wanted: Mapping[str, int], so_far: Choice
    ) -> Iterator[Choice]:
        if not groups:
            yield so_far
            return
        for choice in self._ranked(groups[0], pod_set, wanted, so_far):
            yield from self._through(groups[1:], pod_set, wanted, choice)

    def _ranked(self, group: Group, pod_set: PodSet, wanted: Mapping[str, int], so_far: Choice) -> Iterator[Choice]:
        """A flavor at which the search may stop comes as it is met. The others follow, from the best."""
        rules, partial = self._queue.fungibility, so_far.assignments[-1]
        passed: list[tuple[tuple[int, ...], Choice]] = []
        causes: list[str] = []
        flavors = self._flavors_for(pod_set, group)
        for flavor in flavors:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                break
            if cause := _mismatch(pod_set, partial, flavor) or self._wrong_topology(pod_set, partial, group, flavor):
                causes.append(cause)
                continue
            added = tuple(Charge(flavor.name, r, wanted[r]) for r in group.resources if r in wanted)
            needed = {(c.flavor, c.resource): so_far.charges.get((c.flavor, c.resource), 0) + c.amount for c in added}
            cause, hopeless = self._shortfall(needed)
            if cause:
                causes.append(cause)
            if hopeless:
                continue
            extended = AssignedPodSet(
                partial.pod_set,
                partial.count,
                partial.charges + added,
                partial.pod_set_info + flavor.pod_set_info,
                levels=flavor.levels or partial.levels,
            )
            choice = Choice(
                (*so_far.assignments[:-1], extended), {**so_far.charges, **needed}, so_far.short or bool(cause)
            )
            mode, level = (_Mode.FIT, 0) if len(flavors) == 1 else self._mode(needed, short=bool(cause))
            stops_at_mode = mode is _Mode.FIT or (rules.stop_to_preempt and mode is not _Mode.WAIT)
            if stops_at_mode and (rules.stop_to_borrow or not level):
                if len(causes) == len(flavors):
                    self._missed(pod_set, causes)
                yield choice
            else:
                rank = (mode is _Mode.WAIT, level, mode) if rules.prefer_preemption else (mode, level)
                passed.append((rank, choice))
        if len(causes) == len(flavors):
            self._missed(pod_set, causes)
        yield from (choice for _, choice in sorted(passed, key=lambda entry: entry[0]))

    def _flavors_for(self, pod_set: PodSet, group: Group) -> Sequence[Flavor]:
        if (pin := self._pin) is None:
            return group.flavors
        if not (own := [flavor for flavor in group.flavors if (pod_set.name, flavor.name) in pin.flavors]):
            self._missed(pod_set, ["the flavor that its pods have is no longer in the ClusterQueue"])
        return own

    def _wrong_topology(self, pod_set: PodSet, partial: AssignedPodSet, group: Group, flavor: Flavor) -> str | None:
        if not group.has_topology:
            return None
        if flavor.levels and partial.levels not in ((), flavor.levels):
            return f"flavor {flavor.name} has another Topology than the pod set's other flavors"
        if pod_set.topology is None:
            is_kept = flavor.levels and not self._queue.multikueue and not all(each.levels for each in group.flavors)
            return f"flavor {flavor.name} is only for pod sets that ask for a topology" if is_kept else None
        if not flavor.levels:
            return f"flavor {flavor.name} has no topologyName"
        misfit = pod_set.topology.misfit(flavor.levels)
        return misfit and f"the Topology of flavor {flavor.name} {misfit}"

    def _mode(self, needed: Mapping[Slot, int], *, short: bool) -> tuple[_Mode, int]:
        plan = self._preemptor.find(needed) if short and self._queue.preemption.enabled else None
        if plan is None:
            return _Mode.WAIT if short else _Mode.FIT, self._cohort_usage.borrowing_level(self._node, needed)
        preempts_own = any(victim.reason == Reason.IN_CLUSTER_QUEUE for victim in plan.victims)
        return _Mode.PREEMPT if preempts_own else _Mode.RECLAIM, plan.level

    def _shortfall(self, needed: Mapping[Slot, int]) -> tuple[str, bool]:
        """What is short, and whether no preemption could help."""
        node, causes, hopeless = self._node, [], False
        for slot, amount in needed.items():
            missing = amount - max(0, self._available(node, slot))
            if missing <= 0:
                continue
            flavor, resource = slot
            where = f"{resource} in flavor {flavor}"
            if amount > node.capacity[slot]:
                request = quantity.readable(resource, amount)
                capacity = quantity.readable(resource, node.capacity[slot], down=True)
                return f"insufficient quota for {where}, request > maximum capacity ({request} > {capacity})", True
            causes.append(f"insufficient unused quota for {where}, {quantity.readable(resource, missing)} more needed")
            if amount > node.quota[slot] and not self._preempts_to_borrow:
                hopeless |= self._cohort_usage.lowest_fit(node, slot, amount) is node.root
        return ", ".join(causes), hopeless

    def _missed(self, pod_set: PodSet, causes: Sequence[str]) -> None:
        self.miss = self.miss or f"couldn't assign flavors to pod set {pod_set.name}: {', '.join(causes)}"


def _mismatch(pod_set: PodSet, partial: AssignedPodSet, flavor: Flavor) -> str | None:
    if not (flavor.taints or flavor.pod_set_info.node_labels):
        return None
    labels = dict(flavor.pod_set_info.node_labels)
    constraints = pod_set.constraints.steered(partial.pod_set_info + flavor.pod_set_info + pod_set.by_runtime_class)
    if taint := constraints.untolerated(flavor.taints):
        return f"untolerated taint {taint.key}={taint.value}:{taint.effect} in flavor {flavor.name}"
    if not constraints.about(labels).accepts(labels):
        return f"flavor {flavor.name} doesn't match node affinity"
    return None
