"""Which workers could take a job, best first."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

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
from hub.scheduling.nodes.free_capacity import FreeCapacity, as_placed
from hub.scheduling.nodes.misfit import Distance, Misfit, misfit
from hub.scheduling.nodes.node_plan import with_node_plan
from hub.scheduling.nodes.plans import Placed
from hub.scheduling.nodes.topology.fit import request_of
from hub.scheduling.placement.ranker import Ranker
from hub.scheduling.placement.ranking import Rank, Ranking
from hub.scheduling.placement.screening import Screening
from hub.scheduling.placement.worker_queues import WorkerQueues
from hub.scheduling.placement.worker_snapshot import Fleet, FleetSnapshot, WorkerSnapshot

ON_MANAGER = Check("", "", True, "", (MANAGER,))
"""Stands in for the MultiKueue check of a queue that places pods in a Topology of the manager."""
_PACKED = TopologyRequest(topology_levels=(HOSTNAME,), is_implied=True)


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
        binding = [each for each in self._pod_sets if each.count and request_of(each).is_binding]
        with_level = (each for each in self._pod_sets if each.count and request_of(each).level)
        self._largest_with_level = max(with_level, key=lambda each: (each in binding, each.count), default=None)
        runtime_classes = [pod_set.runtime_class for pod_set in pod_sets if pod_set.runtime_class]
        self._screening = Screening(fleet, key, bucket.equivalence_class, binding, runtime_classes)
        self._queues = self._screening.queues
        self._ranker = Ranker(self.check, bucket.equivalence_class, self._wanted, self._screening)
        self._remembered: tuple[Ranking, FleetSnapshot] | None = None
        if isinstance(fleet, FleetSnapshot) and not (binding or self._largest_with_level or runtime_classes):
            ranking = fleet.rankings.of(self._ranker.likeness(), workers)
            self._ranker.brought_up_to_date(ranking, fleet)
            self._remembered = (ranking, fleet)
            self._listed: Container[str] = ranking.places
        else:
            self._screening.screen(workers)
            self._listed = set(workers)

    def plain(self, gone: Sequence[AdmittedWorkload] = (), only: str | None = None) -> Iterator[Placement]:
        """Those with room, each once. The pods of `gone` are left out of account."""
        found, freed = set[str](), _keys_by_worker(gone)
        for rank, worker in self._in_order(freed, only):
            if worker in found or (screened := self._screening.room_of(worker)) is None:
                continue
            worker_snapshot, room = screened
            if worker_snapshot.beyond_offer(self._wanted, freed.get(worker, ())):
                continue
            vacated = room.without(freed.get(worker, ()))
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
                rank = self._ranker.rank(worker, worker_snapshot, likelihood, load)
                take = partial(self._take_quota, worker_snapshot, queues)
                confirms = partial(worker_snapshot.confirms, self._key)
                found.append(Placement(worker, rank, take, confirms, True, may_preempt))
        return sorted(found, key=lambda placement: placement.rank)

    def is_incomplete(self) -> bool:
        """A worker that may have room is left out, because the hub is still finding out."""
        self._screening.screen(self.workers)
        return self._screening.has_undecided

    def all_are_behind(self) -> bool:
        return all(queues.is_behind for _, queues in self._queues.values())

    def may_nominate(self, worker: str) -> bool:
        return worker in self._queues and not self._queues[worker][0].beyond_offer(self._wanted, [self._key])

    def kept(self, worker: str) -> WorkerSnapshot | None:
        """The plain worker that holds room for the job, if the job may still go there."""
        screened = self._room_of(worker)
        return screened[0] if screened and not screened[0].beyond_offer(self._wanted, [self._key]) else None

    def best(self, gone: Sequence[AdmittedWorkload] = ()) -> Placement | None:
        firsts = (next(self.plain(gone), None), *self.queued(gone)[:1])
        return min(filter(None, firsts), key=lambda placement: placement.rank, default=None)

    def why_not(self, worker: str) -> Misfit | None:
        """Given that no plain worker has room."""
        screened = self._room_of(worker)
        if worker in self._screening.why_not:
            return Misfit(Distance.RULED_OUT, self._screening.why_not[worker])
        worker_snapshot, capacity = screened or self._queues[worker]
        found = misfit(capacity, self._pod_sets) if isinstance(capacity, FreeCapacity) else None
        is_only_full = found is None or found.distance is Distance.FULL
        beyond_offer = is_only_full and worker_snapshot.beyond_offer(self._wanted, [self._key])
        return Misfit(Distance.FULL, beyond_offer) if beyond_offer else found

    # What a search for victims asks.

    def eligible(self) -> Iterable[str]:
        return (*filter(self._screening.room_of, self.workers), *self._queues)

    def has_room(self, gone: Sequence[AdmittedWorkload], worker: str | None = None) -> bool:
        has_nodes = any(self.plain(gone, worker))
        return has_nodes or any(worker in (None, placement.worker) for placement in self.queued(gone))

    def nodes_for(self, gone: Sequence[AdmittedWorkload], worker: str) -> set[str]:
        screened = self._room_of(worker)
        assert screened
        room = screened[1].without(_keys_by_worker(gone).get(worker, ()))
        return {node for each in room.fit(self._pod_sets) or () for node, _ in (*each.nodes, *each.padding)}

    def shortfall(self, worker: str) -> int:
        room = self._seen_room(worker)
        return Clearance.shortfall_of(room, self._pod_sets) if room else 0

    def clearance(self, worker: str, gone: Sequence[AdmittedWorkload]) -> Clearance | None:
        room = self._seen_room(worker)
        return Clearance(room, self._pod_sets, _keys_by_worker(gone).get(worker, ())) if room else None

    def _seen_room(self, worker: str) -> FreeCapacity | None:
        screened = self._room_of(worker)
        return screened[1] if screened and screened[1].is_seen and self._wanted else None

    def _room_of(self, worker: str) -> tuple[WorkerSnapshot, FreeCapacity] | None:
        return self._screening.room_of(worker) if worker in self._listed else None

    def _in_order(self, freed: Mapping[str | None, Sequence[Key]], only: str | None) -> Iterable[tuple[Rank, str]]:
        if only is not None:
            return [(rank, only) for rank in self._ranker.plain_ranks(only)] if self._room_of(only) else []
        if self._remembered:
            return self._ranker.brought_up_to_date(*self._remembered)
        return self._ranker.afresh(self._largest_with_level, freed)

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
