"""The workloads from which a forecast begins: the front of each queue, and all that hold what those wait for."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from typing import Self

from hub.api.resources import Key
from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.moves import with_growth
from hub.scheduling.cache.pending_queue import EquivalenceClass, Gate, SortKey
from hub.scheduling.cache.recent_use import Use
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import ClusterQueue, Policy
from hub.scheduling.quota.cohorts import Forest

MOST_WAITING = 1000
MOST_CLASSES = 200
"""Each end of a job makes the scheduler judge every equivalence class again."""


@dataclass(frozen=True)
class Present:
    policy: Policy
    forest: Forest
    now: datetime
    waiting: Sequence[Workload]
    truncated: frozenset[str]
    """The ClusterQueues that have more pending workloads than those."""
    holders: Sequence[Workload]
    """They hold quota in the cohort tree of one that waits, or room on one of `workers`."""
    workers: Sequence[str]
    gates: Mapping[str, Sequence[Gate]]
    recent_use: Mapping[Key, Use]

    @classmethod
    def of(cls, policy: Policy, cache: SchedulerCache, record: Callable[[Key], Workload | None], now: datetime) -> Self:
        """It shares nothing that changes with `cache`, which may be a commit ahead of the records."""
        forest = Forest(policy)
        queues = [queue for name, queue in sorted(policy.cluster_queues.items()) if cache.pending.buckets(name)]
        fronts, truncated = _fronts(queues, cache)
        roots = dict.fromkeys(forest.queues[queue.name].root for queue in queues)
        sharing = [policy.cluster_queues[node.name] for root in roots for node in root.queues]
        workers = sorted({worker for queue in sharing for worker in queue.workers})
        holders = dict.fromkeys(key for queue in sharing for key in cache.admitted[queue.name])
        holders |= dict.fromkeys(key for worker in workers for key in cache.worker_usage.requests.get(worker, ()))
        waiting = (each for each in map(record, fronts) if each and each.state is State.PENDING)
        return cls(
            policy,
            forest,
            now,
            [each for each in waiting if each.cluster_queue in policy.cluster_queues],
            truncated,
            [_as_it_is(each) for each in map(record, holders) if each and each.reservation],
            workers,
            cache.gates,
            dict(cache.recent_use.by_queue),
        )


def _as_it_is(holder: Workload) -> Workload:
    """No forecast has an elastic job grow."""
    return with_growth(holder, None) if holder.growth else holder


def _fronts(queues: Sequence[ClusterQueue], cache: SchedulerCache) -> tuple[list[Key], frozenset[str]]:
    """The queues take turns, so that a long one leaves the others their estimates."""
    rests = {queue.name: _in_order(queue, cache) for queue in queues}
    chosen: list[Key] = []
    classes: set[EquivalenceClass] = set()
    truncated: set[str] = set()
    while rests:
        for name in list(rests):
            if (sort_key := next(rests[name], None)) is None:
                del rests[name]
                continue
            own_class = cache.spots[sort_key.key][0].equivalence_class
            if len(chosen) < MOST_WAITING and (own_class in classes or len(classes) < MOST_CLASSES):
                chosen.append(sort_key.key)
                classes.add(own_class)
            else:
                truncated.add(name)
                del rests[name]
    return chosen, frozenset(truncated)


def _in_order(queue: ClusterQueue, cache: SchedulerCache) -> Iterator[SortKey]:
    """LocalQueues that take turns in their ClusterQueue do so here as well."""
    if not queue.by_recent_use:
        return cache.pending.sort_keys(queue.name)
    by_local_queue: dict[Key, list[Iterable[SortKey]]] = defaultdict(list)
    for bucket, sort_keys in cache.pending.buckets(queue.name).items():
        by_local_queue[bucket.local_queue].append(sort_keys)
    rounds = zip_longest(*(heapq.merge(*buckets) for buckets in by_local_queue.values()))
    return (sort_key for each in rounds for sort_key in each if sort_key)
