"""Running totals per queue, so that status and metrics never have to walk the workloads."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from hub.api import quantity
from hub.api.resources import Key
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import Workload
from hub.scheduling.config.policy import Slot

_IN_QUEUE = (State.PENDING, State.INADMISSIBLE)
_UNADMITTED = (*_IN_QUEUE, State.SUSPENDED, State.RESERVED)
_NOT_TRIED = (Reason.QUEUED, Reason.BLOCKED)


@dataclass
class QueueUsage:
    untried: int = 0
    """Pending, and not known not to fit."""
    parked: int = 0
    backlog: int = 0
    reserving: int = 0
    """Those that hold quota, admitted or not."""
    admitted: int = 0
    usage: Counter[Slot] = field(default_factory=Counter)
    """Of all that hold quota."""
    unadmitted_usage: Counter[Slot] = field(default_factory=Counter)
    requested: Counter[str] = field(default_factory=Counter)
    """By the pending workloads."""
    unadmitted: Counter[tuple[State, Reason]] = field(default_factory=Counter)
    """All that wait or have only a reservation, the suspended ones too."""

    @property
    def pending(self) -> int:
        return self.untried + self.parked + self.backlog

    def count(self, workload: Workload, sign: int) -> None:
        if workload.state in _UNADMITTED:
            self.unadmitted[workload.state, workload.cause.reason] += sign
        if workload.reservation:
            self.reserving += sign
            self.admitted += sign * bool(workload.admitted_at)
            for slot, amount in workload.reservation.held().items():
                self.usage[slot] += sign * amount
                if not workload.admitted_at:
                    self.unadmitted_usage[slot] += sign * amount
        elif workload.state in _IN_QUEUE:
            if workload.cause.reason in _NOT_TRIED:
                self.untried += sign
            else:
                self.parked += sign
            for pod_set in workload.pod_sets_to_run:
                for resource, amount in pod_set.charges:
                    self.requested[resource] += sign * pod_set.count * amount


def queues_of(workload: Workload) -> tuple[Key, Key]:
    """Its ClusterQueue and its LocalQueue. Only the second has a namespace, so their keys never collide."""
    return Key("", workload.cluster_queue or ""), Key(workload.key.namespace, workload.demand.local_queue)


class UsageByQueue:
    def __init__(self) -> None:
        self._by_queue: dict[Key, QueueUsage] = {}
        self.backlog: Mapping[Key, int] = {}

    def of(self, queue: Key) -> QueueUsage:
        queue_usage = self._by_queue.get(queue) or QueueUsage()
        return replace(queue_usage, backlog=self.backlog[queue]) if queue in self.backlog else queue_usage

    def count(self, workload: Workload, sign: int) -> None:
        if not (workload.reservation or workload.state in _UNADMITTED):
            return
        for queue in queues_of(workload):
            queue_usage = self._by_queue[queue] = self._by_queue.get(queue) or QueueUsage()
            queue_usage.count(workload, sign)
            if not (queue_usage.pending or queue_usage.reserving or queue_usage.unadmitted.total()):
                del self._by_queue[queue]

    def recount(self, workloads: Iterable[Workload]) -> list[tuple[str, str]]:
        old, self._by_queue = self._by_queue, {}
        for workload in workloads:
            self.count(workload, 1)
        differences = []
        for queue in sorted(key for key in {*old, *self._by_queue} if not key.namespace):
            counted, held = old.get(queue, QueueUsage()).usage, self.of(queue).usage
            for flavor, resource in sorted(slot for slot in {*counted, *held} if counted[slot] != held[slot]):
                wrong, right = (quantity.text(resource, usage[flavor, resource]) for usage in (counted, held))
                differences.append((queue.name, f"{resource} in flavor {flavor} was counted as {wrong}, not {right}"))
        return differences
