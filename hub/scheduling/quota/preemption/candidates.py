"""The workloads that one preemptor's policy lets it consider, in the order of eviction.

The simple way is to filter and sort all that hold quota. Here they are sorted already, and read only as far as needed.
"""

import heapq
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import chain

from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.pending_queue import SortKey
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.quota.cohorts import QuotaNode
from hub.scheduling.quota.snapshot import Snapshot


class Candidates:
    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, sort_key: SortKey, contested: Collection[Slot]) -> None:
        """Another queue gives way only if it borrows one of the `contested` slots."""
        self.protected_until: datetime | None = None
        """When the first of those that were spared for their minimum run time becomes available."""
        self._snapshot = snapshot
        self._node = snapshot.forest.queues[queue.name]
        self._sort_key = sort_key
        self._contested = contested
        self._leaving = snapshot.leaving[self._node.root]
        self._rules = {
            node: rule
            for node in self._node.root.queues
            if (rule := queue.preemption.within_queue if node is self._node else queue.preemption.reclaim) != "Never"
            and node.name not in snapshot.spared
            and (node is self._node or any(snapshot.held.borrows(node, slot) for slot in contested))
        }
        self.queues = [node for node in self._rules if any(self.with_quota(node))]
        """Those with a candidate that holds some of the contested quota."""

    def with_quota(self, node: QuotaNode) -> Iterator[AdmittedWorkload]:
        lists = self._snapshot.scheduler_cache.admitted.by_worker(node.name).values()
        allowed = self._allowed(node, self._snapshot.just_admitted[node.name].values(), heapq.merge(*lists))
        return filter(self._holds_contested, allowed)

    def on(self, worker: str) -> Iterator[AdmittedWorkload]:
        """In the preemptor's own queue, a workload can be in the way without holding any of the contested quota."""
        each_queue = []
        for node in self._rules:
            fresh = [each for each in self._snapshot.just_admitted[node.name].values() if each.worker == worker]
            earlier = self._snapshot.scheduler_cache.admitted.by_worker(node.name).get(worker, ())
            if fresh or earlier:
                allowed = self._allowed(node, fresh, earlier)
                each_queue.append(allowed if node is self._node else filter(self._holds_contested, allowed))
        return iter(heapq.merge(*each_queue))

    def _holds_contested(self, candidate: AdmittedWorkload) -> bool:
        return not candidate.charges.keys().isdisjoint(self._contested)

    def _allowed(
        self, node: QuotaNode, fresh: Iterable[AdmittedWorkload], earlier: Iterable[AdmittedWorkload]
    ) -> Iterator[AdmittedWorkload]:
        rule, mine = self._rules[node], self._sort_key
        protection = self._snapshot.policy.cluster_queues[node.name].min_run_time
        for candidate in chain(sorted(fresh), earlier):
            is_lower = candidate.sort_key.negated_priority > mine.negated_priority
            if not (rule == "Any" or is_lower or (rule == "LowerOrNewerEqualPriority" and candidate.sort_key > mine)):
                if candidate.order.has_started and candidate.sort_key.negated_priority < mine.negated_priority:
                    return  # All that follow have a higher priority too.
                continue
            if not candidate.reachable or candidate.stopping_since or candidate.key in self._leaving:
                continue
            end = candidate.admitted_at + protection if protection and candidate.admitted_at else None
            if end and end > self._snapshot.now:
                self.protected_until = min(end, self.protected_until or end)
            else:
                yield candidate
