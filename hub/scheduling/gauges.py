"""The queues' gauges, as a function of the present. A series whose subject is gone is simply not produced."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hub.api.conditions import Verdict
from hub.api.model import Json
from hub.api.quantity import UNIT
from hub.api.resources import Key
from hub.api.validation.fields import value_of
from hub.scheduling.policy import TERMINATING, ClusterQueue
from hub.scheduling.tally import Tally

HELP = {
    "pending_workloads": "Workloads in line. Inadmissible ones were tried and did not fit.",
    "reserving_active_workloads": "Workloads that hold quota.",
    "admitted_active_workloads": "Workloads that are admitted and have not finished.",
    "finished_workloads": "Finished Workloads that still exist.",
    "status": "1 for the queue's state, 0 for the others.",
    "info": "Always 1. The labels give the place in the cohort tree.",
    "nominal_quota": "The nominal quota.",
    "borrowing_limit": "The borrowing limit, or +Inf.",
    "lending_limit": "The lending limit, or +Inf.",
    "resource_reservation": "The quota that reserving workloads hold.",
    "resource_usage": "The quota that admitted workloads hold.",
    "resource_pending": "What the pending workloads request.",
}


class Sample(NamedTuple):
    scope: str
    """The start of the metric's name."""
    name: str
    labels: Mapping[str, str]
    value: float


def cluster_queue_samples(queue: ClusterQueue, tally: Tally, finished: int) -> Iterator[Sample]:
    labels = {"cluster_queue": queue.name}
    yield from _counts("", labels, tally, finished)
    current = "active" if queue.active.holds else "terminating" if queue.active == TERMINATING else "pending"
    for status in ("pending", "active", "terminating"):
        yield Sample("cluster_queue_", "status", labels | {"status": status}, status == current)


def resource_samples(queue: ClusterQueue, status: Json, tally: Tally) -> Iterator[Sample]:
    """Quotas follow the spec and usage follows the status, so they agree with what kubectl shows."""
    labels = {"cohort": queue.cohort or "", "cluster_queue": queue.name}
    for (flavor, resource), quota in queue.quotas.items():
        limits = {
            "nominal_quota": quota.nominal,
            "borrowing_limit": quota.borrowing_limit,
            "lending_limit": quota.lending_limit,
        }
        for name, amount in limits.items():
            value = math.inf if amount is None else amount / UNIT
            yield Sample("cluster_queue_", name, labels | {"flavor": flavor, "resource": resource}, value)
    yield from _usage("cluster_queue_", labels, status)
    for resource in {resource for _, resource in queue.quotas} | (+tally.requested).keys():
        pending = {"cluster_queue": queue.name, "resource": resource}
        yield Sample("cluster_queue_", "resource_pending", pending, tally.requested[resource] / UNIT)


def local_queue_samples(key: Key, active: Verdict, status: Json, tally: Tally, finished: int) -> Iterator[Sample]:
    labels = key._asdict()
    yield from _counts("local_queue_", labels, tally, finished)
    yield from _usage("local_queue_", labels, status)
    for state in ("True", "False", "Unknown"):
        yield Sample("local_queue_", "status", labels | {"active": state}, state == str(active.holds))


def tree_samples(queues: Mapping[str, ClusterQueue], parents: Mapping[str, str | None]) -> Iterator[Sample]:
    def place(parent: str | None, itself: str = "") -> dict[str, str]:
        lineage = [itself]
        while parent and parent not in lineage:
            lineage.append(parent)
            parent = parents.get(parent)
        return {"parent_cohort": lineage[1] if lineage[1:] else "", "root_cohort": lineage[-1]}

    for queue in queues.values():
        yield Sample("cluster_queue_", "info", {"cluster_queue": queue.name} | place(queue.cohort), 1)
    for cohort in filter(None, {*parents, *parents.values(), *(queue.cohort for queue in queues.values())}):
        yield Sample("cohort_", "info", {"cohort": cohort} | place(parents.get(cohort), cohort), 1)


def _counts(scope: str, labels: dict[str, str], tally: Tally, finished: int) -> Iterator[Sample]:
    yield Sample(scope, "pending_workloads", labels | {"status": "active"}, tally.untried)
    yield Sample(scope, "pending_workloads", labels | {"status": "inadmissible"}, tally.parked)
    yield Sample(scope, "reserving_active_workloads", labels, tally.admitted)
    yield Sample(scope, "admitted_active_workloads", labels, tally.admitted)
    yield Sample(scope, "finished_workloads", labels, finished)


def _usage(scope: str, labels: dict[str, str], status: Json) -> Iterator[Sample]:
    for name, field in (("resource_reservation", "flavorsReservation"), ("resource_usage", "flavorsUsage")):
        for flavor in status.get(field) or ():
            for entry in flavor["resources"]:
                slot = {"flavor": flavor["name"], "resource": entry["name"]}
                yield Sample(scope, name, labels | slot, float(value_of(entry.get("total")) or 0))
