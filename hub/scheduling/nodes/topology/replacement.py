"""Moves places of a topology assignment off a node that has failed, without breaking what the pods require."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.topology import TopologyRequest
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome
from hub.lifecycle.model.topology import Domain, TopologyAssignment
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.plans import Plan, plan_of, sum_of
from hub.scheduling.nodes.topology.fit import needed, request_of, within
from hub.scheduling.nodes.topology.ungating import Stranded

_DOMAINS_NAMED = 3

GRACE = timedelta(seconds=30)
"""How long a job may lack a place before it queues again. A node's pods do not all go at the same moment."""


def after_node_failure(
    workload: Workload, stranded: Stranded, room: FreeCapacity, waited: timedelta, now: datetime
) -> Workload:
    assert workload.reservation
    name, assignments = stranded.pod_set.name, workload.reservation.assignments
    if not any(each.pod_set == name and each.topology == stranded.assignment for each in assignments):
        return workload  # It has been moved since.
    if (moved := _moved(room, stranded)) != stranded.assignment:
        return _with_topology(workload, name, moved)
    if waited < GRACE:
        return workload
    if not stranded.lost:
        message = f"Pods of {name} lost their place after they had been given it"
    elif request_of(stranded.pod_set).is_implied:
        return _with_topology(workload, name, None)  # Its pods are left to the scheduler, and to an autoscaler.
    else:
        where = ", ".join(domain[-1] for domain in islice(stranded.lost, _DOMAINS_NAMED))
        message = f"Pods of {name} lost their place on {where}, and no node near enough to the others has room"
    return moves.evict(workload, Eviction(Outcome.EVICTED, Cause(Reason.NODE_FAILURES, message)), now)


def _with_topology(workload: Workload, pod_set: str, topology: TopologyAssignment | None) -> Workload:
    assert workload.reservation
    old = workload.reservation.assignments
    new = tuple(replace(each, topology=topology) if each.pod_set == pod_set else each for each in old)
    return moves.with_reservation(workload, replace(workload.reservation, assignments=new))


def _moved(room: FreeCapacity, stranded: Stranded) -> TopologyAssignment:
    """As many places as find room. The new ones take the ranks of the old."""
    assignment, request = stranded.assignment, request_of(stranded.pod_set)
    if request.misfit(assignment.levels):  # It was packed, or read from a Workload, and so has hosts alone.
        if request.is_binding:
            return assignment
        request = TopologyRequest()
    search, left, domains = _Search(room, stranded, request), Counter(stranded.lost), list[tuple[Domain, int]]()
    for domain, count in assignment.domains:
        lost = min(count, left[domain])
        left[domain] -= lost
        new = search.instead_of(domain, count, lost) if lost else ()
        if staying := count - sum(pods for _, pods in new):
            domains.append((domain, staying))
        domains += new
    return TopologyAssignment(assignment.levels, tuple(domains))


class _Search:
    def __init__(self, room: FreeCapacity, stranded: Stranded, request: TopologyRequest) -> None:
        levels = stranded.assignment.levels
        self._room = room
        self._inhabited = stranded.inhabited
        self._leaf_slices = tuple(each for each in request.slices if each.level == levels[-1])
        binding = [each.level for each in request.slices if each.level != levels[-1]]
        binding += [request.level] if request.level and request.is_required else []
        self._widest = max((levels.index(level) + 1 for level in binding), default=0)
        """The depth of the widest domain within which a place may move."""
        asked = TopologyRequest(levels[-1], slices=self._leaf_slices, topology_levels=levels)
        self._pod_set = replace(stranded.pod_set, topology=asked)
        self._counts = room.counts(self._pod_set).copy()
        self._plan: Plan = {}
        tree = self._counts.tree
        assigned = (tree.find(domain) for domain, _ in stranded.assignment.domains if levels[-1] == HOSTNAME)
        self._shun({*stranded.occupied, *(node for domain in assigned if domain for node in tree.nodes_in(domain))})

    def instead_of(self, old: Domain, count: int, lost: int) -> Sequence[tuple[Domain, int]]:
        """Looks in ever wider domains around the old one. The slices in it move together, once their pods have left."""
        tree, counts = self._counts.tree, self._counts
        if self._leaf_slices and old in self._inhabited:
            return ()
        found = (tree.find(old[:depth]) for depth in range(len(old) - 1, self._widest - 1, -1))
        if not (around := [domain for domain in found if domain is not None]):
            return ()
        moving = replace(self._pod_set, count=count if self._leaf_slices else min(lost, counts[around[-1]]))
        if (nearest := next((domain for domain in around if counts[domain] >= needed(moving) > 0), None)) is None:
            return ()
        placed = within(nearest, moving, counts)
        taken = plan_of([placed])
        self._plan |= {node: sum_of(self._plan.get(node), amounts) for node, amounts in taken.items()}
        self._room.recount(counts, moving, taken, self._plan)
        self._shun(taken)
        return placed.topology.domains if placed.topology else ()

    def _shun(self, nodes: Iterable[str]) -> None:
        """Those that have one of its pods, if they repel each other."""
        for node in nodes if self._pod_set.one_per_node else ():
            if node in self._counts.tree.leaves:
                self._counts.set_node(node, 0)
