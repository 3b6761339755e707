"""What an attempt is accounted for. That is what its pods request, whatever the quota is charged."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from hub.api.model import Json
from hub.jobs.pods.claims import class_of
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.workload import Workload


def requests_of(workload: Workload) -> list[Json]:
    """For the pods that it has quota for now. A resource that no quota covers has no flavor."""
    total: Counter[tuple[str | None, str]] = Counter()
    pod_sets = {pod_set.name: pod_set for pod_set in workload.demand.pod_sets}
    for assignment in workload.reservation.assignments if workload.reservation else ():
        flavors = {charge.resource: charge.flavor for charge in assignment.charges}
        pod_set = pod_sets.get(assignment.pod_set)
        for resource, amount in (*(pod_set.requests if pod_set else ()), *assignment.added):
            flavor = _flavor_of_claims(pod_set, flavors) if pod_set and class_of(resource) else None
            total[flavors.get(resource, flavor), resource] += amount * assignment.count
    return [{"flavor": flavor, "resource": resource, "amount": n} for (flavor, resource), n in total.items() if n]


def _flavor_of_claims(pod_set: PodSet, flavors: Mapping[str, str]) -> str | None:
    """Claimed devices are charged under another name, so their quota is what is charged beyond the requests."""
    requests = dict(pod_set.requests)
    found = {flavors.get(resource) for resource, amount in pod_set.charges if amount > requests.get(resource, 0)}
    return found.pop() if len(found) == 1 else None


def size_since(workload: Workload) -> datetime | None:
    """The start of its live attempt, or the latest resize since. None if nothing has started."""
    attempt, reservation = workload.live_attempt, workload.reservation
    if not (attempt and attempt.started_at and reservation):
        return None
    return max([attempt.started_at, *(each.resized.at for each in reservation.assignments if each.resized)])
