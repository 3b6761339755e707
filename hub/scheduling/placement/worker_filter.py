"""Which workers could take a job, best first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from hub.api.annotations import Strategy
from hub.api.resources import Key
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import AssignedPodSet
from hub.scheduling.cache.pending_queue import Bucket
from hub.scheduling.cache.scheduler_cache import AdmittedWorkload
from hub.scheduling.cache.worker_usage import requested
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.nodes.free_capacity import FreeCapacity, as_placed
from hub.scheduling.placement.worker_queues import AdmitLikelihood, WorkerQueues
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot

_WORKERS_NAMED = 8


class Rank(NamedTuple):
    """Lower is better, in the order of the fields."""

    likelihood: AdmitLikelihood
    last_resort: bool
    preference: int
    is_new_to_it: bool
    """A job that runs again may find its images and its checkpoints where it ran before."""
    cost: float
    """The place in the list, or the price, if the strategy goes by one of them."""
    scales_up: bool
    load: float


@dataclass(frozen=True, slots=True)
class Placement:
    worker: str
    rank: Rank
    take: Callable[[], None]
    confirms: Callable[[], bool]
    queued: bool = False
    may_preempt: bool = False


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
        assert queue.multikueue
        self._queue, self._check, self._key, self._bucket = queue, queue.multikueue, key, bucket
        self._pod_sets, self._assignments, self._workers = as_placed(pod_sets, assignments), assignments, workers
        self._wanted = requested(self._pod_sets)
        self._needs_topology = any(pod_set.topology and pod_set.topology.is_binding for pod_set in pod_sets)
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

    def plain(self, gone: Sequence[AdmittedWorkload] = ()) -> Iterator[Placement]:
        """Those with room, each once. The pods of `gone` are left out of account."""
        ranked = []
        for worker, (worker_snapshot, room) in self._rooms.items():
            rank = self._rank(
                worker,
                worker_snapshot,
                AdmitLikelihood.ADMITS if room.is_seen else AdmitLikelihood.QUEUES,
                room.load(self._wanted),
            )
            ranked += (
                [(rank, worker), (rank._replace(scales_up=True), worker)] if room.scalable_nodes else [(rank, worker)]
            )
        found = set()
        for rank, worker in sorted(ranked, key=lambda entry: entry[0]):
            (worker_snapshot, room), freed = self._rooms[worker], _keys_on(worker, gone)
            if worker in found or worker_snapshot.beyond_offer(self._wanted, freed):
                continue
            if (plan := room.without(freed).plan(self._pod_sets, scaling=rank.scales_up)) is not None:
                found.add(worker)
                yield Placement(
                    worker,
                    rank,
                    partial(self._take, worker_snapshot, partial(room.take, plan)),
                    partial(worker_snapshot.confirms, self._key),
                )

    def queued(self, gone: Sequence[AdmittedWorkload] = ()) -> list[Placement]:
        """All that its offers allow, since a queue can make room by waiting, preempting or provisioning."""
        asked, found = (self._key, self._bucket.local_queue, self._assignments), []
        for worker, (worker_snapshot, queues) in self._queues.items():
            if not worker_snapshot.beyond_offer(self._wanted, [self._key, *_keys_on(worker, gone)]):
                likelihood, load, may_preempt = queues.prospect(*asked, self._queue.flavor_names)
                take, confirms = (
                    partial(self._take, worker_snapshot, partial(queues.take, *asked)),
                    partial(worker_snapshot.confirms, self._key),
                )
                found.append(
                    Placement(
                        worker, self._rank(worker, worker_snapshot, likelihood, load), take, confirms, True, may_preempt
                    )
                )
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

    def why_not(self, worker: str) -> str | None:
        """Given that no plain worker has room."""
        if worker in self._why_not:
            return self._why_not[worker]
        worker_snapshot, capacity = self._rooms.get(worker) or self._queues[worker]
        if isinstance(capacity, FreeCapacity) and capacity.when_empty.plan(self._pod_sets) is None:
            return "its nodes cannot hold these pods even when empty"
        beyond_offer = worker_snapshot.beyond_offer(self._wanted, [self._key])
        return beyond_offer or ("no room at the moment" if isinstance(capacity, FreeCapacity) else None)

    def reasons(self, first: Mapping[str, str]) -> str:
        """For a few workers. Those that the job itself rules out come last."""
        named = self._bucket.equivalence_class.affinity.names
        workers = sorted(self._workers, key=lambda w: (w not in first, bool(named) and w not in named))
        listed = (f"{worker}: {why}" for worker in workers if (why := first.get(worker) or self.why_not(worker)))
        reasons = list(islice(listed, _WORKERS_NAMED))
        if len(reasons) == _WORKERS_NAMED < len(workers):
            reasons.append(f"and {len(workers) - _WORKERS_NAMED} more")
        if unknown := [name for name in named if name not in self._check.workers][:_WORKERS_NAMED]:
            reasons.append(f"not among the queue's workers: {', '.join(unknown)}")
        return "; ".join(reasons)

    def refusal(self) -> Cause:
        return Cause(Reason.NO_WORKER, f"No worker can take it. {self.reasons({})}")

    def _rejection(self, worker: str, worker_snapshot: WorkerSnapshot) -> str | None:
        equivalence_class, capacity = self._bucket.equivalence_class, worker_snapshot.capacity
        if (
            rejection := equivalence_class.affinity.rejection(worker, worker_snapshot.limits.labels)
            or worker_snapshot.limits.closed
        ):
            return rejection
        if isinstance(capacity, FreeCapacity):
            return "it has no queue of its own, which a required topology needs" if self._needs_topology else None
        if equivalence_class.long_name and not capacity.takes_long_names:
            return "its queue takes no Workload whose name is longer than 63 characters"
        if any(capacity is queues for _, queues in self._queues.values()):
            return "it is another name for a worker that is listed earlier"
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

    def _rank(self, worker: str, worker_snapshot: WorkerSnapshot, likelihood: AdmitLikelihood, load: float) -> Rank:
        equivalence_class, strategy = self._bucket.equivalence_class, self._check.strategy
        cost: float = 0
        if strategy is Strategy.LIST_ORDER:
            cost = self._check.workers.index(worker)
        elif strategy is Strategy.CHEAPEST:
            cost = worker_snapshot.limits.price(self._wanted)
        last_resort = worker_snapshot.is_slow or worker in equivalence_class.last_resorts
        preference = equivalence_class.affinity.preference(worker, worker_snapshot.limits.labels)
        return Rank(
            likelihood,
            last_resort,
            preference,
            worker != equivalence_class.ran_on,
            cost,
            False,
            -load if strategy is Strategy.PACK else load,
        )

    def _take(self, worker_snapshot: WorkerSnapshot, take_capacity: Callable[[], None]) -> None:
        worker_snapshot.usage.update(self._wanted)
        take_capacity()


def _keys_on(worker: str, admitted: Sequence[AdmittedWorkload]) -> list[Key]:
    return (
        [admitted_workload.key for admitted_workload in admitted if admitted_workload.worker == worker]
        if admitted
        else []
    )
