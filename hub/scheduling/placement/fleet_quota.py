"""A ClusterQueue's quota as a share of what its workers have."""

from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction

from hub.api import quantity
from hub.api.quantity import UNIT
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.nodes.devices import mapped_to
from hub.scheduling.nodes.inventory import Node
from hub.scheduling.placement.worker_queues import RemoteQueue

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def on_nodes(queue: ClusterQueue, nodes: Iterable[tuple[Node, int]]) -> Counter[Slot]:
    """In each resource group, a node counts for the first flavor whose labels it has."""
    capacity: Counter[Slot] = Counter()
    groups = [
        (group, [(f.name, dict(f.pod_set_info.node_labels).items()) for f in group.flavors]) for group in queue.groups
    ]
    for node, count in nodes:
        for group, flavors in () if any(taint.key == _CONTROL_PLANE for taint in node.taints) else groups:
            if flavor := next((name for name, labels in flavors if labels <= node.labels.items()), None):
                capacity.update({(flavor, r): count * _amount_on(node, r) for r in group.resources})
    return capacity


def _amount_on(node: Node, resource: str) -> int:
    """A device plugin and a DRA driver on one node would offer the same devices."""
    return max(node.allocatable.get(resource, 0), node.allocatable.get(mapped_to(resource), 0))


def in_queues(queue: ClusterQueue, remote: Iterable[RemoteQueue]) -> Counter[Slot]:
    """A flavor that the manager does not know by that name counts for the first of the group."""
    capacity: Counter[Slot] = Counter()
    first = {resource: group.flavors[0].name for group in queue.groups for resource in group.resources}
    for (flavor, resource), quota in (entry for each in remote for entry in each.quotas.items()):
        if resource in first:
            capacity[flavor if (flavor, resource) in queue.quotas else first[resource], resource] += quota.nominal
    return capacity


def within_offer(queue: ClusterQueue, capacity: Mapping[Slot, int], limits: WorkerLimits) -> Counter[Slot]:
    """An offer knows no flavors, so they use it up in their order."""
    left: dict[str, int | None] = {resource: limits.limit(resource) for _, resource in queue.quotas}
    usable: Counter[Slot] = Counter()
    for slot in queue.quotas:
        limit, amount = left[slot[1]], capacity.get(slot, 0)
        usable[slot] = amount if limit is None else min(amount, limit)
        left[slot[1]] = None if limit is None else limit - usable[slot]
    return usable


def share_of(queue: ClusterQueue, total: Mapping[Slot, int], share: Fraction) -> dict[Slot, int]:
    return {slot: quantity.round_down(slot[1], Fraction(total.get(slot, 0), UNIT) * share) for slot in queue.quotas}
