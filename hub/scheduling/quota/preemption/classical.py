"""Preemption without fair sharing: other queues give way before the preemptor's own, and lower priorities first."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from hub.lifecycle.model.causes import Reason
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.config.policy import PreemptionRules
from hub.scheduling.quota.cohorts import QuotaNode
from hub.scheduling.quota.preemption.candidates import Candidates
from hub.scheduling.quota.preemption.victims import Method, Victim, Victims, below_shared


def classical_methods(victims: Victims, candidates: Candidates, rules: PreemptionRules, priority: int) -> list[Method]:
    """With and without borrowing, in the order in which they are tried."""
    own, usage = victims.node, victims.snapshot.cohort_usage.usage[victims.node]
    others = [node for node in candidates.queues if node is not own]
    entitled_against = [node for node in others if _is_entitled_against(victims, node)]
    if not others:
        borrowing = [True]
    elif rules.borrow_below is not None or entitled_against:
        borrowing = [True, False]
    else:
        borrowing = [False, True] if all(usage[slot] < own.quota[slot] for slot in victims.contested) else [True]
    return [_Classical(victims, candidates, rules, priority, entitled_against, each) for each in borrowing]


def _is_entitled_against(victims: Victims, other: QuotaNode) -> bool:
    """Whether some part of the preemptor's side, below the shared cohort, holds it in its own quota."""
    side, usage = below_shared(victims.node, other), victims.snapshot.cohort_usage
    return all(usage.lowest_fit(victims.node, slot, amount) in side for slot, amount in victims.charges.items())


@dataclass
class _Classical:
    victims: Victims
    candidates: Candidates
    rules: PreemptionRules
    priority: int
    entitled_against: list[QuotaNode]
    may_borrow: bool

    def reason_for(self, candidate: AdmittedWorkload) -> Reason | None:
        node = self.victims.snapshot.forest.queues[candidate.cluster_queue]
        if node is self.victims.node:
            return Reason.IN_CLUSTER_QUEUE
        if not self.victims.overdraws(node):
            return None
        if node in self.entitled_against:
            return Reason.IN_COHORT_RECLAMATION
        if self.rules.lets_borrower_take(self.priority, candidate.order.priority):
            return Reason.IN_COHORT_RECLAIM_WHILE_BORROWING
        return None if self.may_borrow else Reason.IN_COHORT_RECLAMATION

    def in_order(self) -> Iterator[Victim]:
        own = [node for node in self.candidates.queues if node is self.victims.node]
        others = [node for node in self.candidates.queues if node not in own and node not in self.entitled_against]
        for queues in (self.entitled_against, others, own):
            for candidate in heapq.merge(*map(self._while_it_overdraws, queues)):
                if candidate.key not in self.victims.taken and (reason := self.reason_for(candidate)):
                    yield Victim(candidate, reason)

    def _while_it_overdraws(self, node: QuotaNode) -> Iterator[AdmittedWorkload]:
        return takewhile(lambda _: self.victims.overdraws(node), self.candidates.with_quota(node))
