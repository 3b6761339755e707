"""Whether pods fit on a cluster's actual nodes, or on nodes that it could add.

Pods that are placed in a Topology go where the hub says, and the others where the cluster's own scheduler would put
them. Pods are counted per node and not one by one, so the cost does not follow the size of the job.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from enum import Enum, auto

from hub.api.quantity import Amounts, plus
from hub.api.resources import Key
from hub.jobs.pods.constraints import Constraints
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.records import AssignedPodSet
from hub.lifecycle.model.topology import TopologyAssignment
from hub.scheduling.nodes.inventory import Inventory, Node, ScalableNodes
from hub.scheduling.nodes.plans import Placed, Plan, negated, plan_of, requests_of, size_of, sum_of
from hub.scheduling.nodes.spreading import Spreading
from hub.scheduling.nodes.topology.domains import DomainCounts
from hub.scheduling.nodes.topology.fit import SCATTERED, Tightness, place, request_of, tightest

LINGERING = Key("", "lingering pods")
"""Stands for a workload that owns the pods which are still on their nodes after their own workloads have ended."""
_UNTOUCHED: Amounts = {}


class Gating(Enum):
    """Whether the hub holds pods back until it has given each its domain."""

    NEVER = auto()
    """It may not change pods there."""
    WHERE_POSSIBLE = auto()
    """Pods that do not require a topology may also run outside it."""
    ALWAYS = auto()


def as_placed(pod_sets: Sequence[PodSet], assignments: Sequence[AssignedPodSet]) -> list[PodSet]:
    """The pods as the worker will see them."""
    given = {assignment.pod_set: assignment for assignment in assignments}
    return [_as_placed(pod_set, given[pod_set.name]) for pod_set in pod_sets if pod_set.name in given]


def _as_placed(pod_set: PodSet, given: AssignedPodSet) -> PodSet:
    return replace(
        pod_set,
        count=given.count - given.reclaimed,
        requests=plus(pod_set.requests, given.added),
        constraints=pod_set.constraints.steered(given.pod_set_info + given.updates + given.node_plan),
        topology=replace(request_of(pod_set), topology_levels=given.levels) if given.levels else pod_set.topology,
    )


class FreeCapacity:
    """One cluster's free capacity in one cycle: its inventory, and on top of that what the cycle has taken."""

    is_seen = True

    def __init__(
        self,
        inventory: Inventory,
        scalable_nodes: ScalableNodes = (),
        taken_by: Callable[[Key], Plan] | None = None,
        gating: Gating = Gating.WHERE_POSSIBLE,
    ) -> None:
        self.inventory = inventory
        self.scalable_nodes = scalable_nodes
        self.gating = gating
        self._taken_by = taken_by
        self._taken: Plan = {}
        self._total: dict[str, int] = defaultdict(int)
        self._freed: set[str] = set()
        self._unplanned: list[tuple[Key | None, PodSet]] = []
        self._contested: set[Constraints] = set()
        self._promised: dict[Key | None, list[Placed]] = defaultdict(list)
        """By workload, where that is known: pods that count on nodes and are not there yet."""
        self._occupied: dict[Key, Plan] = {}

    # What fits.

    def fit(self, pod_sets: Sequence[PodSet], *, scaling: bool = True) -> list[Placed] | None:
        self._plan_the_held()
        pod_sets = [pod_set for pod_set in self.as_made(pod_sets) if pod_set.count]
        if len(pod_sets) > 1:
            pod_sets.sort(key=size_of, reverse=True)
        in_topology = [pod_set for pod_set in pod_sets if self.is_gated(pod_set)]
        if (found := self._fit(pod_sets, in_topology, scaling)) is not None:
            return found
        groups = {request_of(pod_set).group for pod_set in in_topology if self.must_gate(pod_set)} - {None}
        binding = [pod_set for pod_set in in_topology if self.must_gate(pod_set) or request_of(pod_set).group in groups]
        return self._fit(pod_sets, binding, scaling) if binding != in_topology else None

    def still_fits(self, pod_sets: Sequence[PodSet], earlier: Sequence[Placed]) -> bool:
        """Several pod sets are placed greedily, so `fit` may not find an arrangement again that it once found."""
        if {each.pod_set for each in earlier} != {pod_set for pod_set in self.as_made(pod_sets) if pod_set.count}:
            return False
        self._plan_the_held()
        for index, (pod_set, nodes, *_) in enumerate(earlier):
            plan, suited = plan_of(earlier[:index]), self.inventory.suiting(pod_set.constraints)
            for name, pods in nodes:
                if name not in suited or self.pods_on(self.inventory.nodes[name], pod_set, plan.get(name, {})) < pods:
                    return False
        return True

    def plan(self, pod_sets: Sequence[PodSet], *, scaling: bool = True) -> Plan | None:
        placed = self.fit(pod_sets, scaling=scaling)
        return None if placed is None else plan_of(placed)

    def tightness(self, pod_set: PodSet) -> Tightness | None:
        """Of the best domain for a pod set alone, without placing its pods. None if it needs one and has none."""
        (made,) = self.as_made([pod_set])
        found = tightest(made, self.counts(made)) if self.is_gated(made) else None
        return found or (None if self.must_gate(made) else SCATTERED)

    def is_gated(self, pod_set: PodSet) -> bool:
        request = request_of(pod_set)
        if not request.topology_levels or self.gating is Gating.NEVER:
            return False
        return self.gating is Gating.ALWAYS or not (request.is_implied and pod_set.needs_scheduler)

    def must_gate(self, pod_set: PodSet) -> bool:
        return self.is_gated(pod_set) and (self.gating is Gating.ALWAYS or request_of(pod_set).is_binding)

    def as_made(self, pod_sets: Sequence[PodSet]) -> list[PodSet]:
        """With what this cluster's RuntimeClasses add."""
        own = self.inventory.runtime_classes
        return [
            replace(pods, constraints=pods.constraints.steered(own.get(pods.runtime_class, pods.by_runtime_class)))
            if pods.runtime_class
            else pods
            for pods in pod_sets
        ]

    def counts(self, pod_set: PodSet, placed: Sequence[Placed] = ()) -> DomainCounts:
        """For a pod set as it is made. The caller must not change the result."""
        self._plan_the_held()
        counts = self.inventory.counts(pod_set)
        if not (self._taken or placed or self._contested):
            return counts
        counts, plan = counts.copy(), plan_of(placed)
        self.recount(counts, pod_set, self.inventory.nodes if self._contested else {*self._taken, *plan}, plan)
        return counts

    def recount(self, counts: DomainCounts, pod_set: PodSet, nodes: Iterable[str], plan: Plan) -> None:
        suited, leaves = self.inventory.suiting(pod_set.constraints), counts.tree.leaves
        for name in nodes:
            if name in leaves and name in suited:
                counts.set_node(name, self.pods_on(self.inventory.nodes[name], pod_set, plan.get(name, _UNTOUCHED)))

    def pods_on(self, node: Node, pod_set: PodSet, planned: Amounts = _UNTOUCHED) -> int:
        """How many more such pods it has room for."""
        if self._contested and any(map(node.suits, self._contested)):
            return 0
        taken = self._taken.get(node.name, _UNTOUCHED)
        return self.inventory.pods_on(node, pod_set, sum_of(taken, planned) if planned else taken)

    def free_on(self, node: Node, resource: str) -> int:
        self._plan_the_held()
        return self.inventory.gap(node, resource) - self._taken.get(node.name, _UNTOUCHED).get(resource, 0)

    def has_room_for(self, plan: Plan) -> bool:
        nodes = self.inventory.nodes
        return all(
            name in nodes and all(amount <= self.free_on(nodes[name], resource) for resource, amount in amounts.items())
            for name, amounts in plan.items()
        )

    @property
    def kept_free(self) -> Set[str]:
        """The nodes on which some of what is free now is kept for later."""
        return frozenset()

    def on_new_nodes(self, pod_set: PodSet) -> int:
        """How many of its pods could go on nodes that the cluster would add."""
        return sum(pods for _, pods in self._spreading.scale(pod_set, {}, pod_set.count))

    def load(self, resources: Iterable[str]) -> float:
        """The largest used fraction among `resources`."""
        inventory, load = self.inventory, 0.0
        for resource in resources:
            if (capacity := inventory.capacity.get(resource, 0)) > 0:
                used = inventory.in_use.get(resource, 0) + self._total.get(resource, 0)
                load = max(load, min(used, capacity) / capacity)
        return load

    @property
    def when_empty(self) -> "FreeCapacity":
        return FreeCapacity(self.inventory.when_empty, self.scalable_nodes, gating=self.gating)

    # What is taken.

    def take(self, key: Key, placed: Sequence[Placed]) -> None:
        self._promised[key] += placed
        self._occupied.pop(key, None)
        self._occupy(plan_of(placed), 1)
        for pod_set, nodes, *_ in placed:
            self._count(pod_set, sum(pods for _, pods in nodes))

    def give_back(self, key: Key) -> None:
        """Undoes `take`."""
        placed = self._promised.pop(key, [])
        self._occupied.pop(key, None)
        self._occupy(plan := plan_of(placed), -1)
        for node in plan:
            if not any(self._taken[node].values()):
                del self._taken[node]  # Or it would come last, and a preemptor's claim would wander from pass to pass.
        for pod_set, nodes, *_ in placed:
            self._count(pod_set, -sum(pods for _, pods in nodes))

    def promised(self) -> Iterator[tuple[Key | None, Placed]]:
        self._plan_the_held()
        return ((key, each) for key, placed in self._promised.items() for each in placed)

    def hold(self, pod_sets: Sequence[PodSet], key: Key | None = None) -> None:
        """Sets aside room for pods that were sent but are on no node yet. Most rooms are asked only for their load.

        Without a `key` the pods of many workloads cost as little as one's, but nothing says when they will leave.
        """
        self._unplanned += [(key, pod_set) for pod_set in pod_sets]
        for pod_set in pod_sets:
            self._count(pod_set, pod_set.count)

    def hold_assigned(self, key: Key, pod_set: PodSet, assignment: TopologyAssignment, bound: Collection[str]) -> None:
        """The same for a pod set that has its domains. `bound` has the node of each of its pods that has one."""
        tree, left = self.inventory.tree(assignment.levels), pod_set.count - len(bound)
        present, nodes = Counter(map(tree.domain_of, bound)), []
        for values, count in assignment.counts().items() if left > 0 else ():
            if (domain := tree.find(values)) is not None and (missing := min(left, count - present[domain])) > 0:
                left -= missing
                *others, last = (tree.paths[leaf][-1] for leaf in tree.children[domain])
                for name in others:
                    if pods := min(missing, self.pods_on(self.inventory.nodes[name], pod_set)):
                        nodes.append((name, pods))
                        missing -= pods
                nodes += [(last, missing)] if missing else []
        self.take(key, [Placed(pod_set, nodes, assignment)])

    def occupied_by(self, key: Key) -> Plan:
        """What the workload's pods take, and what is promised to it."""
        if (plan := self._occupied.get(key)) is None:
            self._plan_the_held()
            plan = self._occupied[key] = dict(self._taken_by(key)) if self._taken_by else {}
            for node, amounts in plan_of(self._promised.get(key, ())).items():
                plan[node] = sum_of(plan.get(node), amounts)
        return plan

    def without(self, workloads: Sequence[Key]) -> "FreeCapacity":
        return self.copy_without(workloads) if workloads else self

    def copy_without(self, workloads: Sequence[Key]) -> "FreeCapacity":
        room = FreeCapacity(self.inventory, self.scalable_nodes, self.occupied_by, self.gating)
        room.continue_from(self)
        for key in workloads:
            room.vacate(key, 1)
        return room

    def continue_from(self, room: "FreeCapacity") -> None:
        """Takes over what is taken and freed there, and goes its own way from here on."""
        room._plan_the_held()
        self._taken, self._freed, self._contested = dict(room._taken), set(room._freed), room._contested

    def vacate(self, key: Key, sign: int) -> None:
        """Takes a workload off its nodes, or with -1 puts it back."""
        self._occupy(self.occupied_by(key), -sign)
        self._freed.update(self.occupied_by(key))

    def _occupy(self, plan: Plan, sign: int) -> None:
        for node, amounts in plan.items():
            self._taken[node] = sum_of(self._taken.get(node), amounts if sign > 0 else negated(amounts))

    def _count(self, pod_set: PodSet, pods: int) -> None:
        for resource, amount in requests_of(pod_set):
            self._total[resource] += amount * pods

    def _plan_the_held(self) -> None:
        """As far as there is room.

        Pods that do not fit even alone have lost their room to someone else's. But if they are only in each
        other's way, there may be an arrangement that the packing has missed, so nothing is put near them.
        """
        if not self._unplanned:
            return
        keys, pod_sets = [key for key, _ in self._unplanned], self.as_made([each for _, each in self._unplanned])
        self._unplanned = []
        for key, pod_set in sorted(zip(keys, pod_sets, strict=True), key=lambda each: size_of(each[1]), reverse=True):
            placed, left_over = self._spreading.predict(pod_set, {}, scaling=True)
            self._promised[key].append(placed)
            self._occupy(plan_of([placed]), 1)
            alone = FreeCapacity(self.inventory, self.scalable_nodes)
            if left_over and left_over > alone._spreading.predict(pod_set, {}, scaling=True)[1]:
                self._contested = {each.constraints for each in pod_sets}

    def _fit(self, pod_sets: Sequence[PodSet], in_topology: Sequence[PodSet], scaling: bool) -> list[Placed] | None:
        if (placed := place(in_topology, self.counts) if in_topology else []) is None:
            return None
        for pod_set in pod_sets:
            if pod_set not in in_topology:
                predicted, left_over = self._spreading.predict(pod_set, plan_of(placed), scaling=scaling)
                if left_over:
                    return None
                placed.append(predicted)
        return placed

    @property
    def _spreading(self) -> Spreading:
        return Spreading(self.inventory, self.scalable_nodes, self.pods_on, self._taken, self._freed)


class UnknownCapacity(FreeCapacity):
    """A worker whose nodes or pods the hub may not read. Anything might fit, so only the count of jobs ranks it."""

    is_seen = False

    def __init__(self, jobs: int) -> None:
        super().__init__(Inventory(), gating=Gating.NEVER)
        self._jobs = jobs

    def fit(self, pod_sets: Sequence[PodSet], *, scaling: bool = True) -> list[Placed] | None:
        return []

    def take(self, key: Key, placed: Sequence[Placed]) -> None:
        self._jobs += 1

    def give_back(self, key: Key) -> None:
        self._jobs -= 1

    def without(self, workloads: Sequence[Key]) -> FreeCapacity:
        return self

    @property
    def when_empty(self) -> FreeCapacity:
        return self

    def load(self, resources: Iterable[str]) -> float:
        return self._jobs
