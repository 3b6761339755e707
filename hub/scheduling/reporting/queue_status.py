"""What a queue's status should say. Unchanged facts give an equal status, and so no write."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from fractions import Fraction

from hub.api import conditions, quantity
from hub.api.conditions import Verdict
from hub.api.declared import Declared
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.api.v1beta2.queues import LocalQueueSpec
from hub.scheduling.cache.queue_usage import QueueUsage
from hub.scheduling.cache.recent_use import Use
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.quota.cohorts import CohortUsage, QuotaNode

Listing = Callable[[Counter[Slot]], list[Json]]

_LARGEST_SHARE = 2**63 - 1
_FOLLOWS = "QuotaFollowsFleet"
_CANNOT_SUBMIT = "Can't submit new workloads to clusterQueue"


def local_queue_verdict(queue: Declared[LocalQueueSpec], target: ClusterQueue | None) -> Verdict:
    if queue.spec is None:
        return Verdict(False, "Misconfigured", f"LocalQueue is invalid: {queue.problem}")
    if queue.spec.stop_policy != "None":
        return Verdict(False, "Stopped", "LocalQueue is stopped")
    if target is None:
        return Verdict(False, "ClusterQueueDoesNotExist", _CANNOT_SUBMIT)
    if not target.active.holds:
        return Verdict(False, "ClusterQueueIsInactive", _CANNOT_SUBMIT)
    return Verdict(True, "Ready", "Can submit new workloads to localQueue")


def as_shown_locally(queue_usage: QueueUsage, target: ClusterQueue | None) -> QueueUsage:
    """A LocalQueue holds no quota of a ClusterQueue that is gone, even if that was deleted under running jobs."""
    return queue_usage if target else replace(queue_usage, reserving=0, admitted=0)


def refreshed(
    old: Json, generation: int, active: Verdict, queue_usage: QueueUsage, usage: Listing, now: datetime
) -> Json:
    return old | {
        "conditions": conditions.with_condition(old.get("conditions", []), "Active", active, now, generation),
        "pendingWorkloads": queue_usage.pending,
        "reservingWorkloads": queue_usage.reserving,
        "admittedWorkloads": queue_usage.admitted,
        "flavorsReservation": usage(queue_usage.usage),
        "flavorsUsage": usage(queue_usage.usage - queue_usage.unadmitted_usage),
    }


def with_fleet_quota(listed: list[Json], queue: ClusterQueue, generation: int, now: datetime) -> list[Json]:
    """The spec does not say what such a queue's quota is, so a condition does."""
    if queue.fleet_share is None:
        return [condition for condition in listed if condition["type"] != _FOLLOWS]
    quotas = ", ".join(
        f"{quantity.readable(r, quota.nominal, down=True)} {r} in {flavor}"
        for (flavor, r), quota in queue.quotas.items()
    )
    verdict = Verdict(
        True, "FleetCapacity", f"Its nominal quota is {float(queue.fleet_share * 100):g}% of the fleet: {quotas}"
    )
    return conditions.with_condition(listed, _FOLLOWS, verdict, now, generation)


def flavor_usage(queue: ClusterQueue | None, usage: Counter[Slot], *, with_borrowed: bool) -> list[Json]:
    """Every flavor in the order of the spec, with its resources by name and zeros included."""
    if queue is None:
        return []

    def entry(flavor: str, resource: str) -> Json:
        total, quota = usage[flavor, resource], queue.quotas.get((flavor, resource))
        borrowed = max(0, total - quota.nominal) if quota and queue.cohort else 0
        amounts = {"total": total, "borrowed": borrowed} if with_borrowed else {"total": total}
        return {"name": resource} | {field: quantity.text(resource, amount) for field, amount in amounts.items()}

    flavors = {flavor.name: sorted(set(group.resources)) for group in queue.groups for flavor in group.flavors}
    return [{"name": name, "resources": [entry(name, r) for r in resources]} for name, resources in flavors.items()]


def share_status(cohort_usage: CohortUsage, node: QuotaNode) -> Json:
    return {"weightedShare": math.ceil(min(cohort_usage.share(node), _LARGEST_SHARE))}


def use_status(use: Use) -> Json:
    consumed = {
        resource: quantity.text(resource, quantity.round_up(resource, Fraction(n)))
        for resource, n in use.consumed.items()
    }
    recent = {"consumedResources": consumed, "lastUpdate": timestamp(use.sampled_at)}
    return {"weightedShare": 0, "admissionFairSharingStatus": recent}
