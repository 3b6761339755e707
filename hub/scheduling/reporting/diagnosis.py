"""Why one workload waits, in full: what it needs of the quota, and what each worker has against it.

The scheduler stops at the first reason and names a few workers. This asks the same of all, and changes nothing.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from hub.api import quantity
from hub.api.model import Json
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import AssignedPodSet
from hub.lifecycle.model.workload import Workload
from hub.scheduling.cache.pending_queue import bucket_of, sort_key_of
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.placement import refusals
from hub.scheduling.placement.worker_filter import ON_MANAGER, WorkerFilter
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.planning.calendar import Calendar
from hub.scheduling.quota.flavors import FlavorSearch
from hub.scheduling.quota.preemption.preemptor import Preemptor
from hub.scheduling.quota.snapshot import Snapshot

_MOST_CHOICES = 8
_KEPT = "its free nodes are kept for a reserved start or a Reservation"


def quota_for(snapshot: Snapshot, queue: ClusterQueue, workload: Workload) -> Iterator[Json]:
    """For each resource and flavor. What is free includes what the queue could borrow."""
    node, wanted = snapshot.forest.queues[queue.name], Counter[str]()
    for pod_set in workload.demand.pod_sets:
        wanted.update({resource: amount * pod_set.count for resource, amount in pod_set.charges})
        wanted["pods"] += quantity.UNIT * pod_set.count * ("pods" in queue.covered)
    for resource, amount in sorted((+wanted).items()):
        if snapshot.policy.ignores_undeclared and resource not in queue.covered:
            continue
        flavors = [flavor.name for group in queue.groups if resource in group.resources for flavor in group.flavors]
        for flavor in flavors or [""]:
            free, most = (
                max(0, snapshot.cohort_usage.available(node, (flavor, resource))),
                node.capacity[flavor, resource],
            )
            amounts = {"requested": amount, "free": free, "most": most, "short": max(0, amount - free)}
            # What fits exactly must read the same.
            texts = {
                name: quantity.readable(resource, each, down=name in ("free", "most") and each < amount)
                for name, each in amounts.items()
            }
            yield {"resource": resource, "flavor": flavor or None, "fits": amount <= free, **texts}


def rejections(snapshot: Snapshot, fleet: Fleet, queue: ClusterQueue, workload: Workload) -> dict[str, str | None]:
    """For each of the queue's workers. None if it could take the job in some flavor, given the quota."""
    choices = _choices(snapshot, queue, workload)
    if not queue.multikueue:
        choices = [assignments for assignments in choices if any(each.levels for each in assignments)]
    if not choices:
        return {}
    workers, bucket = (queue.multikueue or ON_MANAGER).workers, bucket_of(workload, may_preempt=False)

    def filters(fleet: Fleet) -> list[WorkerFilter]:
        pod_sets = workload.demand.pod_sets
        return [WorkerFilter(fleet, queue, workload.key, bucket, pod_sets, each, workers) for each in choices]

    *without_booked, whole = Calendar(snapshot, fleet).fleets_for(queue, sort_key_of(workload))
    by_flavor = filters(whole)
    able, kept = _able(by_flavor), {}
    if without_booked and workload.cause.reason is Reason.KEPT_FOR_OTHERS:
        kept = dict.fromkeys(able - _able(filters(without_booked[0])), _KEPT)
    named = dict.fromkeys(workload.demand.affinity.names, "it is not among the queue's workers")
    return named | {name: kept.get(name) if name in able else refusals.why_not(name, by_flavor) for name in workers}


def _able(by_flavor: Sequence[WorkerFilter]) -> set[str]:
    return {placement.worker for each in by_flavor for placement in (*each.plain(), *each.queued())}


def _choices(snapshot: Snapshot, queue: ClusterQueue, workload: Workload) -> list[Sequence[AssignedPodSet]]:
    if workload.reservation:
        return [workload.reservation.assignments]
    pod_sets = workload.demand.pod_sets
    search = FlavorSearch(snapshot, queue, Preemptor(snapshot, queue, sort_key_of(workload)))
    without_flavors = [AssignedPodSet(pod_set.name, pod_set.count, ()) for pod_set in pod_sets]
    return [choice.assignments for choice in islice(search.choices(pod_sets), _MOST_CHOICES)] or [without_flavors]
