"""What an attempt is accounted for. That is what its pods request, whatever the quota is charged."""

from collections import Counter

from hub.api.model import Json
from hub.lifecycle.model.records import AssignedPodSet, Attempt
from hub.lifecycle.model.workload import Workload


def requests_of(workload: Workload, attempt: Attempt) -> list[Json]:
    """For the pods that were admitted. A resource that no quota covers has no flavor."""
    total: Counter[tuple[str | None, str]] = Counter()
    pod_sets = {pod_set.name: pod_set for pod_set in workload.demand.pod_sets}
    for assignment in workload.reservation.assignments if workload.reservation else ():
        flavors = {charge.resource: charge.flavor for charge in assignment.charges}
        requests = pod_sets[assignment.pod_set].requests if assignment.pod_set in pod_sets else ()
        for resource, amount in (*requests, *assignment.added):
            total[flavors.get(resource), resource] += round(amount * _pods(assignment, attempt))
    return [{"flavor": flavor, "resource": resource, "amount": n} for (flavor, resource), n in total.items() if n]


def _pods(assignment: AssignedPodSet, attempt: Attempt) -> float:
    """Once an attempt that was resized has ended, its mean size, which makes its hours come out right."""
    start, end = attempt.started_at, attempt.ended_at
    if not (assignment.resized and start and end and start < end):
        return assignment.count
    return assignment.pod_seconds(start, end) / (end - start).total_seconds()
