"""Who waits and who holds quota, kept current one record at a time, with a note of what has changed.

The hub and the simulator each keep one, and the scheduler reads nothing else about workloads.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import ENDED, Growth, ReservedStart, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.moves import pending_growth
from hub.scheduling.cache.admitted import AdmittedWorkload, AdmittedWorkloads, EvictionOrder
from hub.scheduling.cache.pending_queue import (
    Bucket,
    EquivalenceClass,
    Gate,
    PendingQueue,
    SortKey,
    bucket_of,
    sort_key_of,
)
from hub.scheduling.cache.queue_usage import UsageByQueue, queues_of
from hub.scheduling.cache.recent_use import RecentUse
from hub.scheduling.cache.submission_slots import SubmissionSlots
from hub.scheduling.cache.worker_usage import WorkerUsage, cluster_of

MOST_PREEMPTIONS = 3
"""Priority within a queue and shares between queues can chase each other for ever. So a workload that
was preempted this often, with no workload of its cohort tree ending meanwhile, preempts no more until one does."""
_CANNOT_BE_STOPPED = (
    Reason.WORKER_UNREACHABLE,
    Reason.STOP_REFUSED,
    Reason.POD_STUCK,
    Reason.HELD_BY_BRAKE,
    Reason.KIND_UNREADABLE,
    Reason.INTERNAL_ERROR,
)


@dataclass
class Changes:
    queues: set[str] = field(default_factory=set)
    """ClusterQueues in which a workload became pending, or ceased to be."""
    holdings: set[str] = field(default_factory=set)
    endings: set[str] = field(default_factory=set)
    fronts: list[tuple[EquivalenceClass, SortKey]] = field(default_factory=list)
    """Those that became the first of their bucket. One that is older than others of its class may preempt more."""
    room: bool = False

    def __bool__(self) -> bool:
        return bool(self.queues or self.holdings or self.room)


class SchedulerCache:
    def __init__(self, sharing: AdmissionFairSharing) -> None:
        self.pending = PendingQueue()
        self.usage_by_queue = UsageByQueue()
        self.admitted = AdmittedWorkloads()
        self.worker_usage = WorkerUsage()
        self.recent_use = RecentUse(sharing)
        self.slots = SubmissionSlots()
        self.unready = 0
        """Admitted workloads whose pods are not ready."""
        self.spots: dict[Key, tuple[Bucket, SortKey]] = {}
        self.reserved_starts: dict[Key, ReservedStart] = {}
        self.gates: Mapping[str, Sequence[Gate]] = {}
        """By ClusterQueue."""
        self.changes = Changes()
        self._preempted: dict[str, Counter[Key]] = defaultdict(Counter)

    def replace(self, old: Workload | None, new: Workload | None) -> None:
        # These come first, so that a record which cannot be placed leaves the scheduler cache as it was.
        spot, before, after = self._spot(new), _admitted_workload(old), _admitted_workload(new)
        for workload, sign in ((old, -1), (new, 1)):
            if workload:
                self.usage_by_queue.count(workload, sign)
                self.unready += sign * bool(workload.admitted_at and not workload.timing.pods_ready)
        self.worker_usage.replace(old, new)
        self.slots.replace(old, new)
        if old and old.search and old.awaited_on - (new.awaited_on if new else frozenset()):
            self.changes.room = True
        if subject := new or old:
            self._move_in_queue(subject.key, spot)
            self._reserve_start(subject.key, new.reserved_start if new and spot else None)
            if (old and old.growth) or (new and new.growth):
                self._queue_growth(Growth.key_of(subject.key), pending_growth(new) if new else None)
        if before == after:
            return
        if before:
            self.admitted.remove(before.cluster_queue, before.key)
            self.changes.holdings.add(before.cluster_queue)
            self.changes.room |= before.worker is not None and (after is None or after.charges != before.charges)
            if new is None or new.state in ENDED:
                self.changes.endings.add(before.cluster_queue)
            elif after and after.stopping_since and not before.stopping_since and new.eviction and new.eviction.by:
                self._preempted[after.cluster_queue][after.key] += 1
        if after:
            self.admitted.add(after)
            self.changes.holdings.add(after.cluster_queue)
        if old and after and not before:
            self.recent_use.charge(queues_of(old)[1], after.charges)

    def set_gates(self, gates: Mapping[str, Sequence[Gate]]) -> None:
        self.changes.queues.update(name for name in {*self.gates, *gates} if self.gates.get(name) != gates.get(name))
        self.gates = gates

    def recount(self, workloads: Collection[Workload]) -> list[tuple[str, str]]:
        """Replaces the running totals with sums, and says in which ClusterQueues they differed, and how."""
        differences = self.usage_by_queue.recount(workloads)
        admitted = {
            admitted_workload.key: admitted_workload
            for admitted_workload in map(_admitted_workload, workloads)
            if admitted_workload
        }
        listed = {
            key: admitted_workload for queue in self.admitted.values() for key, admitted_workload in queue.items()
        }
        for key in {*admitted, *listed}:
            if admitted.get(key) != listed.get(key):
                differences.append(((admitted.get(key) or listed[key]).cluster_queue, f"{key} was wrongly listed"))
        if differences:
            self.admitted = AdmittedWorkloads()
            for admitted_workload in admitted.values():
                self.admitted.add(admitted_workload)
            self.changes.holdings.update(queue for queue, _ in differences)
        self.unready = sum(1 for workload in workloads if workload.admitted_at and not workload.timing.pods_ready)
        return differences

    def reset_preemption_count(self, queue: str) -> None:
        """Lets the queue's workloads preempt again, now that one in its cohort tree has ended."""
        for key in self._preempted.pop(queue, ()):
            if spot := self.spots.get(key):
                bucket, sort_key = spot
                self._move_in_queue(
                    key, (Bucket(replace(bucket.equivalence_class, may_preempt=True), bucket.local_queue), sort_key)
                )

    def _spot(self, workload: Workload | None) -> tuple[Bucket, SortKey] | None:
        if workload is None or workload.state is not State.PENDING:
            return None
        times = self._preempted[workload.cluster_queue or ""][workload.key]
        return bucket_of(workload, may_preempt=times < MOST_PREEMPTIONS), sort_key_of(workload)

    def _queue_growth(self, key: Key, growth: Workload | None) -> None:
        self._move_in_queue(key, spot := self._spot(growth))
        self._reserve_start(key, growth.reserved_start if growth and spot else None)

    def _reserve_start(self, key: Key, start: ReservedStart | None) -> None:
        if self.reserved_starts.get(key) == start:
            return
        self.changes.room = True
        if start:
            self.reserved_starts[key] = start
        else:
            del self.reserved_starts[key]

    def _move_in_queue(self, key: Key, after: tuple[Bucket, SortKey] | None) -> None:
        before = self.spots.get(key)
        if before == after:
            return
        if before:
            self.pending.remove(*self.spots.pop(key))
            self.changes.queues.add(before[0].equivalence_class.cluster_queue)
        if after:
            self.spots[key] = after
            self.changes.queues.add(after[0].equivalence_class.cluster_queue)
            if self.pending.add(*after):
                self.changes.fronts.append((after[0].equivalence_class, after[1]))


def _admitted_workload(workload: Workload | None) -> AdmittedWorkload | None:
    if workload is None or (reservation := workload.reservation) is None:
        return None
    sort_key = sort_key_of(workload)
    return AdmittedWorkload(
        EvictionOrder.of(sort_key, reservation.reserved_at),
        workload.key,
        reservation.cluster_queue,
        sort_key,
        reservation.admitted_at,
        reservation.held(),
        cluster_of(workload),
        stopping_since=workload.eviction.at if workload.eviction and workload.state is State.STOPPING else None,
        reachable=workload.cause.reason not in _CANNOT_BE_STOPPED,
    )
