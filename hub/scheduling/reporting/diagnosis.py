"""Why one workload waits, in full: what it needs of the quota, and what each worker has against it.

The scheduler stops at the first reason and names a few workers. This asks the same of all, and changes nothing.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from hub.api import quantity
from hub.api.model import Json
from hub.lifecycle.model.records import Assignment, Workload
from hub.scheduling.cache.pending_queue import lane_of, place_of
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.placement.worker_filter import Survey
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.quota.flavors import FlavorSearch
from hub.scheduling.quota.preemption import Preemptor
from hub.scheduling.quota.snapshot import Scene

_MOST_CHOICES = 8


def quota_for(scene: Scene, queue: ClusterQueue, workload: Workload) -> Iterator[Json]:
    """For each resource and flavor. What is free includes what the queue could borrow."""
    node, wanted = scene.forest.queues[queue.name], Counter[str]()
    for pod_set in workload.demand.pod_sets:
        wanted.update({resource: amount * pod_set.count for resource, amount in pod_set.charges})
        wanted["pods"] += quantity.UNIT * pod_set.count * ("pods" in queue.covered)
    for resource, amount in sorted((+wanted).items()):
        flavors = [flavor.name for group in queue.groups if resource in group.resources for flavor in group.flavors]
        for flavor in flavors or [""]:
            free, most = max(0, scene.books.available(node, (flavor, resource))), node.capacity[flavor, resource]
            amounts = {"requested": amount, "free": free, "most": most, "short": max(0, amount - free)}
            texts = {name: quantity.text(resource, each) for name, each in amounts.items()}
            yield {"resource": resource, "flavor": flavor or None, "fits": amount <= free, **texts}


def objections(scene: Scene, fleet: Fleet, queue: ClusterQueue, workload: Workload) -> dict[str, str | None]:
    """For each of the queue's workers. None if it could take the job in some flavor, given the quota."""
    if queue.multikueue is None:
        return {}
    workers, lane = queue.multikueue.workers, lane_of(workload, may_preempt=False)
    found: dict[str, str | None] = {}
    for assignments in _choices(scene, queue, workload):
        survey = Survey(fleet, queue, workload.key, lane, workload.demand.pod_sets, assignments, workers)
        found |= dict.fromkeys(placement.worker for placement in (*survey.plain(), *survey.queued()))
        found |= {worker: survey.why_not(worker) for worker in workers if worker not in found}
    named = dict.fromkeys(workload.demand.wishes.names, "it is not among the queue's workers")
    return named | {worker: found[worker] for worker in workers}


def _choices(scene: Scene, queue: ClusterQueue, workload: Workload) -> list[Sequence[Assignment]]:
    if workload.reservation:
        return [workload.reservation.assignments]
    pod_sets = workload.demand.pod_sets
    search = FlavorSearch(scene, queue, Preemptor(scene, queue, place_of(workload)))
    without_flavors = [Assignment(pod_set.name, pod_set.count, ()) for pod_set in pod_sets]
    return [choice.assignments for choice in islice(search.choices(pod_sets), _MOST_CHOICES)] or [without_flavors]
