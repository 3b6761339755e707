"""Who waits and who holds quota, kept current one record at a time, with a note of what has changed.

The hub and the simulator each keep one, and the scheduler reads nothing else about workloads.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.causes import HELD, INTERNAL_ERROR, POD_STUCK, STOP_REFUSED, UNREACHABLE, UNREADABLE
from hub.lifecycle.model.records import ENDED, State, Workload
from hub.scheduling.cache.pending_queue import Gate, Lane, Line, Place, Shape, lane_of, place_of
from hub.scheduling.cache.queue_usage import Tallies, queues_of
from hub.scheduling.cache.recent_use import RecentUse
from hub.scheduling.cache.worker_usage import Sent
from hub.scheduling.config.policy import Slot

MOST_PREEMPTIONS = 3
"""Priority within a queue and shares between queues can chase each other for ever. So a workload that
was preempted this often, with no workload of its cohort tree ending meanwhile, preempts no more until one does."""


class Holder(NamedTuple):
    """A workload with quota, as preemption sees it."""

    key: Key
    cluster_queue: str
    place: Place
    reserved_at: datetime
    admitted_at: datetime | None
    charges: dict[Slot, int]
    worker: str | None
    stopping_since: datetime | None
    reachable: bool
    """Evicting one whose worker cannot be reached, or does not end it, would free nothing."""


@dataclass
class Changes:
    lines: set[str] = field(default_factory=set)
    """ClusterQueues in which a workload joined or left the line."""
    holdings: set[str] = field(default_factory=set)
    endings: set[str] = field(default_factory=set)
    fronts: list[tuple[Shape, Place]] = field(default_factory=list)
    """Workloads that became the first of their lane. One that is older than others of its shape may preempt more."""
    room: bool = False

    def __bool__(self) -> bool:
        return bool(self.lines or self.holdings or self.room)


class Board:
    def __init__(self, sharing: AdmissionFairSharing) -> None:
        self.line = Line()
        self.tallies = Tallies()
        self.holders: dict[str, dict[Key, Holder]] = defaultdict(dict)
        self.sent = Sent()
        self.recent_use = RecentUse(sharing)
        self.unready = 0
        """Admitted workloads whose pods are not ready."""
        self.spots: dict[Key, tuple[Lane, Place]] = {}
        self.gates: Mapping[str, Sequence[Gate]] = {}
        """By ClusterQueue."""
        self.changes = Changes()
        self._preempted: dict[str, Counter[Key]] = defaultdict(Counter)

    def replace(self, old: Workload | None, new: Workload | None) -> None:
        # These come first, so that a record which cannot be placed leaves the board as it was.
        spot, before, after = self._spot(new), _holder(old), _holder(new)
        for workload, sign in ((old, -1), (new, 1)):
            if workload:
                self.tallies.count(workload, sign)
                self.unready += sign * bool(workload.admitted_at and not workload.timing.pods_ready)
        self.sent.replace(old, new)
        if old and old.search and old.awaited_on - (new.awaited_on if new else frozenset()):
            self.changes.room = True
        if subject := new or old:
            self._move_in_line(subject.key, spot)
        if before == after:
            return
        if before:
            del self.holders[before.cluster_queue][before.key]
            self.changes.holdings.add(before.cluster_queue)
            self.changes.room |= before.worker is not None and (after is None or after.charges != before.charges)
            if new is None or new.state in ENDED:
                self.changes.endings.add(before.cluster_queue)
            elif after and after.stopping_since and not before.stopping_since and new.stop and new.stop.by:
                self._preempted[after.cluster_queue][after.key] += 1
        if after:
            self.holders[after.cluster_queue][after.key] = after
            self.changes.holdings.add(after.cluster_queue)
        if old and after and not before:
            self.recent_use.charge(queues_of(old)[1], after.charges)

    def set_gates(self, gates: Mapping[str, Sequence[Gate]]) -> None:
        self.changes.lines.update(name for name in {*self.gates, *gates} if self.gates.get(name) != gates.get(name))
        self.gates = gates

    def recount(self, workloads: Collection[Workload]) -> list[tuple[str, str]]:
        """Replaces the running totals with sums, and says in which ClusterQueues they differed, and how."""
        differences = self.tallies.recount(workloads)
        holders = {holder.key: holder for holder in map(_holder, workloads) if holder}
        listed = {key: holder for queue in self.holders.values() for key, holder in queue.items()}
        for key in {*holders, *listed}:
            if holders.get(key) != listed.get(key):
                differences.append(((holders.get(key) or listed[key]).cluster_queue, f"{key} was wrongly listed"))
        if differences:
            self.holders.clear()
            for key, holder in holders.items():
                self.holders[holder.cluster_queue][key] = holder
            self.changes.holdings.update(queue for queue, _ in differences)
        self.unready = sum(1 for workload in workloads if workload.admitted_at and not workload.timing.pods_ready)
        return differences

    def pardon(self, queue: str) -> None:
        """Lets the queue's workloads preempt again, now that one in its cohort tree has ended."""
        for key in self._preempted.pop(queue, ()):
            if spot := self.spots.get(key):
                lane, place = spot
                self._move_in_line(key, (Lane(replace(lane.shape, may_preempt=True), lane.local_queue), place))

    def _spot(self, workload: Workload | None) -> tuple[Lane, Place] | None:
        if workload is None or workload.state is not State.PENDING:
            return None
        times = self._preempted[workload.cluster_queue or ""][workload.key]
        return lane_of(workload, may_preempt=times < MOST_PREEMPTIONS), place_of(workload)

    def _move_in_line(self, key: Key, after: tuple[Lane, Place] | None) -> None:
        before = self.spots.get(key)
        if before == after:
            return
        if before:
            self.line.remove(*self.spots.pop(key))
            self.changes.lines.add(before[0].shape.cluster_queue)
        if after:
            self.spots[key] = after
            self.changes.lines.add(after[0].shape.cluster_queue)
            if self.line.add(*after):
                self.changes.fronts.append((after[0].shape, after[1]))


def _holder(workload: Workload | None) -> Holder | None:
    if workload is None or (reservation := workload.reservation) is None:
        return None
    return Holder(
        workload.key,
        reservation.cluster_queue,
        place_of(workload),
        reservation.reserved_at,
        reservation.admitted_at,
        reservation.held(),
        workload.live_attempt.worker if workload.live_attempt else None,
        stopping_since=workload.stop.at if workload.stop and workload.state is State.STOPPING else None,
        reachable=workload.cause.reason not in (UNREACHABLE, STOP_REFUSED, POD_STUCK, HELD, UNREADABLE, INTERNAL_ERROR),
    )
