"""What a team may know of the ClusterQueues behind its LocalQueues: their totals, and nothing of who else is there."""

from hub.api import quantity
from hub.api.conditions import Verdict
from hub.api.model import Json
from hub.api.resources import CLUSTER_QUEUES, LOCAL_QUEUES
from hub.controllers.state.config_cache import ConfigCache
from hub.lifecycle.model.causes import Reason
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.config.priority_limits import nameable_classes
from hub.scheduling.config.routing import is_open_to
from hub.scheduling.reporting.queue_status import local_queue_verdict
from hub.server.user_request import UserRequest
from hub.store.db.database import Transaction
from hub.store.queries import fleet
from hub.store.queries.queues import counts
from hub.store.queries.rows import Scope

_NO_JOBS = {"pending": 0, "admitted": 0, "waitingSince": None}


def open_to(config_cache: ConfigCache, namespace: str) -> dict[str, ClusterQueue]:
    """Anyone can point a LocalQueue at another team's queue, so that queue must also select the namespace."""
    policy, labels = config_cache.policy, config_cache.namespace_labels(namespace)
    behind = (policy.behind(key) for key in policy.local_queues if key.namespace == namespace)
    return {queue.name: queue for queue in behind if queue and is_open_to(queue, labels)}


async def visible_queues(config_cache: ConfigCache, request: UserRequest) -> list[str] | None:
    """None for all."""
    if await request.viewer.may("list", CLUSTER_QUEUES):
        return None
    may_see_own = request.namespace and await request.viewer.may("list", LOCAL_QUEUES, request.namespace)
    return sorted(open_to(config_cache, request.namespace)) if may_see_own else []


async def local_queues(transaction: Transaction, config_cache: ConfigCache, namespace: str) -> list[Json]:
    policy, opened = config_cache.policy, open_to(config_cache, namespace)
    entrances = [each for each in config_cache.local_queues if each.meta.namespace == namespace]
    if not entrances:
        return []
    totals = {each["name"]: each for each in await fleet.queues(transaction, list(opened))}
    own_counts = {e.pop("localQueue"): e for e in await counts.counts_by(transaction, Scope(namespace), "local_queue")}
    own_usage = await fleet.namespace_usage(transaction, namespace)
    found = []
    for entrance in sorted(entrances, key=lambda each: each.meta.name):
        key, queue = entrance.meta.key, policy.behind(entrance.meta.key)
        verdict, total = local_queue_verdict(entrance, queue), totals.get(queue.name, {}) if queue else {}
        if queue and queue.name not in opened:
            verdict = Verdict(False, Reason.NAMESPACE_NOT_SELECTED, "Its ClusterQueue does not select this namespace")
        classes = nameable_classes(policy, key, config_cache.priorities) if total else []
        found.append(
            key._asdict()
            | {
                "clusterQueue": entrance.spec and entrance.spec.cluster_queue,
                "active": verdict.holds,
                "reason": verdict.reason,
                "message": verdict.message,
                **own_counts.get(key.name, _NO_JOBS),
                "queuePending": total.get("pending"),
                "queueAdmitted": total.get("admitted"),
                "usage": [_quota(queue, entry, own_usage) for entry in total.get("usage", ())] if queue else [],
                "priorityClasses": [{"name": name, "value": value} for name, value in classes],
            }
        )
    return found


def _quota(queue: ClusterQueue, entry: Json, own_usage: dict[tuple[str, str, str], float]) -> Json:
    flavor, resource = slot = entry["flavor"], entry["resource"]
    limit = queue.quotas[slot].borrowing_limit if queue.cohort and slot in queue.quotas else 0
    return entry | {
        "borrowingLimit": limit and quantity.in_units(resource, limit),
        "own": own_usage.get((queue.name, flavor, resource), 0),
    }
