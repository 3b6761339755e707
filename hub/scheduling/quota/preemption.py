"""Choosing the victims that make way for one waiting workload.

Both methods remove candidates from the usage until the workload fits, then put back, in reverse,
each one that was not needed. If it never fits, nobody is chosen. Workloads that are stopping
already count as gone, so asking again while victims stop evicts no more of them.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.model.causes import Reason
from hub.scheduling.cache.pending_queue import SortKey
from hub.scheduling.cache.scheduler_cache import AdmittedWorkload
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.quota.cohorts import Charges, QuotaNode
from hub.scheduling.quota.snapshot import Snapshot


class Victim(NamedTuple):
    admitted_workload: AdmittedWorkload
    reason: Reason


class PreemptionPlan(NamedTuple):
    """How a workload can get its quota."""

    victims: list[Victim]
    level: int
    """How far it borrows once they are gone."""


HasRoom = Callable[[Sequence[AdmittedWorkload], str | None], bool]
"""Whether there is room without these, on any worker or on the one given."""


def _harm(plan: PreemptionPlan) -> tuple[int, int]:
    return max(-victim.admitted_workload.sort_key.negated_priority for victim in plan.victims), len(plan.victims)


class Preemptor:
    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, sort_key: SortKey) -> None:
        self.protected_until: datetime | None = None
        """When the first candidate that was spared for its minimum run time becomes available."""
        self._snapshot = snapshot
        self._cohort_usage = snapshot.cohort_usage
        self._rules = queue.preemption
        self._node = snapshot.forest.queues[queue.name]
        self._sort_key = sort_key
        self._charges: Charges = {}
        self._short: list[Slot] = []
        self._taken: list[Victim] = []
        self._has_room: HasRoom | None = None
        self._lacked_room = False
        self._worker: str | None = None
        self._leaving = snapshot.leaving[self._node.root]

    def find(self, charges: Charges, has_room: HasRoom | None = None) -> PreemptionPlan | None:
        """The snapshot's usage is as before when this returns."""
        self._charges, self._has_room, self._taken = charges, has_room, []
        for admitted_workload in self._leaving.values():
            self._move(admitted_workload, -1)
        try:
            self._short = [s for s, amount in charges.items() if amount > self._cohort_usage.available(self._node, s)]
            if self._fits() or self._search():
                return PreemptionPlan(list(self._taken), self._cohort_usage.borrowing_level(self._node, charges))
            return None
        finally:
            self._put_all_back()
            for admitted_workload in self._leaving.values():
                self._move(admitted_workload, 1)

    def find_room(self, charges: Charges, has_room: HasRoom) -> PreemptionPlan | None:
        """For a workload whose quota is free. All victims are on one worker: where they matter least."""
        self._charges, self._has_room, self._taken, self._short = charges, has_room, [], list(charges)
        candidates = self._candidates()
        by_worker: dict[str, dict[QuotaNode, list[AdmittedWorkload]]] = {}
        for node, admitted in candidates.items():
            for admitted_workload in admitted:
                if admitted_workload.worker:
                    by_worker.setdefault(admitted_workload.worker, {}).setdefault(node, []).append(admitted_workload)
        leaving, ways = list(self._leaving.values()), []
        if not by_worker or (leaving and has_room(leaving, None)):
            return None
        for worker, there in sorted(by_worker.items()):
            self._worker = worker
            everyone = [admitted_workload for admitted in there.values() for admitted_workload in admitted]
            if has_room([*leaving, *everyone], self._worker) and self._among(there):
                ways.append(PreemptionPlan(list(self._taken), self._cohort_usage.borrowing_level(self._node, charges)))
            self._put_all_back()
        self._worker = None
        return min(ways, key=_harm, default=None)

    def _search(self) -> bool:
        candidates = self._candidates()
        for slot in self._short:
            freed = sum(
                admitted_workload.charges.get(slot, 0)
                for admitted in candidates.values()
                for admitted_workload in admitted
            )
            if self._cohort_usage.available(self._node, slot) + freed < self._charges[slot]:
                return False
        self._lacked_room = False
        if self._among(candidates):
            return True
        # Victims that are spread over workers can free the quota and yet no room. Those on one worker free both.
        workers = {admitted_workload.worker or "" for admitted in candidates.values() for admitted_workload in admitted}
        return self._lacked_room and any(
            self._among({node: [h for h in admitted if h.worker == worker] for node, admitted in candidates.items()})
            for worker in sorted(workers)
        )

    def _among(self, candidates: dict[QuotaNode, list[AdmittedWorkload]]) -> bool:
        self._put_all_back()
        if strategies := self._snapshot.policy.fair_strategies:
            return self._by_fair_share(candidates, strategies)
        return self._by_priority(candidates)

    def _candidates(self) -> dict[QuotaNode, list[AdmittedWorkload]]:
        """Per ClusterQueue, in the order of eviction: lower priority, then the latest to have got its quota."""
        found: dict[QuotaNode, list[AdmittedWorkload]] = {}
        mine, now = self._sort_key, self._snapshot.now
        for node in self._node.root.queues:
            rule = self._rules.within_queue if node is self._node else self._rules.reclaim
            if rule == "Never" or (node is not self._node and not self._borrows(node)):
                continue
            allowed = [
                admitted_workload
                for admitted_workload in self._snapshot.scheduler_cache.admitted[node.name].values()
                if (
                    rule == "Any"
                    or admitted_workload.sort_key[0] > mine[0]
                    or (rule == "LowerOrNewerEqualPriority" and admitted_workload.sort_key > mine)
                )
                and admitted_workload.reachable
                and not (admitted_workload.stopping_since or admitted_workload.key in self._leaving)
                and not admitted_workload.charges.keys().isdisjoint(self._short)
            ]
            if protection := self._snapshot.policy.cluster_queues[node.name].min_run_time:
                ends = {h.key: end for h in allowed if h.admitted_at and (end := h.admitted_at + protection) > now}
                self.protected_until = min(filter(None, (self.protected_until, *ends.values())), default=None)
                allowed = [admitted_workload for admitted_workload in allowed if admitted_workload.key not in ends]
            if allowed:
                found[node] = sorted(allowed, key=self._eviction_order)
        return found

    def _eviction_order(self, admitted_workload: AdmittedWorkload) -> tuple[int, object, Key]:
        return (
            -admitted_workload.sort_key.negated_priority,
            self._snapshot.now - admitted_workload.reserved_at,
            admitted_workload.key,
        )

    # Without fair sharing.

    def _by_priority(self, candidates: dict[QuotaNode, list[AdmittedWorkload]]) -> bool:
        ranked: list[tuple[int, Victim, bool]] = []
        for node, admitted in candidates.items():
            if node is self._node:
                ranked += [
                    (2, Victim(admitted_workload, Reason.IN_CLUSTER_QUEUE), True) for admitted_workload in admitted
                ]
            elif self._is_entitled_against(node):
                ranked += [
                    (0, Victim(admitted_workload, Reason.IN_COHORT_RECLAMATION), True) for admitted_workload in admitted
                ]
            else:
                for admitted_workload in admitted:
                    may_borrow = self._rules.lets_borrower_take(-self._sort_key[0], -admitted_workload.sort_key[0])
                    ranked.append(
                        (
                            1,
                            Victim(
                                admitted_workload,
                                Reason.IN_COHORT_RECLAIM_WHILE_BORROWING
                                if may_borrow
                                else Reason.IN_COHORT_RECLAMATION,
                            ),
                            may_borrow,
                        )
                    )
        ranked.sort(key=lambda entry: (entry[0], *self._eviction_order(entry[1].admitted_workload)))
        ranks = {rank for rank, _, _ in ranked}
        if ranks <= {2}:
            passes = [True]
        elif self._rules.borrow_below is not None or 0 in ranks:
            passes = [True, False]
        else:
            below_nominal = all(self._cohort_usage.usage[self._node][s] < self._node.quota[s] for s in self._short)
            passes = [False, True] if below_nominal else [True]
        for borrowing in passes:
            for _, victim, even_if_borrowing in ranked:
                node = self._snapshot.forest.queues[victim.admitted_workload.cluster_queue]
                usable = node is self._node or ((even_if_borrowing or not borrowing) and self._overdraws(node))
                if usable and self._take(victim, borrowing=borrowing):
                    return True
            self._put_all_back()
        return False

    def _is_entitled_against(self, other: QuotaNode) -> bool:
        """Whether some part of the preemptor's side, below the shared cohort, holds it in its own quota."""
        side = self._below_shared(self._node, other)
        fits = (self._cohort_usage.lowest_fit(self._node, slot, amount) for slot, amount in self._charges.items())
        return all(node in side for node in fits)

    def _overdraws(self, other: QuotaNode) -> bool:
        return all(map(self._borrows, self._below_shared(other, self._node)))

    # With fair sharing.

    def _by_fair_share(self, candidates: dict[QuotaNode, list[AdmittedWorkload]], strategies: Sequence[str]) -> bool:
        within_nominal = not any(self._cohort_usage.borrows(self._node, s, self._charges[s]) for s in self._short)
        for strategy in strategies:
            spared: dict[QuotaNode, list[AdmittedWorkload]] = {}
            for node, admitted_workload in self._richest_first(candidates):
                reason = (
                    Reason.IN_CLUSTER_QUEUE
                    if node is self._node
                    else Reason.IN_COHORT_RECLAMATION
                    if within_nominal
                    else Reason.IN_COHORT_FAIR_SHARING
                )
                if reason == Reason.IN_COHORT_FAIR_SHARING and not self._is_fair(node, admitted_workload, strategy):
                    spared.setdefault(node, []).append(admitted_workload)
                elif self._take(Victim(admitted_workload, reason), borrowing=True):
                    return True
            candidates = spared
        return False

    def _richest_first(
        self, candidates: dict[QuotaNode, list[AdmittedWorkload]]
    ) -> Iterator[tuple[QuotaNode, AdmittedWorkload]]:
        """Walks down from the root to the child with the highest share, anew for each candidate."""
        left = {node: list(reversed(admitted)) for node, admitted in candidates.items()}
        while open_queues := [n for n in left if left[n] and (n is self._node or self._overdraws(n))]:
            self._cohort_usage.add(self._node, self._charges)
            node = self._node.root
            while not node.is_queue:
                branches = [child for child in node.children if any(child in q.lineage for q in open_queues)]
                node = max(
                    branches, key=lambda child: (self._cohort_usage.share(child), child not in self._node.lineage)
                )
            self._cohort_usage.add(self._node, self._charges, -1)
            yield node, left[node].pop()

    def _is_fair(self, other: QuotaNode, admitted_workload: AdmittedWorkload, strategy: str) -> bool:
        mine, theirs = self._below_shared(self._node, other)[-1], self._below_shared(other, self._node)[-1]
        self._cohort_usage.add(self._node, self._charges)
        new_share, before = self._cohort_usage.share(mine), self._snapshot.held.share(theirs)
        self._cohort_usage.add(self._node, self._charges, -1)
        if strategy == "LessThanInitialShare":
            return new_share < before
        self._move(admitted_workload, -1)
        after = self._snapshot.held.share(theirs)
        self._move(admitted_workload, 1)
        return new_share <= after and new_share < before

    # For both.

    def _take(self, victim: Victim, *, borrowing: bool) -> bool:
        """Removes one more candidate. If that is enough, puts back those that are not needed."""
        self._move(victim.admitted_workload, -1)
        self._taken.append(victim)
        if not self._fits(borrowing=borrowing):
            return False
        for index in reversed(range(len(self._taken) - 1)):
            spared = self._taken.pop(index)
            self._move(spared.admitted_workload, 1)
            if not self._fits(borrowing=borrowing):
                self._move(spared.admitted_workload, -1)
                self._taken.insert(index, spared)
        return True

    def _fits(self, *, borrowing: bool = True) -> bool:
        for slot, amount in self._charges.items():
            if amount > self._cohort_usage.available(self._node, slot):
                return False
            if not borrowing and self._cohort_usage.borrows(self._node, slot, amount):
                return False
        if self._has_room and not self._has_room(
            [*self._leaving.values(), *(v.admitted_workload for v in self._taken)], self._worker
        ):
            self._lacked_room = True
            return False
        return True

    def _put_all_back(self) -> None:
        while self._taken:
            self._move(self._taken.pop().admitted_workload, 1)

    def _move(self, admitted_workload: AdmittedWorkload, sign: int) -> None:
        self._snapshot.hold(
            self._snapshot.forest.queues[admitted_workload.cluster_queue], admitted_workload.charges, sign
        )

    def _borrows(self, node: QuotaNode) -> bool:
        return any(self._snapshot.held.borrows(node, slot) for slot in self._short)

    @staticmethod
    def _below_shared(node: QuotaNode, other: QuotaNode) -> list[QuotaNode]:
        return [ancestor for ancestor in node.lineage if ancestor not in other.lineage]
