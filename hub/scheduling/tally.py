"""Running totals per queue, so that status and metrics never have to walk the workloads."""

from collections import Counter
from dataclasses import dataclass, field

from hub.api.resources import Key
from hub.lifecycle.records import State, Workload
from hub.scheduling.policy import Slot

_NOT_TRIED = ("Queued", "Blocked")


@dataclass
class Tally:
    untried: int = 0
    """Pending, and not known not to fit."""
    parked: int = 0
    admitted: int = 0
    usage: Counter[Slot] = field(default_factory=Counter)
    requested: Counter[str] = field(default_factory=Counter)
    """By the pending workloads."""

    @property
    def pending(self) -> int:
        return self.untried + self.parked

    def count(self, workload: Workload, sign: int) -> None:
        if workload.reservation:
            self.admitted += sign
            for charge in workload.reservation.charges():
                self.usage[charge.flavor, charge.resource] += sign * charge.amount
        elif workload.state in (State.PENDING, State.INADMISSIBLE):
            if workload.cause.reason in _NOT_TRIED:
                self.untried += sign
            else:
                self.parked += sign
            for pod_set in workload.demand.pod_sets:
                self.requested.update({name: sign * pod_set.count * amount for name, amount in pod_set.charges})


def queues_of(workload: Workload) -> tuple[Key, Key]:
    """Its ClusterQueue and its LocalQueue. Only the second has a namespace, so their keys never collide."""
    return Key("", workload.cluster_queue or ""), Key(workload.key.namespace, workload.demand.local_queue)


class Tallies:
    def __init__(self) -> None:
        self._by_queue: dict[Key, Tally] = {}

    def of(self, queue: Key) -> Tally:
        return self._by_queue.get(queue) or Tally()

    def count(self, workload: Workload, sign: int) -> None:
        for queue in queues_of(workload):
            tally = self._by_queue.setdefault(queue, Tally())
            tally.count(workload, sign)
            if not (tally.pending or tally.admitted):
                del self._by_queue[queue]
