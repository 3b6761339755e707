"""Finds whom one waiting workload preempts.

Candidates are removed from the usage until the workload fits, and then each one that was not needed is put back. If it
never fits, nobody is chosen. Workloads that are stopping already count as gone, so asking again while victims stop
evicts no more of them.
"""

from datetime import datetime
from itertools import accumulate

from hub.scheduling.cache.pending_queue import SortKey
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.quota.cohorts import Charges
from hub.scheduling.quota.preemption.candidates import Candidates
from hub.scheduling.quota.preemption.classical import classical_methods
from hub.scheduling.quota.preemption.fair import FairSharing
from hub.scheduling.quota.preemption.for_room import Room, RoomSearch
from hub.scheduling.quota.preemption.victims import Method, PreemptionPlan, Victims
from hub.scheduling.quota.snapshot import Snapshot


class Preemptor:
    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, sort_key: SortKey) -> None:
        self.protected_until: datetime | None = None
        """When the first candidate that was spared for its minimum run time becomes available."""
        self._snapshot = snapshot
        self._queue = queue
        self._node = snapshot.forest.queues[queue.name]
        self._sort_key = sort_key
        self._leaving = snapshot.leaving[self._node.root]

    def find(self, charges: Charges, room: Room | None = None) -> PreemptionPlan | None:
        """The snapshot's usage is as before when this returns."""
        if self._leaving or self._snapshot.held is self._snapshot.cohort_usage:
            return self._find(charges, room)
        # With nobody stopping, what is set aside is for blocked StrictFIFO heads. It can hold a preemption back, but
        # it is no cause for more victims: a preemptor goes ahead of those heads, and would not need them.
        with self._snapshot.with_nothing_set_aside():
            plan = self._find(charges, room)
        return plan if plan and self._leaves_what_is_set_aside(charges, plan) else None

    def _leaves_what_is_set_aside(self, charges: Charges, plan: PreemptionPlan) -> bool:
        victims = Victims(self._snapshot, self._node, charges)
        for victim in plan.victims:
            victims.take(victim)
        is_free = all(amount <= self._snapshot.available(self._node, s) for s, amount in charges.items())
        victims.put_all_back()
        return is_free

    def _find(self, charges: Charges, room: Room | None) -> PreemptionPlan | None:
        for admitted_workload in self._leaving.values():
            self._snapshot.remove(admitted_workload, 1)
        try:
            victims = Victims(self._snapshot, self._node, charges)
            if not victims.short and (room is None or room.has_room(list(self._leaving.values()))):
                return victims.plan()
            candidates = Candidates(self._snapshot, self._queue, self._sort_key, victims.contested)
            plan = self._search(victims, candidates, room)
            self.protected_until = min(filter(None, (self.protected_until, candidates.protected_until)), default=None)
            return plan
        finally:
            for admitted_workload in self._leaving.values():
                self._snapshot.remove(admitted_workload, -1)

    def _search(self, victims: Victims, candidates: Candidates, room: Room | None) -> PreemptionPlan | None:
        if not all(self._hold_enough(candidates, slot, victims.charges[slot]) for slot in victims.short):
            return None
        methods = self._methods(victims, candidates)
        plan = next(filter(None, (_for_quota(victims, method) for method in methods)), None) if victims.short else None
        if room is None:
            return plan
        if plan and room.has_room([*self._leaving.values(), *(victim.admitted_workload for victim in plan.victims)]):
            return plan
        return RoomSearch(victims, candidates, methods, room).best()

    def _hold_enough(self, candidates: Candidates, slot: Slot, amount: int) -> bool:
        missing = amount - self._snapshot.available(self._node, slot)
        held = (each.charges.get(slot, 0) for node in candidates.queues for each in candidates.with_quota(node))
        return any(total >= missing for total in accumulate(held))

    def _methods(self, victims: Victims, candidates: Candidates) -> list[Method]:
        if self._snapshot.policy.fair_strategies:
            return [FairSharing(victims, candidates)]
        return classical_methods(victims, candidates, self._queue.preemption, -self._sort_key.negated_priority)


def _for_quota(victims: Victims, method: Method) -> PreemptionPlan | None:
    try:
        if not victims.take_for_quota(method):
            return None
        victims.spare_the_needless(lambda: victims.frees_quota(method))
        return victims.plan()
    finally:
        victims.put_all_back()
