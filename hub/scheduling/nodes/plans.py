"""Where a job's pods would go on one cluster, and what they would take there."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hub.api.quantity import UNIT, Amounts
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.topology import TopologyAssignment

Plan = dict[str, Amounts]
"""What a job would take, by node."""


class Placed(NamedTuple):
    pod_set: PodSet
    nodes: Sequence[tuple[str, int]]
    """Each with its number of pods."""
    topology: TopologyAssignment | None = None
    """Without one, the nodes are a prediction of what the cluster's scheduler will do."""
    padding: Sequence[tuple[str, int]] = ()
    """The places that fill up its last slice. They must be free for it to be placed, and no pod takes them."""


def requests_of(pod_set: PodSet) -> tuple[tuple[str, int], ...]:
    return (*pod_set.requests, ("pods", UNIT))


def size_of(pod_set: PodSet) -> tuple[int, int]:
    return sum(amount for resource, amount in pod_set.requests if "/" in resource), dict(pod_set.requests).get("cpu", 0)


def plan_of(placed: Iterable[Placed]) -> Plan:
    plan: Plan = {}
    for pod_set, nodes, *_ in placed:
        requests = requests_of(pod_set)
        for node, pods in nodes:
            plan[node] = sum_of(plan.get(node), {resource: amount * pods for resource, amount in requests})
    return plan


def sum_of(first: Amounts | None, second: Amounts) -> Amounts:
    return {**first, **{r: amount + first.get(r, 0) for r, amount in second.items()}} if first else second


def negated(amounts: Amounts) -> Amounts:
    return {resource: -amount for resource, amount in amounts.items()}
