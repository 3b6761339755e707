"""Whether pods fit on a plain worker's actual nodes.

This predicts the worker's own scheduler by first fit. Pods are counted per node and not one by
one, so the cost follows the number of nodes, whatever the size of the job.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from hub.api import conditions, quantity
from hub.api.model import Json
from hub.api.quantity import UNIT, Amounts
from hub.api.resources import Key
from hub.jobs.constraints import NODE_NAME, Taint, hard_taints
from hub.jobs.pod_sets import PodSet
from hub.lifecycle.records import Assignment

Plan = dict[str, Counter[str]]
"""What a job would take, by node."""


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    allocatable: Amounts
    usable: bool = True

    @classmethod
    def of(cls, manifest: Json) -> Self:
        name, spec, status = (
            manifest["metadata"]["name"],
            manifest.get("spec", {}),
            manifest.get("status", {}),
        )
        return cls(
            name=name,
            labels=manifest["metadata"].get("labels", {}) | {NODE_NAME: name},
            taints=hard_taints(spec.get("taints")),
            allocatable=quantity.amounts(status.get("allocatable", {})),
            usable=conditions.is_true(status.get("conditions", ()), "Ready") and not spec.get("unschedulable"),
        )

    def suits(self, pod_set: PodSet) -> bool:
        return pod_set.constraints.accepts(self.labels) and not pod_set.constraints.untolerated(self.taints)


def as_placed(pod_sets: Sequence[PodSet], assignments: Sequence[Assignment]) -> list[PodSet]:
    """The pods as the worker will see them."""
    given = {assignment.pod_set: assignment for assignment in assignments}
    return [
        replace(
            pods,
            count=given[pods.name].count - given[pods.name].reclaimed,
            constraints=pods.constraints.steered(given[pods.name].steering + given[pods.name].updates),
        )
        for pods in pod_sets
        if pods.name in given
    ]


class _Summary(NamedTuple):
    load: float
    largest_gap: int


class Room:
    """One worker's free capacity. `take` changes it, so a cycle works on a copy of its own."""

    is_seen = True

    def __init__(
        self, nodes: Iterable[Node], used: Mapping[str, Amounts], taken_by: Callable[[Key], Plan] | None = None
    ) -> None:
        self._taken_by = taken_by
        self._nodes = [node for node in nodes if node.usable]
        self._used = {node.name: Counter(used.get(node.name, {})) for node in self._nodes}
        self._summaries: dict[str, _Summary] = {}

    def plan(self, pod_sets: Sequence[PodSet]) -> Plan | None:
        requests = (request for pod_set in pod_sets if pod_set.count for request in pod_set.requests)
        if any(amount > self._summary(resource).largest_gap for resource, amount in requests):
            return None
        plan, left_over = self._pack(pod_sets)
        return None if left_over else plan

    def take(self, plan: Plan) -> None:
        for node, amounts in plan.items():
            self._used[node].update(amounts)
        self._summaries.clear()

    def hold(self, pod_sets: Sequence[PodSet]) -> None:
        """Sets aside room for pods that were sent but are on no node yet, as far as there is any."""
        self.take(self._pack(pod_sets)[0])

    def without(self, workloads: Sequence[Key]) -> "Room":
        if not (workloads and self._taken_by):
            return self
        room = Room(self._nodes, self._used)
        for plan in map(self._taken_by, workloads):
            for node in plan.keys() & room._used.keys():
                room._used[node].subtract(plan[node])
        return room

    @cached_property
    def when_empty(self) -> "Room":
        return Room(self._nodes, {})

    def load(self, resources: Iterable[str]) -> float:
        """The largest used fraction among `resources` and pod slots."""
        return max(self._summary(resource).load for resource in (*resources, "pods"))

    def _summary(self, resource: str) -> _Summary:
        """Kept until something is taken, so that a full worker turns down a long line without a walk for each."""
        if resource not in self._summaries:
            sizes = [(node.allocatable.get(resource, 0), self._used[node.name][resource]) for node in self._nodes]
            capacity = sum(size for size, _ in sizes)
            load = sum(min(size, used) for size, used in sizes) / capacity if capacity else 0.0
            self._summaries[resource] = _Summary(load, max((size - used for size, used in sizes), default=0))
        return self._summaries[resource]

    def _pack(self, pod_sets: Sequence[PodSet]) -> tuple[Plan, int]:
        plan: Plan = {}
        left_over = 0
        for pod_set in pod_sets:
            requests = (*pod_set.requests, ("pods", UNIT))
            remaining = pod_set.count
            for node in self._nodes:
                if not remaining:
                    break
                used, planned = self._used[node.name], plan.get(node.name, Counter())
                fitting = min((node.allocatable.get(r, 0) - used[r] - planned[r]) // n for r, n in requests)
                if fitting > 0 and node.suits(pod_set):
                    pods = min(fitting, remaining)
                    planned.update({resource: amount * pods for resource, amount in requests})
                    plan[node.name] = planned
                    remaining -= pods
            left_over += remaining
        return plan, left_over


class UnseenRoom(Room):
    """A worker whose nodes or pods the hub may not read. Anything might fit, so only the count of jobs ranks it."""

    is_seen = False

    def __init__(self, jobs: int) -> None:
        super().__init__((), {})
        self._jobs = jobs

    def plan(self, pod_sets: Sequence[PodSet]) -> Plan | None:
        return {}

    def take(self, plan: Plan) -> None:
        self._jobs += 1

    def load(self, resources: Iterable[str]) -> float:
        return self._jobs
