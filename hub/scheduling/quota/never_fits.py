"""Whether a workload would fit its ClusterQueue's quota if nothing else ran. The scheduler's own search says so."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.cache.pending_queue import SortKey
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.flavors import FlavorSearch
from hub.scheduling.quota.preemption.preemptor import Preemptor
from hub.scheduling.quota.snapshot import Snapshot

_NOTHING_RUNS = SchedulerCache(AdmissionFairSharing())
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def never_fits(policy: Policy, forest: Forest, cluster_queue: str, pod_sets: Sequence[PodSet]) -> str | None:
    """Why not, even with all that it may borrow and with the fewest pods that it accepts.

    Quota that follows a fleet comes and goes, so under it only a resource that the queue does not cover counts.
    """
    queue = policy.cluster_queues.get(cluster_queue)
    if queue is None or not (queue.groups or queue.active.holds):
        return None
    root = forest.queues[cluster_queue].root
    idle = Snapshot(policy, forest, _NOTHING_RUNS, (), _ANY_TIME)
    idle.leaving[root] = {}
    search = FlavorSearch(idle, queue, Preemptor(idle, queue, SortKey(0, _ANY_TIME, 0, Key("", ""))))
    smallest = [replace(each, count=each.min_count) if each.min_count else each for each in pod_sets]
    if next(search.choices(smallest), None) is not None:
        return None
    is_covered = policy.ignores_undeclared or all(name in queue.covered for p in pod_sets for name, _ in p.charges)
    if is_covered and any(policy.cluster_queues[each.name].fleet_share for each in root.queues):
        return None
    return f"it can never fit the quota of ClusterQueue {cluster_queue}: {search.miss}" if search.miss else None
