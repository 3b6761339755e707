"""What an attempt is accounted for. That is what its pods request, whatever the quota is charged."""

from collections import Counter
from datetime import datetime

from hub.api.model import Json
from hub.lifecycle.model.workload import Workload


def requests_of(workload: Workload) -> list[Json]:
    """For the pods that it has quota for now. A resource that no quota covers has no flavor."""
    total: Counter[tuple[str | None, str]] = Counter()
    pod_sets = {pod_set.name: pod_set for pod_set in workload.demand.pod_sets}
    for assignment in workload.reservation.assignments if workload.reservation else ():
        flavors = {charge.resource: charge.flavor for charge in assignment.charges}
        requests = pod_sets[assignment.pod_set].requests if assignment.pod_set in pod_sets else ()
        for resource, amount in (*requests, *assignment.added):
            total[flavors.get(resource), resource] += amount * assignment.count
    return [{"flavor": flavor, "resource": resource, "amount": n} for (flavor, resource), n in total.items() if n]


def size_since(workload: Workload) -> datetime | None:
    """The start of its live attempt, or the latest resize since. None if nothing has started."""
    attempt, reservation = workload.live_attempt, workload.reservation
    if not (attempt and attempt.started_at and reservation):
        return None
    return max([attempt.started_at, *(each.resized.at for each in reservation.assignments if each.resized)])
