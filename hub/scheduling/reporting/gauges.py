"""The queues' gauges, as a function of the present. A series whose subject is gone is simply not produced."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hub.api.conditions import Verdict
from hub.api.model import Json
from hub.api.quantity import UNIT
from hub.api.resources import Key
from hub.api.validation.fields import value_of
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import State
from hub.scheduling.cache.queue_usage import QueueUsage, UsageByQueue
from hub.scheduling.config.policy import TERMINATING, ClusterQueue
from hub.scheduling.quota.cohorts import CohortUsage, Forest
from hub.scheduling.reporting.queue_status import as_shown_locally

HELP = {
    "pending_workloads": "Workloads in line. Inadmissible ones were tried and did not fit.",
    "unadmitted_workloads": "Workloads that wait, or have quota and are not admitted yet.",
    "admission_cycle_preemption_skips": "Workloads that would preempt, but wait for the victims of others to stop.",
    "reserving_active_workloads": "Workloads that hold quota.",
    "admitted_active_workloads": "Workloads that are admitted and have not finished.",
    "finished_workloads": "Finished Workloads that still exist.",
    "status": "1 for the queue's state, 0 for the others.",
    "weighted_share": "The largest borrowed fraction of any resource, in thousandths, over the weight.",
    "subtree_quota": "The cohort's own quota and what its members lend.",
    "subtree_resource_reservations": "The quota that workloads hold anywhere below the cohort.",
    "subtree_admitted_active_workloads": "Admitted workloads anywhere below the cohort.",
    "info": "Always 1. The labels give the place in the cohort tree.",
    "nominal_quota": "The nominal quota.",
    "borrowing_limit": "The borrowing limit, or +Inf.",
    "lending_limit": "The lending limit, or +Inf.",
    "resource_reservation": "The quota that reserving workloads hold.",
    "resource_usage": "The quota that admitted workloads hold.",
    "resource_pending": "What the pending workloads request.",
}


_AWAITS_VICTIMS = (Reason.PREEMPTING, Reason.AWAITING_EVICTIONS)
_UNDERLYING_CAUSES = {
    **dict.fromkeys((Reason.QUEUED, Reason.BLOCKED), "PendingEvaluation"),
    **dict.fromkeys(_AWAITS_VICTIMS, "WaitingForPreemptedWorkloads"),
    Reason.NO_QUOTA: "WaitingForQuota",
    Reason.AWAITING_PODS_READY: "WaitingForPodsReady",
    Reason.LOCAL_QUEUE_STOPPED: "Suspended",
    Reason.BACKING_OFF: Reason.BACKING_OFF.value,
}


class Sample(NamedTuple):
    scope: str
    """The start of the metric's name."""
    name: str
    labels: Mapping[str, str]
    value: float


def cluster_queue_samples(queue: ClusterQueue, queue_usage: QueueUsage, finished: int) -> Iterator[Sample]:
    labels = {"cluster_queue": queue.name}
    yield from _counts("", labels, queue, queue_usage, finished)
    yield from _unadmitted("", labels, queue, queue_usage)
    skipped = queue_usage.unadmitted[State.PENDING, Reason.AWAITING_EVICTIONS]
    yield Sample("", "admission_cycle_preemption_skips", labels, skipped)
    current = "active" if queue.active.holds else "terminating" if queue.active == TERMINATING else "pending"
    for status in ("pending", "active", "terminating"):
        yield Sample("cluster_queue_", "status", labels | {"status": status}, status == current)


def resource_samples(queue: ClusterQueue, status: Json, queue_usage: QueueUsage) -> Iterator[Sample]:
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
    for resource in {resource for _, resource in queue.quotas} | (+queue_usage.requested).keys():
        pending = {"cluster_queue": queue.name, "resource": resource}
        yield Sample("cluster_queue_", "resource_pending", pending, queue_usage.requested[resource] / UNIT)


def local_queue_samples(
    key: Key, queue: ClusterQueue | None, active: Verdict, status: Json, queue_usage: QueueUsage, finished: int
) -> Iterator[Sample]:
    labels = key._asdict()
    yield from _counts("local_queue_", labels, queue, as_shown_locally(queue_usage, queue), finished)
    yield from _unadmitted("local_queue_", labels | {"cluster_queue": queue.name if queue else ""}, queue, queue_usage)
    yield from _usage("local_queue_", labels, status)
    for state in ("True", "False", "Unknown"):
        yield Sample("local_queue_", "status", labels | {"active": state}, state == str(active.holds))


def tree_samples(forest: Forest, usage_by_queue: UsageByQueue, *, with_shares: bool) -> Iterator[Sample]:
    nodes = (*forest.queues.values(), *forest.cohorts.values())
    cohort_usage = CohortUsage.of(usage_by_queue, *(node for node in nodes if node.parent is None))
    for node in nodes:
        scope, parent = "cluster_queue_" if node.is_queue else "cohort_", node.parent.name if node.parent else ""
        labels = {scope.rstrip("_"): node.name}
        root = "" if node.root.is_queue else node.root.name
        yield Sample(scope, "info", labels | {"parent_cohort": parent, "root_cohort": root}, 1)
        if with_shares:
            share = cohort_usage.share(node)
            if node.is_queue and math.isinf(share):
                share = math.nan  # As in Kueue, which leaves a cohort's at +Inf.
            yield Sample(scope, "weighted_share", labels | ({"cohort": parent} if node.is_queue else {}), share)
        if node.is_queue:
            continue
        below = [usage_by_queue.of(Key("", queue.name)) for queue in node.queues]
        yield Sample(scope, "subtree_admitted_active_workloads", labels, sum(each.admitted for each in below))
        for (flavor, resource), quota in node.quota.items():
            slot = labels | {"flavor": flavor, "resource": resource}
            used = sum(each.usage[flavor, resource] for each in below)
            yield Sample(scope, "subtree_quota", slot, quota / UNIT)
            yield Sample(scope, "subtree_resource_reservations", slot, used / UNIT)


def _active(queue: ClusterQueue | None, queue_usage: QueueUsage) -> int:
    """Those that Kueue would keep in its heap: a preemptor stays there, and so does all of a StrictFIFO queue."""
    pending = {reason: count for (state, reason), count in queue_usage.unadmitted.items() if state is State.PENDING}
    if queue and queue.strict:
        return queue_usage.backlog + sum(pending.values())
    return queue_usage.backlog + queue_usage.untried + sum(pending.get(reason, 0) for reason in _AWAITS_VICTIMS)


def _unadmitted(
    scope: str, labels: dict[str, str], queue: ClusterQueue | None, queue_usage: QueueUsage
) -> Iterator[Sample]:
    counts = Counter({_as_unadmitted(State.PENDING, Reason.QUEUED, queue): queue_usage.backlog})
    for (state, reason), count in queue_usage.unadmitted.items():
        counts[_as_unadmitted(state, reason, queue)] += count
    for (why, cause), count in (+counts).items():
        yield Sample(scope, "unadmitted_workloads", labels | {"reason": why, "underlying_cause": cause}, count)


def _as_unadmitted(state: State, reason: Reason, queue: ClusterQueue | None) -> tuple[str, str]:
    """Kueue's reason and underlying cause. Where it has no such cause, the hub's own reason stands for it."""
    if state is State.RESERVED:
        return "UnsatisfiedAdmissionChecks", ""
    if reason is Reason.CLUSTER_QUEUE_INACTIVE and queue and queue.stop_policy != "None":
        return "NoReservation", "Suspended"
    otherwise = "Misconfigured" if state is State.INADMISSIBLE else reason.value
    return "NoReservation", _UNDERLYING_CAUSES.get(reason, otherwise)


def _counts(
    scope: str, labels: dict[str, str], queue: ClusterQueue | None, queue_usage: QueueUsage, finished: int
) -> Iterator[Sample]:
    active = _active(queue, queue_usage)
    yield Sample(scope, "pending_workloads", labels | {"status": "active"}, active)
    yield Sample(scope, "pending_workloads", labels | {"status": "inadmissible"}, queue_usage.pending - active)
    yield Sample(scope, "reserving_active_workloads", labels, queue_usage.reserving)
    yield Sample(scope, "admitted_active_workloads", labels, queue_usage.admitted)
    yield Sample(scope, "finished_workloads", labels, finished)


def _usage(scope: str, labels: dict[str, str], status: Json) -> Iterator[Sample]:
    for name, field in (("resource_reservation", "flavorsReservation"), ("resource_usage", "flavorsUsage")):
        for flavor in status.get(field) or ():
            for entry in flavor["resources"]:
                slot = {"flavor": flavor["name"], "resource": entry["name"]}
                yield Sample(scope, name, labels | slot, float(value_of(entry.get("total")) or 0))
