"""Why pods do not fit on a cluster's nodes, and how near they come."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from hub.api.selectors import Requirement
from hub.jobs.pods.constraints import Constraints, Toleration
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Node
from hub.scheduling.nodes.topology.fit import needed, request_of

_VALUES_NAMED = 3
_ANY_TAINT = (Toleration(operator="Exists"),)


class Distance(IntEnum):
    """From running there. Of a worker's verdicts for several flavors, the nearest counts."""

    FULL = 0
    TOO_SMALL = 1
    TAINTED = 2
    RULED_OUT = 3


class Misfit(NamedTuple):
    distance: Distance
    text: str


def misfit(room: FreeCapacity, pod_sets: Sequence[PodSet]) -> Misfit:
    """Given that they do not fit now."""
    made, empty = [pod_set for pod_set in room.as_made(pod_sets) if pod_set.count], room.when_empty
    if empty.fit(pod_sets) is not None:
        return Misfit(Distance.FULL, f"no room at the moment{_nearest_domain(room, made)}")
    too_small = "its nodes cannot hold these pods even when empty"
    for pod_set in made:
        if found := _ruled_out(empty, pod_set):
            return Misfit(found.distance, f"{too_small}: {found.text}")
    return Misfit(Distance.TOO_SMALL, f"{too_small}{_nearest_domain(empty, made)}")


def _ruled_out(room: FreeCapacity, pod_set: PodSet) -> Misfit | None:
    nodes = [*room.inventory.nodes.values(), *(shape for shape, spare in room.scalable_nodes if spare)]
    if not nodes:
        return Misfit(Distance.RULED_OUT, "none is ready")
    constraints, levels = pod_set.constraints, request_of(pod_set).topology_levels if room.must_gate(pod_set) else ()
    is_first = True
    for requirement in (*constraints.required, *(Requirement(level, "Exists", ()) for level in levels)):
        if not (meeting := [node for node in nodes if requirement.matches(node.labels)]):
            which = "none" if is_first else "none with the other labels that they need"
            return Misfit(Distance.RULED_OUT, f"{which} has {_described(requirement)}")
        nodes, is_first = meeting, is_first and len(meeting) == len(nodes)
    if constraints.any_of:
        accepted = room.inventory.suiting(Constraints(any_of=constraints.any_of, tolerations=_ANY_TAINT))
        if not (nodes := [node for node in nodes if node.name in accepted] or _shapes_accepted(room, constraints)):
            terms = " and ".join(map(_described, constraints.any_of[0][:_VALUES_NAMED]))
            others = ", nor another term of their node affinity" if len(constraints.any_of) > 1 else ""
            return Misfit(Distance.RULED_OUT, f"none has {terms}{others}")
    large_enough = (node for node in nodes if room.pods_on(node, pod_set))
    taints = Counter(taint for node in large_enough if (taint := constraints.untolerated(node.taints)))
    if not taints:
        return None
    ((taint, count),) = taints.most_common(1)
    value = f"={taint.value}" if taint.value else ""
    return Misfit(Distance.TAINTED, f"the taint {taint.key}{value}:{taint.effect} keeps them off {count} of them")


def _shapes_accepted(room: FreeCapacity, constraints: Constraints) -> list[Node]:
    return [shape for shape, spare in room.scalable_nodes if spare and constraints.accepts(shape.labels)]


def _described(requirement: Requirement) -> str:
    values = ",".join(requirement.values[:_VALUES_NAMED]) + (",..." if len(requirement.values) > _VALUES_NAMED else "")
    match requirement.operator:
        case "In" if len(requirement.values) == 1:
            return f"the label {requirement.key}={values}"
        case "Exists":
            return f"the label {requirement.key}"
    return f"labels that meet {requirement.key} {requirement.operator} {values}".rstrip()


def _nearest_domain(room: FreeCapacity, pod_sets: Sequence[PodSet]) -> str:
    """For the first pod set that finds no domain even alone."""
    gated = [pod_set for pod_set in pod_sets if room.must_gate(pod_set)]
    for pod_set in gated:
        request, counts = request_of(pod_set), room.counts(pod_set)
        level = request.level if request.is_required else None
        most = max(map(counts.__getitem__, counts.tree.at_depth[counts.tree.depth_of(level)]), default=0)
        if most < needed(pod_set):
            where = f"the best domain of {level} has" if level else "there is"
            slices = "".join(f", in slices of {each.size} per {each.level}" for each in request.slices)
            return f": {where} room for {most} of the {pod_set.count} pods of {pod_set.name}{slices}"
    return ": each pod set has a domain, but they do not fit together" if gated and len(pod_sets) > 1 else ""
