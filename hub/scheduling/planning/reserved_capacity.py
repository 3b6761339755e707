"""What a Reservation keeps: its queue's quota, and the emptiest nodes of its flavor.

The nodes are chosen afresh in each pass. They stay the same without being stored, since nothing that lasts goes there.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache

from hub.api.quantity import Amounts
from hub.api.resources import Key
from hub.jobs.pods.constraints import Constraints, PodSetInfo, Toleration, for_devices
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.config.policy import AdvanceReservation, ClusterQueue, Window
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Node
from hub.scheduling.nodes.plans import Plan
from hub.scheduling.placement.worker_snapshot import Fleet, WorkerSnapshot
from hub.scheduling.planning.bookings import Booking, Kept, OwnClaim, shown
from hub.scheduling.planning.endings import Endings
from hub.scheduling.planning.outlook import Outlook
from hub.scheduling.quota.snapshot import Snapshot

_SHARED_BY_DEVICES = ("cpu", "memory")


class ReservedCapacity:
    """One Reservation in one pass."""

    def __init__(
        self,
        reservation: AdvanceReservation,
        snapshot: Snapshot,
        fleet: Fleet,
        endings: Endings,
        older: Sequence[Booking],
        starts: Callable[[], Sequence[Booking]],
        claim: OwnClaim | None = None,
    ) -> None:
        """It leaves the nodes of `older` Reservations alone.

        If it can, it also leaves those of a preemptor's `claim`, and then those of reserved `starts`.
        """
        self._claim = claim
        self.reservation = reservation
        self._snapshot, self._fleet, self._endings, self._older, self._starts = snapshot, fleet, endings, older, starts
        self._queue = snapshot.policy.cluster_queues[reservation.cluster_queue]
        self._node = snapshot.forest.queues[reservation.cluster_queue]
        self._window = Window(max(reservation.window.start, snapshot.now), reservation.window.end)
        self._can_reclaim = self._queue.preemption.reclaim == "Any" and all(
            amount <= self._node.quota[slot] for slot, amount in reservation.charges.items()
        )
        self.kept = cache(self._choose_nodes)
        what = (
            f"Reservation {reservation.name} lasts from {shown(reservation.window.start)} to {shown(self._window.end)}"
        )
        self.booking = Booking(
            self._window, self._queue.name, reservation.charges, self._queue.workers, self.kept, what
        )

    def can_preempt(self, borrower: ClusterQueue, admitted_at: datetime) -> bool:
        """Whether its queue could take back what a workload borrows, from the start on."""
        is_in_tree = self._snapshot.forest.queues[borrower.name].root is self._node.root
        return self._can_reclaim and is_in_tree and admitted_at + borrower.min_run_time <= self._window.start

    def missing(self) -> dict[str, int]:
        """What its queue does not hold yet at the start, by resource."""
        held, flavor = (
            self._snapshot.scheduler_cache.usage_by_queue.of(Key("", self._queue.name)),
            self.reservation.flavor,
        )
        use = Counter(held.usage)
        for each in self._snapshot.just_admitted[self._queue.name].values():
            use.update(each.charges)
        use.subtract(self._endings.by(self._window.start).charges.get(self._queue.name, {}))
        return {r: amount - use[flavor, r] for r, amount in self.reservation.amounts.items() if amount > use[flavor, r]}

    def reclaimable(self) -> Iterator[AdmittedWorkload]:
        """Those that outlast the start, and that its queue could preempt then."""
        cache, ended = self._snapshot.scheduler_cache, self._endings.by(self._window.start)
        for other in self._node.root.queues if self._can_reclaim else ():
            use = Counter(cache.usage_by_queue.of(Key("", other.name)).usage)
            fresh = sorted(self._snapshot.just_admitted[other.name].values())
            for each in fresh:
                use.update(each.charges)
            use.subtract(ended.charges.get(other.name, {}))
            borrower = self._snapshot.policy.cluster_queues[other.name]
            for each in heapq.merge(fresh, *cache.admitted.by_worker(other.name).values()):
                borrowed = [slot for slot in self.reservation.charges if use[slot] > other.quota[slot]]
                if other is self._node or not borrowed:
                    break
                may_go = each.reachable and self.can_preempt(borrower, each.admitted_at or self._snapshot.now)
                if may_go and each.key not in ended.keys and not each.charges.keys().isdisjoint(borrowed):
                    use.subtract(each.charges)
                    yield each

    def quota_short(self) -> dict[str, int]:
        """By resource: what others hold past the start."""
        outlook = Outlook(self._snapshot, self._fleet, self._endings, self._window, self._older, starts_now=False)
        then = outlook.snapshot_of(self._node.root)
        for each in self.reclaimable():
            then.remove(each, 1)
        free = {r: max(0, then.available(self._node, (self.reservation.flavor, r))) for r in self.reservation.amounts}
        return {r: amount - free[r] for r, amount in self.missing().items() if amount > free[r]}

    def nodes_short(self) -> dict[str, int]:
        return _less(self.missing(), [each.total for each in self.kept().values()])

    def _choose_nodes(self) -> dict[str, Kept]:
        if not (missing := self.missing()):
            return {}
        starts = [each for each in self._starts() if each.window.overlaps(self._window)]
        claim = self._claim if self._claim and self._claim.booking.window.overlaps(self._window) else None
        if claim and claim.is_settled:
            return self._beside_settled(missing, claim.booking)
        claimed = [claim.booking] if claim else []
        for avoided in filter(None, (starts and [*claimed, *starts], claimed)):
            kept = self._emptiest(missing, [*self._older, *avoided])
            if not _less(missing, [each.total for each in kept.values()]):
                return kept
        return self._emptiest(missing, self._older)

    def _beside_settled(self, missing: Amounts, claim: Booking) -> dict[str, Kept]:
        """The preemptor has its part of the worker's offer too."""
        kept = self._emptiest(missing, [*self._older, claim])
        return {name: Kept(each.nodes, {}) if name in claim.workers else each for name, each in kept.items()}

    def _emptiest(self, missing: Amounts, beside: Sequence[Booking]) -> dict[str, Kept]:
        """On one worker if it can, and on as few nodes as it can, since it is likely to be for one large job.

        A worker whose offer is too small for what it would keep there comes last.
        """
        outlook = Outlook(self._snapshot, self._fleet, self._endings, self._window, beside, starts_now=False)
        reclaimable, lead, rooms, ranks = list(self.reclaimable()), _lead(missing), {}, {}
        for name in self._queue.workers:
            worker = outlook(name)
            if isinstance(worker, WorkerSnapshot) and isinstance(worker.capacity, FreeCapacity):
                if worker.limits.cordoned or not worker.capacity.is_seen:
                    continue
                gone = [each.key for each in reclaimable if each.worker == name]
                room = rooms[name] = worker.capacity.without(gone)
                alone = self._on_one_worker(room, missing)
                is_beyond_offer = bool(worker.beyond_offer(alone.total, gone))
                if not (is_beyond_offer or _less(missing, [alone.total])) and _are_empty(room, alone.nodes, lead):
                    return {name: alone}
                ranks[name] = (is_beyond_offer, -alone.total.get(lead, 0), len(alone.nodes))
        kept: dict[str, Kept] = {}
        for name in sorted(ranks, key=ranks.__getitem__):
            if left := _less(missing, [each.total for each in kept.values()]):
                kept[name] = self._on_one_worker(rooms[name], left)
        return kept

    def _on_one_worker(self, room: FreeCapacity, missing: Amounts) -> Kept:
        lead, left, nodes = _lead(missing), dict(missing), Plan()
        suited = (room.inventory.nodes[name] for name in room.inventory.suiting(self._constraints()))
        for node in sorted(suited, key=lambda node: (-room.free_on(node, lead), node.name)):
            if taken := {r: n for r, amount in left.items() if (n := min(amount, room.free_on(node, r))) > 0}:
                nodes[node.name] = self._share_beside(room, node, lead, taken.get(lead, 0)) | taken
                if not (left := _less(left, [taken])):
                    break
        return Kept(nodes, _less(missing, [left]))

    def _share_beside(self, room: FreeCapacity, node: Node, device: str, devices: int) -> dict[str, int]:
        """Devices are of no use on a node whose CPUs or memory have gone to others."""
        if "/" not in device or not devices:
            return {}
        others = (resource for resource in _SHARED_BY_DEVICES if resource not in self.reservation.amounts)
        shares = {r: node.allocatable.get(r, 0) * devices // node.allocatable[device] for r in others}
        return {r: n for r, share in shares.items() if (n := min(share, room.free_on(node, r))) > 0}

    def _constraints(self) -> Constraints:
        flavors = (flavor for group in self._queue.groups for flavor in group.flavors)
        flavor = next(each for each in flavors if each.name == self.reservation.flavor)
        own_taints = PodSetInfo(tolerations=tuple(Toleration(taint.key, "Exists") for taint in flavor.taints))
        devices = for_devices(tuple(self.reservation.amounts.items()), ())
        return Constraints().steered(flavor.pod_set_info + own_taints + devices)


def _lead(amounts: Amounts) -> str:
    """A device if there is one."""
    return min(amounts, key=lambda resource: ("/" not in resource, resource))


def _less(amounts: Amounts, parts: Sequence[Amounts]) -> dict[str, int]:
    left = {resource: amount - sum(part.get(resource, 0) for part in parts) for resource, amount in amounts.items()}
    return {resource: amount for resource, amount in left.items() if amount > 0}


def _are_empty(room: FreeCapacity, names: Plan, resource: str) -> bool:
    nodes = (room.inventory.nodes[name] for name in names)
    return all(room.free_on(node, resource) >= node.allocatable.get(resource, 0) for node in nodes)
