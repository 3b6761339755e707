"""Moves places of a topology assignment off a node that has failed, without breaking what the pods require."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.topology import Slice
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome
from hub.lifecycle.model.topology import Domain, TopologyAssignment
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.plans import Placed
from hub.scheduling.nodes.topology.fit import request_of, within
from hub.scheduling.nodes.topology.ungating import Stranded

_DOMAINS_NAMED = 3

GRACE = timedelta(seconds=30)
"""How long a job may lack a place before it queues again. A node's pods do not all go at the same moment."""


def after_node_failure(
    workload: Workload, stranded: Stranded, room: FreeCapacity, waited: timedelta, now: datetime
) -> Workload:
    """A job that never asked for a topology waits for a node, as it would without the hub's plan."""
    assert workload.reservation
    name, assignments = stranded.pod_set.name, workload.reservation.assignments
    if not any(each.pod_set == name and each.topology == stranded.assignment for each in assignments):
        return workload  # It has been moved since.
    if stranded.lost and (moved := replaced(room, *stranded)):
        assignments = tuple(replace(each, topology=moved) if each.pod_set == name else each for each in assignments)
        return moves.with_reservation(workload, replace(workload.reservation, assignments=assignments))
    has_asked = any(pod_set.name == name and pod_set.topology for pod_set in workload.demand.pod_sets)
    if waited < GRACE or (stranded.lost and not has_asked):
        return workload
    if stranded.lost:
        where = ", ".join(domain[-1] for domain in islice(stranded.lost, _DOMAINS_NAMED))
        message = f"Pods of {name} lost their place on {where}, and no node near enough to the others has room"
    else:
        message = f"Pods of {name} lost their place after they had been given it"
    return moves.evict(workload, Eviction(Outcome.EVICTED, Cause(Reason.NODE_FAILURES, message)), now)


def replaced(
    room: FreeCapacity, pod_set: PodSet, assignment: TopologyAssignment, lost: Mapping[Domain, int]
) -> TopologyAssignment | None:
    """The new places take the ranks of the old. None if some place finds no room."""
    if request_of(pod_set).misfit(assignment.levels):
        return None  # It was read from a Workload, which shows hosts alone.
    left, domains, placed = Counter(lost), [], list[Placed]()
    for domain, count in assignment.domains:
        moving = min(count, left[domain])
        left[domain] -= moving
        domains += [(domain, count - moving)] if moving < count else []
        if moving:
            if (found := _nearest(room, replace(pod_set, count=moving), assignment, domain, placed)) is None:
                return None
            placed.append(found)
            domains += found.topology.domains if found.topology else ()
    return TopologyAssignment(assignment.levels, tuple(domains))


def _nearest(
    room: FreeCapacity, moving: PodSet, assignment: TopologyAssignment, old: Domain, placed: list[Placed]
) -> Placed | None:
    """Looks in ever wider domains around the old one, as far as the pods may be apart."""
    request, levels = request_of(moving), assignment.levels
    whole: list[Slice] = []
    widest = levels.index(request.level) + 1 if request.level and request.is_required else 0
    for each in request.slices:
        if each.level == levels[-1] and moving.count % each.size == 0 and _is_emptied(assignment, old, moving.count):
            whole.append(each)
        else:
            widest = max(widest, levels.index(each.level) + 1)
    asked = replace(request, level=levels[-1], slices=tuple(whole), topology_levels=levels)
    pod_set = replace(moving, topology=asked)
    counts = room.counts(pod_set, placed)
    for depth in range(len(levels) - 1, widest - 1, -1):
        if (around := counts.tree.find(old[:depth])) is not None and counts[around] >= moving.count:
            return within(around, pod_set, counts)
    return None


def _is_emptied(assignment: TopologyAssignment, domain: Domain, moving: int) -> bool:
    return (domain, moving) in assignment.domains
