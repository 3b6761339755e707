"""The victims of one preemption while they are being chosen. The snapshot's usage is without them meanwhile."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from hub.api.resources import Key
from hub.lifecycle.model.causes import Reason
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.config.policy import Slot
from hub.scheduling.nodes.clearance import Clearance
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


class Method(Protocol):
    """One way in which the policy lets victims be taken. What it allows depends on who has been taken so far."""

    may_borrow: bool

    def reason_for(self, candidate: AdmittedWorkload) -> Reason | None:
        """None if it may not be taken."""

    def in_order(self) -> Iterator[Victim]:
        """The next is chosen only after the caller has taken the one before."""


class Victims:
    def __init__(self, snapshot: Snapshot, node: QuotaNode, charges: Charges) -> None:
        self.snapshot = snapshot
        self.node = node
        self.charges = charges
        self.short: list[Slot] = [s for s, n in charges.items() if n > snapshot.available(node, s)]
        self.contested = self.short or list(charges)
        self.taken: dict[Key, Victim] = {}
        self.clearance: Clearance | None = None
        """It follows each step. Set it only while nobody is taken."""

    def take(self, victim: Victim) -> None:
        self.taken[victim.admitted_workload.key] = victim
        self._remove(victim.admitted_workload, 1)

    def put_back(self, key: Key) -> None:
        self._remove(self.taken.pop(key).admitted_workload, -1)

    def put_all_back(self) -> None:
        for key in list(self.taken):
            self.put_back(key)

    def take_for_quota(self, method: Method) -> bool:
        """Goes on taking until the quota is free."""
        victims = method.in_order()
        while not self.frees_quota(method):
            if (victim := next(victims, None)) is None:
                return False
            self.take(victim)
        return True

    def spare_the_needless(self, is_enough: Callable[[], bool]) -> None:
        """The later a victim was taken, the more it matters."""
        chosen = list(self.taken.values())
        for victim in reversed(chosen):
            self.put_back(victim.admitted_workload.key)
            if not is_enough():
                self.take(victim)
        self.taken = {v.admitted_workload.key: v for v in chosen if v.admitted_workload.key in self.taken}

    def frees_quota(self, method: Method) -> bool:
        usage = self.snapshot.cohort_usage
        return all(
            amount <= self.snapshot.available(self.node, slot)
            and (method.may_borrow or not usage.borrows(self.node, slot, amount))
            for slot, amount in self.charges.items()
        )

    def plan(self) -> PreemptionPlan:
        level = self.snapshot.cohort_usage.borrowing_level(self.node, self.charges)
        return PreemptionPlan(list(self.taken.values()), level)

    def overdraws(self, other: QuotaNode) -> bool:
        """Whether it, and each cohort between it and the preemptor, still borrows something that is contested."""
        held = self.snapshot.held
        return all(any(held.borrows(node, slot) for slot in self.contested) for node in below_shared(other, self.node))

    def _remove(self, admitted_workload: AdmittedWorkload, sign: int) -> None:
        self.snapshot.remove(admitted_workload, sign)
        if self.clearance:
            self.clearance.vacate(admitted_workload.key, sign)


def below_shared(node: QuotaNode, other: QuotaNode) -> list[QuotaNode]:
    """From `node` up to the child of the lowest cohort that holds both."""
    return [ancestor for ancestor in node.lineage if ancestor not in other.lineage]
