"""Which workers could take a job, best first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hub.api.resources import Key
from hub.jobs.pod_sets import PodSet
from hub.lifecycle.records import Assignment, Cause
from hub.scheduling.board import Holder
from hub.scheduling.line import Lane
from hub.scheduling.policy import ClusterQueue
from hub.scheduling.room import Room, as_placed
from hub.scheduling.worker_queues import Outlook, WorkerQueues

Fleet = Callable[[str], Room | WorkerQueues | str]
"""A worker's room or queues, the same object throughout a cycle, or why the worker takes no work."""

_WORKERS_NAMED = 8


class Rank(NamedTuple):
    """Among workers that can start it, the least loaded comes first, so that jobs spread."""

    outlook: Outlook
    last_resort: bool
    load: float


@dataclass(frozen=True, slots=True)
class Placement:
    worker: str
    rank: Rank
    take: Callable[[], None]
    queued: bool = False
    may_preempt: bool = False


class Survey:
    def __init__(
        self,
        fleet: Fleet,
        queue: ClusterQueue,
        key: Key,
        lane: Lane,
        pod_sets: Sequence[PodSet],
        assignments: Sequence[Assignment],
        workers: Sequence[str],
    ) -> None:
        self._queue, self._key, self._lane = queue, key, lane
        self._pod_sets, self._assignments, self._workers = as_placed(pod_sets, assignments), assignments, workers
        self._why_not = dict(lane.shape.skipped)
        self._rooms: dict[str, Room] = {}
        self._queues: dict[str, WorkerQueues] = {}
        needs_topology = any(pod_set.needs_topology for pod_set in pod_sets)
        for worker in workers:
            match self._why_not.get(worker) or fleet(worker):
                case Room() if needs_topology:
                    self._why_not[worker] = "it has no queue of its own, which a required topology needs"
                case Room() as room:
                    self._rooms[worker] = room
                case WorkerQueues(takes_long_names=False) if lane.shape.long_name:
                    self._why_not[worker] = "its queue takes no Workload whose name is longer than 63 characters"
                case WorkerQueues() as queues if queues in self._queues.values():
                    self._why_not[worker] = "it is another name for a worker that is listed earlier"
                case WorkerQueues() as queues:
                    self._queues[worker] = queues
                case str(why):
                    self._why_not[worker] = why

    def plain(self, gone: Sequence[Holder] = ()) -> Iterator[Placement]:
        """Those with room. The pods of `gone` are left out of account."""
        resources = {resource for pod_set in self._pod_sets for resource, _ in pod_set.requests}
        ranks = {
            worker: self._rank(worker, Outlook.ADMITS if room.is_seen else Outlook.QUEUES, room.load(resources))
            for worker, room in self._rooms.items()
        }
        for worker in sorted(ranks, key=ranks.__getitem__):
            room, freed = self._rooms[worker], [holder.key for holder in gone if holder.worker == worker]
            if (plan := room.without(freed).plan(self._pod_sets)) is not None:
                yield Placement(worker, ranks[worker], partial(room.take, plan))

    def queued(self) -> list[Placement]:
        """All that take work, since a queue can make room by waiting, preempting or provisioning."""
        asked, found = (self._key, self._lane.local_queue, self._assignments), []
        for worker, queues in self._queues.items():
            outlook, load, may_preempt = queues.prospect(*asked, self._queue.flavor_names)
            rank = self._rank(worker, outlook, load)
            found.append(Placement(worker, rank, partial(queues.take, *asked), True, may_preempt))
        return sorted(found, key=lambda placement: placement.rank)

    def best(self, gone: Sequence[Holder] = ()) -> Placement | None:
        firsts = (next(self.plain(gone), None), *self.queued()[:1])
        return min(filter(None, firsts), key=lambda placement: placement.rank, default=None)

    def why_not(self) -> dict[str, str]:
        """Given that no plain worker has room."""
        never = "its nodes cannot hold these pods even when empty"
        why_not = self._why_not | {
            worker: never if room.when_empty.plan(self._pod_sets) is None else "no room at the moment"
            for worker, room in self._rooms.items()
        }
        return {worker: why_not[worker] for worker in self._workers if worker in why_not}

    def refusal(self) -> Cause:
        return Cause("NoWorker", f"No worker can take it. {by_worker(self.why_not())}")

    def _rank(self, worker: str, outlook: Outlook, load: float) -> Rank:
        return Rank(outlook, worker in self._lane.shape.last_resorts, load)


def by_worker(reasons: Mapping[str, str]) -> str:
    listed = [f"{worker}: {why}" for worker, why in reasons.items()][:_WORKERS_NAMED]
    more = len(reasons) - len(listed)
    return "; ".join([*listed, f"and {more} more"] if more else listed)
