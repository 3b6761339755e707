"""Preemption with fair sharing: the queue with the highest share gives way first, if a strategy finds that fair."""

from collections.abc import Iterator, Mapping, Sequence

from hub.lifecycle.model.causes import Reason
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.quota.cohorts import QuotaNode
from hub.scheduling.quota.preemption.candidates import Candidates
from hub.scheduling.quota.preemption.victims import Victim, Victims, below_shared


class FairSharing:
    may_borrow = True

    def __init__(self, victims: Victims, candidates: Candidates) -> None:
        self._victims = victims
        self._candidates = candidates
        self._snapshot = victims.snapshot
        self._cohort_usage = victims.snapshot.cohort_usage
        self._node = victims.node
        self._within_nominal = not any(
            self._cohort_usage.borrows(self._node, slot, victims.charges[slot]) for slot in victims.contested
        )

    def reason_for(self, candidate: AdmittedWorkload) -> Reason | None:
        if not self._victims.overdraws(self._snapshot.forest.queues[candidate.cluster_queue]):
            return None
        return self._reason_by(self._snapshot.policy.fair_strategies, candidate)

    def in_order(self) -> Iterator[Victim]:
        """Each strategy gets those that the one before it has spared."""
        left = {node: self._candidates.with_quota(node) for node in self._candidates.queues}
        for strategy in self._snapshot.policy.fair_strategies:
            spared: dict[QuotaNode, list[AdmittedWorkload]] = {}
            for node, candidate in self._richest_first(left):
                if candidate.key in self._victims.taken:
                    continue
                if reason := self._reason_by([strategy], candidate):
                    yield Victim(candidate, reason)
                else:
                    spared.setdefault(node, []).append(candidate)
            left = {node: iter(candidates) for node, candidates in spared.items()}

    def _reason_by(self, strategies: Sequence[str], candidate: AdmittedWorkload) -> Reason | None:
        node = self._snapshot.forest.queues[candidate.cluster_queue]
        if node is self._node:
            return Reason.IN_CLUSTER_QUEUE
        if self._within_nominal:
            return Reason.IN_COHORT_RECLAMATION
        is_fair = any(self._is_fair(node, candidate, strategy) for strategy in strategies)
        return Reason.IN_COHORT_FAIR_SHARING if is_fair else None

    def _richest_first(
        self, candidates: Mapping[QuotaNode, Iterator[AdmittedWorkload]]
    ) -> Iterator[tuple[QuotaNode, AdmittedWorkload]]:
        """Walks down from the root to the child with the highest share, anew for each candidate."""
        heads = {node: next(rest) for node, rest in candidates.items()}
        while open_queues := [node for node in heads if self._has_share(node)]:
            self._cohort_usage.add(self._node, self._victims.charges)
            node = self._node.root
            while not node.is_queue:
                branches = [child for child in node.children if any(child in q.lineage for q in open_queues)]
                node = self._richest(branches, heads)
            self._cohort_usage.add(self._node, self._victims.charges, -1)
            yield node, heads.pop(node)
            if following := next(candidates[node], None):
                heads[node] = following

    def _has_share(self, queue: QuotaNode) -> bool:
        """A share is over all resources, so a queue goes on giving way for as long as it borrows any."""
        return all(map(self._snapshot.held.borrows_any, below_shared(queue, self._node)))

    def _richest(self, siblings: Sequence[QuotaNode], heads: Mapping[QuotaNode, AdmittedWorkload]) -> QuotaNode:
        """At equal shares, a cohort goes before a queue, and the queue with the first victim before the others."""
        shares = {node: self._cohort_usage.dominant_share(node) for node in siblings}
        highest = max(shares.values())
        tied = [node for node in siblings if shares[node] == highest]
        if cohorts := [node for node in tied if not node.is_queue]:
            return self._one_of(cohorts)
        return min(tied, key=lambda queue: (queue is self._node, heads[queue]))

    def _one_of(self, cohorts: Sequence[QuotaNode]) -> QuotaNode:
        """The preemptor's own comes last."""
        return min(cohorts, key=lambda cohort: cohort in self._node.lineage)

    def _is_fair(self, other: QuotaNode, candidate: AdmittedWorkload, strategy: str) -> bool:
        mine, theirs = below_shared(self._node, other)[-1], below_shared(other, self._node)[-1]
        self._cohort_usage.add(self._node, self._victims.charges)
        new_share = self._cohort_usage.dominant_share(mine)
        self._cohort_usage.add(self._node, self._victims.charges, -1)
        if strategy == "LessThanInitialShare":
            return new_share < self._snapshot.held.dominant_share(theirs)
        self._snapshot.remove(candidate, 1)
        after = self._snapshot.held.dominant_share(theirs)
        self._snapshot.remove(candidate, -1)
        return new_share <= after
