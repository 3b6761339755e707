"""Whether pods fit on a plain worker's actual nodes, or on nodes that it could add.

This predicts the worker's own scheduler, which spreads pods over the emptiest nodes. Pods are counted
per node and not one by one, so the cost does not follow the size of the job.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from hub.api.quantity import UNIT, Amounts, plus
from hub.api.resources import Key
from hub.jobs.pods.constraints import Constraints
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.records import AssignedPodSet
from hub.scheduling.nodes.inventory import Inventory, Node, Requests, ScalableNodes

Plan = dict[str, Amounts]
"""What a job would take, by node."""

_UNTOUCHED: Amounts = {}


def as_placed(pod_sets: Sequence[PodSet], assignments: Sequence[AssignedPodSet]) -> list[PodSet]:
    """The pods as the worker will see them."""
    given = {assignment.pod_set: assignment for assignment in assignments}
    return [
        replace(
            pods,
            count=given[pods.name].count - given[pods.name].reclaimed,
            requests=plus(pods.requests, given[pods.name].added),
            constraints=pods.constraints.steered(given[pods.name].pod_set_info + given[pods.name].updates),
        )
        for pods in pod_sets
        if pods.name in given
    ]


class FreeCapacity:
    """One worker's free capacity in one cycle: its inventory, and on top of that what the cycle has taken."""

    is_seen = True

    def __init__(
        self, inventory: Inventory, scalable_nodes: ScalableNodes = (), taken_by: Callable[[Key], Plan] | None = None
    ) -> None:
        self.scalable_nodes = scalable_nodes
        self._inventory = inventory
        self._taken_by = taken_by
        self._taken: Plan = {}
        self._total: dict[str, int] = defaultdict(int)
        self._freed: set[str] = set()
        self._unplanned: Sequence[PodSet] = ()
        self._contested: set[Constraints] = set()

    def plan(self, pod_sets: Sequence[PodSet], *, scaling: bool = True) -> Plan | None:
        self._plan_the_held()
        plan, left_over = self._pack(self._as_made(pod_sets), scaling)
        return None if left_over else plan

    def _as_made(self, pod_sets: Sequence[PodSet]) -> list[PodSet]:
        """With what this worker's RuntimeClasses add."""
        own = self._inventory.runtime_classes
        return [
            replace(pods, constraints=pods.constraints.steered(own.get(pods.runtime_class, pods.by_runtime_class)))
            if pods.runtime_class
            else pods
            for pods in pod_sets
        ]

    def take(self, plan: Plan) -> None:
        self._occupy(plan)
        for amounts in plan.values():
            for resource, amount in amounts.items():
                self._total[resource] += amount

    def _occupy(self, plan: Plan) -> None:
        for node, amounts in plan.items():
            self._taken[node] = _sum(self._taken.get(node), amounts)

    def hold(self, pod_sets: Sequence[PodSet]) -> None:
        """Sets aside room for pods that were sent but are on no node yet. Most rooms are asked only for their load."""
        self._unplanned = pod_sets
        for pod_set in pod_sets:
            for resource, amount in (*pod_set.requests, ("pods", UNIT)):
                self._total[resource] += amount * pod_set.count

    def _plan_the_held(self) -> None:
        """As far as there is room.

        Pods that do not fit even alone have lost their room to someone else's. But if they are only in each
        other's way, there may be an arrangement that the packing has missed, so nothing is put near them.
        """
        pod_sets, self._unplanned = self._as_made(self._unplanned), ()
        for pod_set in sorted(pod_sets, key=size_of, reverse=True):
            plan, left_over = self._pack([pod_set], scaling=True)
            self._occupy(plan)
            if (
                left_over
                and left_over > FreeCapacity(self._inventory, self.scalable_nodes)._pack([pod_set], scaling=True)[1]
            ):
                self._contested = {each.constraints for each in pod_sets}

    def without(self, workloads: Sequence[Key]) -> "FreeCapacity":
        if not (workloads and self._taken_by):
            return self
        self._plan_the_held()
        room = FreeCapacity(self._inventory, self.scalable_nodes)
        room._taken, room._contested = dict(self._taken), self._contested
        for plan in map(self._taken_by, workloads):
            room.take({node: {r: -n for r, n in amounts.items()} for node, amounts in plan.items()})
            room._freed.update(plan)
        return room

    @property
    def when_empty(self) -> "FreeCapacity":
        return FreeCapacity(self._inventory.when_empty, self.scalable_nodes)

    def load(self, resources: Iterable[str]) -> float:
        """The largest used fraction among `resources`."""
        inventory, load = self._inventory, 0.0
        for resource in resources:
            if (capacity := inventory.capacity.get(resource, 0)) > 0:
                used = inventory.in_use.get(resource, 0) + self._total.get(resource, 0)
                load = max(load, min(used, capacity) / capacity)
        return load

    def _pack(self, pod_sets: Sequence[PodSet], scaling: bool) -> tuple[Plan, int]:
        plan: Plan = {}
        for pod_set in sorted(pod_sets, key=size_of, reverse=True) if len(pod_sets) > 1 else pod_sets:
            requests = (*pod_set.requests, ("pods", UNIT))
            counts, left_over = self._spread(pod_set, requests, plan)
            if left_over and scaling:
                added, left_over = self._scale(pod_set, requests, plan, left_over)
                counts += added
            for node, pods in counts:
                plan[node.name] = _sum(plan.get(node.name), {r: amount * pods for r, amount in requests})
            if left_over:
                return plan, left_over
        return plan, 0

    def _spread(self, pod_set: PodSet, requests: Requests, plan: Plan) -> tuple[list[tuple[Node, int]], int]:
        """One pod on each node while there are more nodes, and then as many as each takes."""
        found: list[tuple[Node, int]] = []
        for node in self._candidates(pod_set, requests) if pod_set.count else ():
            if (fitting := self._fitting(node, requests, plan, pod_set.preempts_below)) > 0:
                found.append((node, 1 if pod_set.one_per_node else fitting))
                if len(found) == pod_set.count:
                    break
        remaining, counts = pod_set.count - len(found), []
        for node, fitting in found:
            more = min(fitting - 1, remaining)
            counts.append((node, 1 + more))
            remaining -= more
        return counts, remaining

    def _scale(
        self, pod_set: PodSet, requests: Requests, plan: Plan, remaining: int
    ) -> tuple[list[tuple[Node, int]], int]:
        counts = []
        for shape, spare in self.scalable_nodes:
            fits = shape.suits(pod_set.constraints) and self._fitting(shape, requests, {}) > 0
            for number in range(spare if fits else 0):
                if not remaining:
                    break
                node = replace(shape, name=f"{shape.name}, node {number}")
                if (pods := min(1 if pod_set.one_per_node else remaining, self._fitting(node, requests, plan))) > 0:
                    counts.append((node, pods))
                    remaining -= pods
        return counts, remaining

    def _candidates(self, pod_set: PodSet, requests: Requests) -> Iterator[Node]:
        """Nodes of which the cycle has taken nothing come first, since the inventory's order holds for them."""
        touched, nodes = [], self._inventory.nodes
        for node in self._inventory.likely(requests, pod_set.constraints):
            if node.name not in self._taken:
                yield node
            elif node.name not in self._freed:
                touched.append(node)
        yield from (
            nodes[name] for name in sorted(self._freed) if name in nodes and nodes[name].suits(pod_set.constraints)
        )
        yield from sorted(touched, key=lambda node: -self._fitting(node, requests, {}))

    def _fitting(self, node: Node, requests: Requests, plan: Plan, preempts_below: int = 0) -> int:
        if self._contested and any(map(node.suits, self._contested)):
            return 0
        gap, taken = self._inventory.gap, self._taken.get(node.name, _UNTOUCHED)
        planned = plan.get(node.name, _UNTOUCHED)
        if preempts_below < 0:
            planned = _sum(planned, {r: self._inventory.staying(node, r, preempts_below) for r, _ in requests})
        return min([(gap(node, r) - taken.get(r, 0) - planned.get(r, 0)) // amount for r, amount in requests])


def _sum(first: Amounts | None, second: Amounts) -> Amounts:
    return {**first, **{r: amount + first.get(r, 0) for r, amount in second.items()}} if first else second


def size_of(pod_set: PodSet) -> tuple[int, int]:
    return sum(amount for resource, amount in pod_set.requests if "/" in resource), dict(pod_set.requests).get("cpu", 0)


class UnknownCapacity(FreeCapacity):
    """A worker whose nodes or pods the hub may not read. Anything might fit, so only the count of jobs ranks it."""

    is_seen = False

    def __init__(self, jobs: int) -> None:
        super().__init__(Inventory())
        self._jobs = jobs

    def plan(self, pod_sets: Sequence[PodSet], *, scaling: bool = True) -> Plan | None:
        return {}

    def take(self, plan: Plan) -> None:
        self._jobs += 1

    @property
    def when_empty(self) -> FreeCapacity:
        return self

    def load(self, resources: Iterable[str]) -> float:
        return self._jobs
