"""Tells a copy that a manager sends, as this hub is its worker's queue, from one that a person saved from a worker."""

from hub.api import keys
from hub.api.resources import WORKLOADS, Key
from hub.api.validation.fields import Problem, subdomain
from hub.jobs.job import prebuilt_name
from hub.jobs.manifest import label
from hub.jobs.paths import find
from hub.jobs.resubmission import saved
from hub.kube.client import Cluster
from hub.server.webhooks.admission import Review

ORPHANED = Problem(
    f"metadata.labels[{keys.ORIGIN}]",
    "marks a copy that a manager sent to a worker, and no Workload here is waiting for it. To run it again, use the "
    f"manifest from the manager, or take out this label and {keys.PREBUILT_WORKLOAD}",
)


async def is_saved_from_a_worker(manager: Cluster, review: Review) -> bool:
    """A hub's late create must never pass for this, or its job would run twice. Kueue sends the Workload first."""
    if review.field_manager == keys.FIELD_MANAGER or (review.old and label(review.old, keys.ORIGIN)):
        return False
    name = prebuilt_name(find(review.new, "metadata.labels", {}), find(review.new, "metadata.annotations", {}))
    if not (saved.is_a_hubs_copy(review.new) or (name and label(review.new, keys.ORIGIN))):
        return False
    is_named = name and not any(subdomain(name, ""))
    workload = await manager.get(WORKLOADS, Key(review.namespace, name)) if name and is_named else None
    return workload is None or label(workload, keys.ORIGIN) is None
