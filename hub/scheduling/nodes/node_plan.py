"""What makes a cluster's scheduler keep to the nodes that the hub has counted on.

Pods that have a topology assignment are gated, and the hub gives each its domain. Other pods are left to the
scheduler, which would spread them over the very nodes that were kept free for someone else. They get a preference
against those nodes. Unlike a requirement, it cannot strand them.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from hub.api.resources import Key
from hub.jobs.pods.constraints import HOSTNAME, PodSetInfo
from hub.jobs.pods.topology import gated
from hub.lifecycle.model.records import AssignedPodSet
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.plans import Placed, plan_of, size_of

MOST_AVOIDED = 256


def with_node_plan(
    assignments: Sequence[AssignedPodSet],
    key: Key,
    placed: Sequence[Placed],
    room: FreeCapacity,
    preemptors: Collection[Key],
) -> tuple[AssignedPodSet, ...]:
    """Before the room is taken. `preemptors` wait there for their victims to stop."""
    by_name = {each.pod_set.name: each for each in placed}
    planned = []
    for assignment in without_node_plan(assignments):
        if (own := by_name.get(assignment.pod_set)) and own.topology:
            node_plan = gated(key.name, own.pod_set.name, own.pod_set.constraints)
            planned.append(replace(assignment, topology=own.topology, node_plan=node_plan))
        elif own and (hosts := _hosts_to_avoid(own, placed, room, preemptors)):
            planned.append(replace(assignment, node_plan=PodSetInfo(avoided_hosts=hosts)))
        else:
            planned.append(assignment)
    return tuple(planned)


def without_node_plan(assignments: Sequence[AssignedPodSet]) -> tuple[AssignedPodSet, ...]:
    return tuple(
        replace(each, topology=None, node_plan=PodSetInfo()) if each.topology or each.node_plan.avoided_hosts else each
        for each in assignments
    )


def _hosts_to_avoid(
    own: Placed, job: Sequence[Placed], room: FreeCapacity, preemptors: Collection[Key]
) -> tuple[str, ...]:
    pod_set, siblings = own.pod_set, [each for each in job if each is not own]
    kept_free = set(room.kept_free)
    counted_on: set[str] = set()
    for key, other in (*room.promised(), *((None, sibling) for sibling in siblings)):
        if key in preemptors:
            kept_free.update(node for node, _ in other.nodes)
        elif other.topology or size_of(other.pod_set) > size_of(pod_set) or _is_choosier(other, own):
            counted_on.update(node for node, _ in other.nodes)
    if not (kept_free or counted_on):
        return ()
    nodes, planned = room.inventory.nodes, plan_of(siblings)
    reachable = room.inventory.suiting(pod_set.constraints) - {node for node, _ in own.nodes}
    tight = (n for n in counted_on & reachable if room.pods_on(nodes[n], pod_set, planned.get(n, {})) < pod_set.count)
    avoided = dict.fromkeys([*sorted(kept_free & reachable), *sorted(tight)])
    return tuple(filter(None, (nodes[name].labels.get(HOSTNAME) for name in avoided)))[:MOST_AVOIDED]


def _is_choosier(other: Placed, own: Placed) -> bool:
    """Its pods may not be able to take the nodes that ours leave."""
    theirs, ours = other.pod_set.constraints, own.pod_set.constraints
    return bool(set(theirs.required) - set(ours.required)) or theirs.any_of not in ((), ours.any_of)
