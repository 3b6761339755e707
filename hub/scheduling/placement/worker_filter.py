"""Which workers could take a job, best first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

from hub.api.annotations import Strategy
from hub.api.resources import Key
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Cause
from hub.lifecycle.model.records import Assignment
from hub.scheduling.cache.pending_queue import Lane
from hub.scheduling.cache.scheduler_cache import Holder
from hub.scheduling.cache.worker_usage import requested
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.nodes.free_capacity import Room, as_placed
from hub.scheduling.placement.worker_queues import Outlook, WorkerQueues
from hub.scheduling.placement.worker_snapshot import CONNECTING, LOOKING, Fleet, Site

_WORKERS_NAMED = 8


class Rank(NamedTuple):
    """Lower is better, in the order of the fields."""

    outlook: Outlook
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
        assert queue.multikueue
        self._queue, self._check, self._key, self._lane = queue, queue.multikueue, key, lane
        self._pod_sets, self._assignments, self._workers = as_placed(pod_sets, assignments), assignments, workers
        self._wanted = requested(self._pod_sets)
        self._needs_topology = any(pod_set.needs_topology for pod_set in pod_sets)
        self._runtime_classes = [pod_set.runtime_class for pod_set in pod_sets if pod_set.runtime_class]
        self._why_not = dict(lane.shape.skipped)
        self._rooms: dict[str, tuple[Site, Room]] = {}
        self._queues: dict[str, tuple[Site, WorkerQueues]] = {}
        for worker in workers:
            site = self._why_not.get(worker) or fleet(worker)
            if isinstance(site, str):
                self._why_not[worker] = site
            elif objection := self._objection(worker, site):
                self._why_not[worker] = objection
            elif isinstance(site.capacity, Room):
                self._rooms[worker] = (site, site.capacity)
            else:
                self._queues[worker] = (site, site.capacity)

    def plain(self, gone: Sequence[Holder] = ()) -> Iterator[Placement]:
        """Those with room, each once. The pods of `gone` are left out of account."""
        ranked = []
        for worker, (site, room) in self._rooms.items():
            rank = self._rank(worker, site, Outlook.ADMITS if room.is_seen else Outlook.QUEUES, room.load(self._wanted))
            ranked += [(rank, worker), (rank._replace(scales_up=True), worker)] if room.spares else [(rank, worker)]
        found = set()
        for rank, worker in sorted(ranked, key=lambda entry: entry[0]):
            (site, room), freed = self._rooms[worker], _keys_on(worker, gone)
            if worker in found or site.beyond_offer(self._wanted, freed):
                continue
            if (plan := room.without(freed).plan(self._pod_sets, scaling=rank.scales_up)) is not None:
                found.add(worker)
                yield Placement(
                    worker, rank, partial(self._take, site, partial(room.take, plan)), partial(site.confirms, self._key)
                )

    def queued(self, gone: Sequence[Holder] = ()) -> list[Placement]:
        """All that its offers allow, since a queue can make room by waiting, preempting or provisioning."""
        asked, found = (self._key, self._lane.local_queue, self._assignments), []
        for worker, (site, queues) in self._queues.items():
            if not site.beyond_offer(self._wanted, [self._key, *_keys_on(worker, gone)]):
                outlook, load, may_preempt = queues.prospect(*asked, self._queue.flavor_names)
                take, confirms = (
                    partial(self._take, site, partial(queues.take, *asked)),
                    partial(site.confirms, self._key),
                )
                found.append(
                    Placement(worker, self._rank(worker, site, outlook, load), take, confirms, True, may_preempt)
                )
        return sorted(found, key=lambda placement: placement.rank)

    def is_incomplete(self) -> bool:
        """A worker that may have room is left out, because the hub is still finding out."""
        return any(why in (CONNECTING, LOOKING) for why in self._why_not.values())

    def all_are_behind(self) -> bool:
        return all(queues.is_behind for _, queues in self._queues.values())

    def may_nominate(self, worker: str) -> bool:
        return worker in self._queues and not self._queues[worker][0].beyond_offer(self._wanted, [self._key])

    def kept(self, worker: str) -> Site | None:
        """The plain worker that holds room for the job, if the job may still go there."""
        site = self._rooms[worker][0] if worker in self._rooms else None
        return site if site and not site.beyond_offer(self._wanted, [self._key]) else None

    def best(self, gone: Sequence[Holder] = ()) -> Placement | None:
        firsts = (next(self.plain(gone), None), *self.queued(gone)[:1])
        return min(filter(None, firsts), key=lambda placement: placement.rank, default=None)

    def why_not(self, worker: str) -> str | None:
        """Given that no plain worker has room."""
        if worker in self._why_not:
            return self._why_not[worker]
        site, capacity = self._rooms.get(worker) or self._queues[worker]
        if isinstance(capacity, Room) and capacity.when_empty.plan(self._pod_sets) is None:
            return "its nodes cannot hold these pods even when empty"
        beyond_offer = site.beyond_offer(self._wanted, [self._key])
        return beyond_offer or ("no room at the moment" if isinstance(capacity, Room) else None)

    def reasons(self, first: Mapping[str, str]) -> str:
        """For a few workers. Those that the job itself rules out come last."""
        named = self._lane.shape.wishes.names
        workers = sorted(self._workers, key=lambda w: (w not in first, bool(named) and w not in named))
        listed = (f"{worker}: {why}" for worker in workers if (why := first.get(worker) or self.why_not(worker)))
        reasons = list(islice(listed, _WORKERS_NAMED))
        if len(reasons) == _WORKERS_NAMED < len(workers):
            reasons.append(f"and {len(workers) - _WORKERS_NAMED} more")
        if unknown := [name for name in named if name not in self._check.workers][:_WORKERS_NAMED]:
            reasons.append(f"not among the queue's workers: {', '.join(unknown)}")
        return "; ".join(reasons)

    def refusal(self) -> Cause:
        return Cause("NoWorker", f"No worker can take it. {self.reasons({})}")

    def _objection(self, worker: str, site: Site) -> str | None:
        shape, capacity = self._lane.shape, site.capacity
        if objection := shape.wishes.objection(worker, site.terms.labels) or site.terms.closed:
            return objection
        if isinstance(capacity, Room):
            if self._needs_topology:
                return "it has no queue of its own, which a required topology needs"
            return self._lacks_runtime_class(site) if self._runtime_classes and capacity.is_seen else None
        if shape.long_name and not capacity.takes_long_names:
            return "its queue takes no Workload whose name is longer than 63 characters"
        if any(capacity is queues for _, queues in self._queues.values()):
            return "it is another name for a worker that is listed earlier"
        return None

    def _lacks_runtime_class(self, site: Site) -> str | None:
        objection = next(filter(None, [site.lacks_runtime_class(name) for name in self._runtime_classes]), None)
        if objection not in (None, LOOKING):
            site.confirms(self._key)  # So that whatever else is missing there is named with it.
        return objection

    def _rank(self, worker: str, site: Site, outlook: Outlook, load: float) -> Rank:
        shape, strategy = self._lane.shape, self._check.strategy
        cost: float = 0
        if strategy is Strategy.LIST_ORDER:
            cost = self._check.workers.index(worker)
        elif strategy is Strategy.CHEAPEST:
            cost = site.terms.price(self._wanted)
        last_resort = site.is_slow or worker in shape.last_resorts
        preference = shape.wishes.preference(worker, site.terms.labels)
        return Rank(
            outlook,
            last_resort,
            preference,
            worker != shape.ran_on,
            cost,
            False,
            -load if strategy is Strategy.PACK else load,
        )

    def _take(self, site: Site, take_capacity: Callable[[], None]) -> None:
        site.usage.update(self._wanted)
        take_capacity()


def _keys_on(worker: str, holders: Sequence[Holder]) -> list[Key]:
    return [holder.key for holder in holders if holder.worker == worker] if holders else []
