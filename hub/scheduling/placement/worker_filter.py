"""Which workers could take a job, best first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from hub.api.extensions.annotations import Strategy
from hub.api.resources import Key
from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.topology import TopologyRequest
from hub.lifecycle.model.records import MANAGER, AssignedPodSet
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.pending_queue import Bucket
from hub.scheduling.cache.worker_usage import requested
from hub.scheduling.config.policy import Check, ClusterQueue
from hub.scheduling.nodes.clearance import Clearance
from hub.scheduling.nodes.free_capacity import FreeCapacity, Gating, as_placed
from hub.scheduling.nodes.misfit import Distance, Misfit, misfit
from hub.scheduling.nodes.node_plan import with_node_plan
from hub.scheduling.nodes.plans import Placed
from hub.scheduling.nodes.topology.fit import Tightness, request_of
from hub.scheduling.placement.worker_queues import AdmitLikelihood, WorkerQueues
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot

ON_MANAGER = Check("", "", True, "", (MANAGER,))
"""Stands in for the MultiKueue check of a queue that places pods in a Topology of the manager."""
_PACKED = TopologyRequest(topology_levels=(HOSTNAME,), is_implied=True)


class Rank(NamedTuple):
    """Lower is better, in the order of the fields."""

    likelihood: AdmitLikelihood
    last_resort: bool
    preference: int
    widening: int
    """By how many levels of the topology the pods would be further apart than they prefer."""
    is_new_to_it: bool
    """A job that runs again may find its images and its checkpoints where it ran before."""
    cost: float
    """The place in the list, or the price, if the strategy goes by one of them."""
    scales_up: bool
    slack: int
    """How many more such pods their topology domain could take."""
    load: float


@dataclass(frozen=True, slots=True)
class Placement:
    worker: str
    rank: Rank
    take: Callable[[], tuple[AssignedPodSet, ...]]
    """Gives the assignments, with what brings the pods to their nodes."""
    confirms: Callable[[], bool]
    queued: bool = False
    may_preempt: bool = False
    placed: Sequence[Placed] = ()


class WorkerFilter:
    def __init__(
        self,
        fleet: Fleet,
        queue: ClusterQueue,
        key: Key,
        bucket: Bucket,
        pod_sets: Sequence[PodSet],
        assignments: Sequence[AssignedPodSet],
        workers: Sequence[str],
    ) -> None:
        self.check = queue.multikueue or ON_MANAGER
        self.workers = workers
        self.affinity = bucket.equivalence_class.affinity
        self._queue, self._key, self._bucket, self._assignments = queue, key, bucket, tuple(assignments)
        self._pod_sets = as_placed(pod_sets, assignments)
        if not queue.multikueue:  # The manager's other pods are left to its scheduler and its autoscaler.
            self._pod_sets = [pod_set for pod_set in self._pod_sets if request_of(pod_set).topology_levels]
        if self.check.packs_nodes:
            self._pod_sets = [_packed(pod_set) for pod_set in self._pod_sets]
        self._wanted = requested(self._pod_sets)
        self._binding = [each for each in self._pod_sets if each.count and request_of(each).is_binding]
        with_level = (each for each in self._pod_sets if each.count and request_of(each).level)
        self._largest_with_level = max(with_level, key=lambda each: (each in self._binding, each.count), default=None)
        self._runtime_classes = [pod_set.runtime_class for pod_set in pod_sets if pod_set.runtime_class]
        self._why_not = dict(bucket.equivalence_class.skipped)
        self._rooms: dict[str, tuple[WorkerSnapshot, FreeCapacity]] = {}
        self._queues: dict[str, tuple[WorkerSnapshot, WorkerQueues]] = {}
        self._is_incomplete = False
        for worker in workers:
            if worker in self._why_not:
                continue
            if isinstance(worker_snapshot := fleet(worker), Unusable):
                self._leave_out(worker, worker_snapshot)
            elif rejection := self._rejection(worker, worker_snapshot):
                self._why_not[worker] = rejection
            elif self._runtime_classes and (unusable := self._lacks_runtime_class(worker_snapshot)):
                self._leave_out(worker, unusable)
            elif isinstance(worker_snapshot.capacity, FreeCapacity):
                self._rooms[worker] = (worker_snapshot, worker_snapshot.capacity)
            else:
                self._queues[worker] = (worker_snapshot, worker_snapshot.capacity)

    def plain(self, gone: Sequence[AdmittedWorkload] = (), only: str | None = None) -> Iterator[Placement]:
        """Those with room, each once. The pods of `gone` are left out of account."""
        ranked, freed = [], _keys_by_worker(gone)
        ranked_by = self._largest_with_level if only is None else None
        for worker in self._rooms if only is None else self._rooms.keys() & {only}:
            worker_snapshot, room = self._rooms[worker]
            vacated = room.without(freed.get(worker, ()))
            tightness = vacated.tightness(ranked_by) if ranked_by else Tightness()
            if tightness is None:
                continue
            likelihood = AdmitLikelihood.ADMITS if room.is_seen else AdmitLikelihood.QUEUES
            rank = self._rank(worker, worker_snapshot, likelihood, room.load(self._wanted), tightness)
            ranked.append((rank, worker, vacated))
            if room.scalable_nodes:
                ranked.append((rank._replace(scales_up=True), worker, vacated))
        found = set()
        for rank, worker, vacated in sorted(ranked, key=lambda entry: entry[0]):
            worker_snapshot, room = self._rooms[worker]
            if worker in found or worker_snapshot.beyond_offer(self._wanted, freed.get(worker, ())):
                continue
            placed: Sequence[Placed] | None = vacated.fit(self._pod_sets, scaling=rank.scales_up)
            if placed is None and (earlier := worker_snapshot.earlier_plans.get(self._key)):
                placed = earlier if vacated.still_fits(self._pod_sets, earlier) else None
            if placed is not None:
                found.add(worker)
                take = partial(self._take_room, worker_snapshot, room, placed)
                yield Placement(worker, rank, take, partial(worker_snapshot.confirms, self._key), placed=placed)

    def queued(self, gone: Sequence[AdmittedWorkload] = ()) -> list[Placement]:
        """All that its offers allow, since a queue can make room by waiting, preempting or provisioning."""
        asked, freed, found = (self._key, self._bucket.local_queue, self._assignments), _keys_by_worker(gone), []
        for worker, (worker_snapshot, queues) in self._queues.items():
            if not worker_snapshot.beyond_offer(self._wanted, [self._key, *freed.get(worker, ())]):
                likelihood, load, may_preempt = queues.prospect(*asked, self._queue.flavor_names)
                rank = self._rank(worker, worker_snapshot, likelihood, load, Tightness())
                take = partial(self._take_quota, worker_snapshot, queues)
                confirms = partial(worker_snapshot.confirms, self._key)
                found.append(Placement(worker, rank, take, confirms, True, may_preempt))
        return sorted(found, key=lambda placement: placement.rank)

    def is_incomplete(self) -> bool:
        """A worker that may have room is left out, because the hub is still finding out."""
        return self._is_incomplete

    def all_are_behind(self) -> bool:
        return all(queues.is_behind for _, queues in self._queues.values())

    def may_nominate(self, worker: str) -> bool:
        return worker in self._queues and not self._queues[worker][0].beyond_offer(self._wanted, [self._key])

    def kept(self, worker: str) -> WorkerSnapshot | None:
        """The plain worker that holds room for the job, if the job may still go there."""
        worker_snapshot = self._rooms[worker][0] if worker in self._rooms else None
        return (
            worker_snapshot if worker_snapshot and not worker_snapshot.beyond_offer(self._wanted, [self._key]) else None
        )

    def best(self, gone: Sequence[AdmittedWorkload] = ()) -> Placement | None:
        firsts = (next(self.plain(gone), None), *self.queued(gone)[:1])
        return min(filter(None, firsts), key=lambda placement: placement.rank, default=None)

    def why_not(self, worker: str) -> Misfit | None:
        """Given that no plain worker has room."""
        if worker in self._why_not:
            return Misfit(Distance.RULED_OUT, self._why_not[worker])
        worker_snapshot, capacity = self._rooms.get(worker) or self._queues[worker]
        found = misfit(capacity, self._pod_sets) if isinstance(capacity, FreeCapacity) else None
        is_only_full = found is None or found.distance is Distance.FULL
        beyond_offer = is_only_full and worker_snapshot.beyond_offer(self._wanted, [self._key])
        return Misfit(Distance.FULL, beyond_offer) if beyond_offer else found

    # What a search for victims asks.

    def eligible(self) -> Iterable[str]:
        return (*self._rooms, *self._queues)

    def has_room(self, gone: Sequence[AdmittedWorkload], worker: str | None = None) -> bool:
        has_nodes = any(self.plain(gone, worker))
        return has_nodes or any(worker in (None, placement.worker) for placement in self.queued(gone))

    def nodes_for(self, gone: Sequence[AdmittedWorkload], worker: str) -> set[str]:
        room = self._rooms[worker][1].without(_keys_by_worker(gone).get(worker, ()))
        return {node for each in room.fit(self._pod_sets) or () for node, _ in (*each.nodes, *each.padding)}

    def shortfall(self, worker: str) -> int:
        room = self._seen_room(worker)
        return Clearance.shortfall_of(room, self._pod_sets) if room else 0

    def clearance(self, worker: str, gone: Sequence[AdmittedWorkload]) -> Clearance | None:
        room = self._seen_room(worker)
        return Clearance(room, self._pod_sets, _keys_by_worker(gone).get(worker, ())) if room else None

    def _seen_room(self, worker: str) -> FreeCapacity | None:
        room = self._rooms[worker][1] if worker in self._rooms else None
        return room if room and room.is_seen and self._wanted else None

    def _rejection(self, worker: str, worker_snapshot: WorkerSnapshot) -> str | None:
        equivalence_class, capacity = self._bucket.equivalence_class, worker_snapshot.capacity
        if (
            rejection := equivalence_class.affinity.rejection(worker, worker_snapshot.limits.labels)
            or worker_snapshot.limits.closed
        ):
            return rejection
        if isinstance(capacity, FreeCapacity):
            return self._cannot_give_topology(capacity) if self._binding else None
        if equivalence_class.long_name and not capacity.takes_long_names:
            return "its queue takes no Workload whose name is longer than 63 characters"
        if any(capacity is queues for _, queues in self._queues.values()):
            return "it is another name for a worker that is listed earlier"
        return None

    def _cannot_give_topology(self, room: FreeCapacity) -> str | None:
        if not all(request_of(pod_set).topology_levels for pod_set in self._binding):
            return "a required topology needs a flavor with a topologyName, or a queue on the worker"
        if room.gating is Gating.NEVER:
            return "a required topology needs the rights to watch nodes and pods there, and to patch pods"
        return None

    def _leave_out(self, worker: str, unusable: Unusable) -> None:
        self._why_not[worker] = unusable.why
        self._is_incomplete |= unusable.is_undecided

    def _lacks_runtime_class(self, worker: WorkerSnapshot) -> Unusable | None:
        if not (isinstance(worker.capacity, FreeCapacity) and worker.capacity.is_seen):
            return None
        unusable = next(filter(None, [worker.lacks_runtime_class(name) for name in self._runtime_classes]), None)
        if unusable and not unusable.is_undecided:
            worker.confirms(self._key)  # So that whatever else is missing there is named with it.
        return unusable

    def _rank(
        self,
        worker: str,
        worker_snapshot: WorkerSnapshot,
        likelihood: AdmitLikelihood,
        load: float,
        tightness: Tightness,
    ) -> Rank:
        equivalence_class, strategy = self._bucket.equivalence_class, self.check.strategy
        cost: float = 0
        if strategy is Strategy.LIST_ORDER:
            cost = self.check.workers.index(worker)
        elif strategy is Strategy.CHEAPEST:
            cost = worker_snapshot.limits.price(self._wanted)
        last_resort = worker_snapshot.is_slow or worker in equivalence_class.last_resorts
        preference = equivalence_class.affinity.preference(worker, worker_snapshot.limits.labels)
        return Rank(
            likelihood,
            last_resort,
            preference,
            tightness.widening,
            worker != equivalence_class.ran_on,
            cost,
            False,
            tightness.slack,
            -load if strategy is Strategy.PACK else load,
        )

    def _take_room(
        self, worker_snapshot: WorkerSnapshot, room: FreeCapacity, placed: Sequence[Placed]
    ) -> tuple[AssignedPodSet, ...]:
        assignments = with_node_plan(self._assignments, self._key, placed, room, worker_snapshot.preemptors)
        worker_snapshot.take(self._key, self._wanted)
        room.take(self._key, placed)
        return assignments

    def _take_quota(self, worker_snapshot: WorkerSnapshot, queues: WorkerQueues) -> tuple[AssignedPodSet, ...]:
        worker_snapshot.take(self._key, self._wanted)
        queues.take(self._key, self._bucket.local_queue, self._assignments)
        return self._assignments


def _packed(pod_set: PodSet) -> PodSet:
    """As if it were placed in a Topology of hosts alone, and could go anywhere."""
    request = request_of(pod_set)
    return pod_set if request.topology_levels or request.is_binding else replace(pod_set, topology=_PACKED)


def _keys_by_worker(admitted: Sequence[AdmittedWorkload]) -> dict[str | None, list[Key]]:
    keys: dict[str | None, list[Key]] = {}
    for admitted_workload in admitted:
        keys.setdefault(admitted_workload.worker, []).append(admitted_workload.key)
    return keys
