"""What a worker adds to a job's pods, such as a sidecar or a LimitRange's defaults, and how that is charged.

Only more is ever charged. A pod that requests less than its template keeps the template's charge.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from fractions import Fraction
from functools import partial

from hub.api import keys, quantity
from hub.api.quantity import UNIT
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.pods.requests import rounded
from hub.lifecycle.model.causes import Cause
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation, Surcharge
from hub.lifecycle.objects.attempt_pods import AttemptPod
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import ClusterQueue, Policy
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.snapshot import Snapshot

Added = tuple[tuple[str, int], ...]
"""To one pod, in thousandths."""


def beyond(pod_set: PodSet, requests: Iterable[tuple[str, int]]) -> Added:
    return tuple(sorted((Counter(dict(requests)) - Counter(dict(pod_set.requests))).items()))


def added_to(pod_sets: Sequence[PodSet], pods: Iterable[AttemptPod]) -> dict[str, Added]:
    """For each pod set that has pods: the most that any of them requests beyond its template."""
    only = pod_sets[0].name if len(pod_sets) == 1 else None
    most: dict[str | None, Counter[str]] = {}
    for name, requests in {(only or pod.meta.labels.get(keys.POD_SET), pod.requests) for pod in pods}:
        most[name] = most.get(name, Counter()) | Counter(dict(requests))
    return {pod_set.name: beyond(pod_set, most[pod_set.name].items()) for pod_set in pod_sets if pod_set.name in most}


def enlarged(pod_set: PodSet, added: Added, rules: RequestRules) -> PodSet:
    if not added:
        return pod_set
    requests = quantity.plus(pod_set.requests, added)
    charges = rounded(rules.charges({resource: Fraction(amount, UNIT) for resource, amount in requests}))
    return replace(pod_set, requests=requests, charges=charges)


def sizes(
    pod_sets: tuple[PodSet, ...], expected: Iterable[Surcharge], queue: ClusterQueue
) -> dict[tuple[PodSet, ...], list[str]]:
    """The queue's workers, by what the job's pods would be there. The templates' own size is first."""
    larger = {each.worker: tuple(map(partial(_as_chargeable, queue), each.pod_sets, pod_sets)) for each in expected}
    workers: dict[tuple[PodSet, ...], list[str]] = {pod_sets: []}
    for worker in queue.multikueue.workers if queue.multikueue else ():
        workers.setdefault(larger.get(worker, pod_sets), []).append(worker)
    return {size: names for size, names in workers.items() if names}


def _as_chargeable(queue: ClusterQueue, pod_set: PodSet, template: PodSet) -> PodSet:
    """A job is not kept out of a queue for a resource that only a worker adds, and that the queue has no quota for."""
    own = dict(template.charges)
    return replace(pod_set, charges=tuple((r, n) for r, n in pod_set.charges if r in queue.covered or r in own))


def described(added: Mapping[str, Added]) -> str:
    return " and ".join(dict.fromkeys(quantity.listing(each) for each in added.values() if each))


def explained(cause: Cause, workers: Sequence[str], added: Mapping[str, Added]) -> Cause:
    if not any(added.values()):
        return cause
    others = f" and {len(workers) - 1} more" if len(workers) > 1 else ""
    return Cause(
        cause.reason, f"With the {described(added)} added to each pod on {workers[0]}{others}: {cause.message}"
    )


def recharged(
    reservation: Reservation,
    pod_sets: Sequence[PodSet],
    added: Mapping[str, Added],
    queue: ClusterQueue,
    rules: RequestRules,
) -> Reservation:
    by_name = {pod_set.name: pod_set for pod_set in pod_sets}
    assignments = tuple(
        _recharged(each, by_name[each.pod_set], added[each.pod_set], queue, rules)
        if added.get(each.pod_set, each.added) != each.added
        else each
        for each in reservation.assignments
    )
    return replace(reservation, assignments=assignments)


def _recharged(
    assignment: AssignedPodSet, pod_set: PodSet, added: Added, queue: ClusterQueue, rules: RequestRules
) -> AssignedPodSet:
    before, after = (dict(enlarged(pod_set, each, rules).charges) for each in (assignment.added, added))
    charges = {charge.resource: charge for charge in assignment.charges}
    for resource in sorted(r for r in before | after if before.get(r) != after.get(r)):
        if flavor := _flavor_for(resource, charges, queue):
            charges[resource] = Charge(flavor, resource, after.get(resource, 0) * assignment.count)
    return replace(assignment, added=added, charges=tuple(charge for charge in charges.values() if charge.amount))


def _flavor_for(resource: str, charges: Mapping[str, Charge], queue: ClusterQueue) -> str | None:
    """The one that the pods have in its resource group, else the group's first."""
    group = next((group for group in queue.groups if resource in group.resources), None)
    kin = (resource, *(group.resources if group else ()))
    given = next((charges[each].flavor for each in kin if each in charges), None)
    return given or (group.flavors[0].name if group and group.flavors else None)


def overdraft(
    old: Reservation, new: Reservation, policy: Policy, forest: Forest, scheduler_cache: SchedulerCache, now: datetime
) -> str | None:
    """What the queue lacks for the increase, once those that are stopping have stopped. The cache has `old`."""
    node = forest.queues[old.cluster_queue]
    snapshot = Snapshot(policy, forest, scheduler_cache, [node.root], now)
    for admitted_workload in snapshot.leaving[node.root].values():
        snapshot.cohort_usage.add(forest.queues[admitted_workload.cluster_queue], admitted_workload.charges, -1)
    for slot, increase in sorted((Counter(new.held()) - Counter(old.held())).items()):
        if (missing := increase - max(0, snapshot.cohort_usage.available(node, slot))) > 0:
            return f"{quantity.readable(slot[1], missing)} {slot[1]} in flavor {slot[0]}"
    return None
