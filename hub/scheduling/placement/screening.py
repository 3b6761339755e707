"""Which workers a job may go to at all, whatever their room. Each is looked at when it is first asked about."""

from collections.abc import Iterable, Sequence

from hub.api.resources import Key
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.cache.pending_queue import EquivalenceClass
from hub.scheduling.nodes.free_capacity import FreeCapacity, Gating
from hub.scheduling.nodes.topology.fit import request_of
from hub.scheduling.placement.worker_queues import WorkerQueues
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot


class Screening:
    def __init__(
        self,
        fleet: Fleet,
        key: Key,
        equivalence_class: EquivalenceClass,
        binding: Sequence[PodSet],
        runtime_classes: Sequence[str],
    ) -> None:
        """`binding` are the pod sets that require a topology."""
        self._fleet = fleet
        self._key = key
        self._equivalence_class = equivalence_class
        self._binding = binding
        self._runtime_classes = runtime_classes
        self.why_not = dict(equivalence_class.skipped)
        self.rooms: dict[str, tuple[WorkerSnapshot, FreeCapacity]] = {}
        self.queues: dict[str, tuple[WorkerSnapshot, WorkerQueues]] = {}
        self._queues_seen: set[WorkerQueues] = set()
        self.has_undecided = False

    def screen(self, workers: Iterable[str]) -> None:
        for worker in workers:
            if worker in self.why_not or worker in self.rooms or worker in self.queues:
                continue
            if isinstance(worker_snapshot := self._fleet(worker), Unusable):
                self._leave_out(worker, worker_snapshot)
            elif rejection := self._rejection(worker, worker_snapshot):
                self.why_not[worker] = rejection
            elif self._runtime_classes and (unusable := self._lacks_runtime_class(worker_snapshot)):
                self._leave_out(worker, unusable)
            elif isinstance(worker_snapshot.capacity, FreeCapacity):
                self.rooms[worker] = (worker_snapshot, worker_snapshot.capacity)
            else:
                self.queues[worker] = (worker_snapshot, worker_snapshot.capacity)
                self._queues_seen.add(worker_snapshot.capacity)

    def room_of(self, worker: str) -> tuple[WorkerSnapshot, FreeCapacity] | None:
        """If it is a plain worker to which the job may go."""
        self.screen([worker])
        return self.rooms.get(worker)

    def _rejection(self, worker: str, worker_snapshot: WorkerSnapshot) -> str | None:
        equivalence_class, capacity = self._equivalence_class, worker_snapshot.capacity
        limits = worker_snapshot.limits
        if rejection := equivalence_class.affinity.rejection(worker, limits.labels) or limits.closed:
            return rejection
        if isinstance(capacity, FreeCapacity):
            return self._cannot_give_topology(capacity) if self._binding else None
        if equivalence_class.long_name and not capacity.takes_long_names:
            return "its queue takes no Workload whose name is longer than 63 characters"
        if capacity in self._queues_seen:
            return "it is another name for a worker that is listed earlier"
        return None

    def _cannot_give_topology(self, room: FreeCapacity) -> str | None:
        if not all(request_of(pod_set).topology_levels for pod_set in self._binding):
            return "a required topology needs a flavor with a topologyName, or a queue on the worker"
        if room.gating is Gating.NEVER:
            return "a required topology needs the rights to watch nodes and pods there, and to patch pods"
        return None

    def _leave_out(self, worker: str, unusable: Unusable) -> None:
        self.why_not[worker] = unusable.why
        self.has_undecided |= unusable.is_undecided

    def _lacks_runtime_class(self, worker: WorkerSnapshot) -> Unusable | None:
        if not (isinstance(worker.capacity, FreeCapacity) and worker.capacity.is_seen):
            return None
        unusable = next(filter(None, [worker.lacks_runtime_class(name) for name in self._runtime_classes]), None)
        if unusable and not unusable.is_undecided:
            worker.confirms(self._key)  # So that whatever else is missing there is named with it.
        return unusable
