"""The verdict on one workload: it fits, it can make others give way, or it must wait.

Quota, flavors and worker are judged together, so nothing holds quota while it waits for room on plain
workers, and nobody is preempted for a workload that would then find no worker.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Cause
from hub.lifecycle.model.records import MANAGER
from hub.scheduling.cache.pending_queue import Lane, Place, Shape
from hub.scheduling.cache.scheduler_cache import Holder
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.placement.worker_filter import Placement, Survey
from hub.scheduling.placement.worker_queues import Outlook
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.quota import surcharges
from hub.scheduling.quota.flavors import Choice, FlavorSearch
from hub.scheduling.quota.preemption import Preemptor, Victim
from hub.scheduling.quota.snapshot import Scene

_MOST_CHOICES = 32


@dataclass(frozen=True, slots=True)
class Fit:
    choice: Choice
    placement: Placement | None
    level: int
    victims: list[Victim] | None = None
    """None if it fits now. Empty if it will fit once those that are stopping have stopped."""

    @property
    def outlook(self) -> Outlook:
        return self.placement.rank.outlook if self.placement else Outlook.ADMITS


@dataclass(frozen=True, slots=True)
class Miss:
    cause: Cause
    awaited: Choice | None = None
    """What it could be given if others finished."""
    for_room: bool = False
    """More room on a worker might change the verdict."""
    until: datetime | None = None


def judge(scene: Scene, fleet: Fleet, shape: Shape, head: Place) -> Fit | Miss:
    """A job is larger on a worker that adds to its pods, so each size is judged for the workers that have it."""
    queue = scene.policy.cluster_queues[shape.cluster_queue]
    if not (queue.multikueue and queue.multikueue.workers and shape.surcharges):
        return _judge_size(scene, fleet, shape, head, shape.pod_sets, None)
    fits, misses = [], []
    for pod_sets, workers in surcharges.sizes(shape.pod_sets, shape.surcharges, queue).items():
        verdict = _judge_size(scene, fleet, shape, head, pod_sets, workers)
        added = {
            ours.name: surcharges.beyond(ours, there.requests)
            for ours, there in zip(shape.pod_sets, pod_sets, strict=True)
        }
        if isinstance(verdict, Fit):
            assignments = tuple(replace(each, added=added[each.pod_set]) for each in verdict.choice.assignments)
            fits.append(replace(verdict, choice=verdict.choice._replace(assignments=assignments)))
        else:
            misses.append(replace(verdict, cause=surcharges.explained(verdict.cause, workers, added)))
    if fits:
        return min(fits, key=lambda fit: (fit.victims is not None, fit.placement.rank if fit.placement else ()))
    return Miss(
        Cause(misses[0].cause.reason, ". ".join(miss.cause.message for miss in misses)),
        next((miss.awaited for miss in misses if miss.awaited), None),
        any(miss.for_room for miss in misses),
        min((miss.until for miss in misses if miss.until), default=None),
    )


def _judge_size(
    scene: Scene, fleet: Fleet, shape: Shape, head: Place, sizes: Sequence[PodSet], workers: Sequence[str] | None
) -> Fit | Miss:
    whole = _Trial(scene, fleet, shape, head, workers).run(sizes)
    flexible = next((pod_set for pod_set in sizes if pod_set.min_count), None)
    if isinstance(whole, Fit) or flexible is None or flexible.min_count is None:
        return whole
    best: Fit | None = None
    low, high = flexible.min_count, flexible.count - 1
    while low <= high:
        count = (low + high) // 2
        pod_sets = [replace(p, count=count) if p is flexible else p for p in sizes]
        verdict = _Trial(scene, fleet, shape, head, workers).run(pod_sets)
        if isinstance(verdict, Fit):
            best, low = verdict, count + 1
        else:
            whole, high = replace(verdict, for_room=verdict.for_room or whole.for_room), count - 1
    return best or whole


class _Trial:
    def __init__(self, scene: Scene, fleet: Fleet, shape: Shape, head: Place, workers: Sequence[str] | None) -> None:
        """`workers` are some of the queue's, or None for all."""
        self._scene = scene
        self._fleet = fleet
        self._shape = shape
        self._head = head
        self._queue: ClusterQueue = scene.policy.cluster_queues[shape.cluster_queue]
        self._workers = workers or (self._queue.multikueue.workers if self._queue.multikueue else ())
        self._preemptor = Preemptor(scene, self._queue, head)
        self._no_worker: Cause | None = None

    def run(self, pod_sets: Sequence[PodSet]) -> Fit | Miss:
        if setback := dict(self._shape.skipped).get(MANAGER):
            return Miss(Cause("NoWorker", setback))
        search, awaited = FlavorSearch(self._scene, self._queue, self._preemptor), None
        doubtful: list[Fit] = []
        crowded: list[Choice] = []
        for choice in islice(search.choices(pod_sets), _MOST_CHOICES):
            if fit := self._now(pod_sets, choice) or (None if doubtful else self._after_evictions(pod_sets, choice)):
                if fit.outlook is Outlook.ADMITS or fit.victims is not None:
                    return fit
                doubtful.append(fit)
            elif not choice.short:
                crowded.append(choice)
            awaited = awaited or (choice if choice.short else None)
        if doubtful:
            return min(doubtful, key=lambda fit: fit.outlook)
        if fit := next(
            filter(None, (self._after_evictions(pod_sets, choice, for_room=True) for choice in crowded)), None
        ):
            return fit
        until = self._preemptor.protected_until
        message = search.miss or "no combination of flavors fits"
        if until:
            message += f"; what it could preempt is within its minimum run time until {until:%Y-%m-%d %H:%M:%S} UTC"
        if not self._shape.may_preempt:
            message += "; it was preempted so often that it preempts no others until a workload in its cohort ends"
        cause = Cause("NoQuota", message) if search.miss or not self._no_worker else self._no_worker
        return Miss(cause, awaited, self._no_worker is not None, until)

    def _now(self, pod_sets: Sequence[PodSet], choice: Choice) -> Fit | None:
        if choice.short:
            return None
        placement = self._place(pod_sets, choice, ())
        if self._queue.multikueue and placement is None:
            return None
        node = self._scene.forest.queues[self._queue.name]
        return Fit(choice, placement, self._scene.books.borrowing_level(node, choice.charges))

    def _after_evictions(self, pod_sets: Sequence[PodSet], choice: Choice, *, for_room: bool = False) -> Fit | None:
        """A lack of room alone starts a preemption only when no flavor has room. One that has begun goes on waiting."""
        is_due = for_room or choice.short or self._shape.preempting
        if not (is_due and self._queue.preemption.enabled and self._shape.may_preempt):
            return None

        def has_room(gone: Sequence[Holder], worker: str | None) -> bool:
            if worker is None:
                return self._place(pod_sets, choice, gone) is not None
            return self._survey(pod_sets, choice, [worker]).best(gone) is not None

        if for_room:
            if self._survey(pod_sets, choice, self._workers).is_incomplete():
                return None  # As after a takeover. That worker may have room.
            way = self._preemptor.find_room(choice.charges, has_room)
        else:
            way = self._preemptor.find(choice.charges, has_room if self._queue.multikueue else None)
        if way is None:
            return None
        leaving = self._scene.leaving[self._scene.forest.queues[self._queue.name].root]
        placement = self._place(pod_sets, choice, [*leaving.values(), *(victim.holder for victim in way.victims)])
        if placement and way.victims and not placement.confirms():
            self._no_worker = Cause(
                "NoWorker", f"The hub is looking whether worker {placement.worker} has what it names"
            )
            return None
        return Fit(choice, placement, way.level, way.victims)

    def _place(self, pod_sets: Sequence[PodSet], choice: Choice, gone: Sequence[Holder]) -> Placement | None:
        if self._queue.multikueue is None:
            return None
        survey = self._survey(pod_sets, choice, self._workers)
        if found := survey.best(gone):
            return found
        self._no_worker = self._no_worker or survey.refusal()
        return None

    def _survey(self, pod_sets: Sequence[PodSet], choice: Choice, workers: Sequence[str]) -> Survey:
        key, listed = self._head.key, self._workers
        lane = Lane(self._shape, self._scene.board.spots[key][0].local_queue)
        eligible = workers if workers is listed else [worker for worker in workers if worker in listed]
        return Survey(self._fleet, self._queue, key, lane, pod_sets, choice.assignments, eligible)
