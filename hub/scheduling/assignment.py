"""The verdict on one workload: it fits, it can make others give way, or it must wait.

Quota, flavors and worker are judged together, so nothing holds quota while it waits for room on plain
workers, and nobody is preempted for a workload that would then find no worker.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER
from hub.scheduling.cache.pending_queue import Bucket, EquivalenceClass, SortKey
from hub.scheduling.cache.scheduler_cache import AdmittedWorkload
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.placement.worker_filter import Placement, WorkerFilter
from hub.scheduling.placement.worker_queues import AdmitLikelihood
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.quota import surcharges
from hub.scheduling.quota.flavors import Choice, FlavorSearch
from hub.scheduling.quota.preemption import Preemptor, Victim
from hub.scheduling.quota.snapshot import Snapshot

_MOST_CHOICES = 32


@dataclass(frozen=True, slots=True)
class Assignment:
    choice: Choice
    placement: Placement | None
    level: int
    victims: list[Victim] | None = None
    """None if it fits now. Empty if it will fit once those that are stopping have stopped."""

    @property
    def likelihood(self) -> AdmitLikelihood:
        return self.placement.rank.likelihood if self.placement else AdmitLikelihood.ADMITS


@dataclass(frozen=True, slots=True)
class NoFit:
    cause: Cause
    awaited: Choice | None = None
    """What it could be given if others finished."""
    for_room: bool = False
    """More room on a worker might change the verdict."""
    until: datetime | None = None


def assign(snapshot: Snapshot, fleet: Fleet, equivalence_class: EquivalenceClass, head: SortKey) -> Assignment | NoFit:
    """A job is larger on a worker that adds to its pods, so each size is judged for the workers that have it."""
    queue = snapshot.policy.cluster_queues[equivalence_class.cluster_queue]
    if not (queue.multikueue and queue.multikueue.workers and equivalence_class.surcharges):
        return _assign_size(snapshot, fleet, equivalence_class, head, equivalence_class.pod_sets, None)
    fits, no_fits = [], []
    for pod_sets, workers in surcharges.sizes(equivalence_class.pod_sets, equivalence_class.surcharges, queue).items():
        verdict = _assign_size(snapshot, fleet, equivalence_class, head, pod_sets, workers)
        added = {
            ours.name: surcharges.beyond(ours, there.requests)
            for ours, there in zip(equivalence_class.pod_sets, pod_sets, strict=True)
        }
        if isinstance(verdict, Assignment):
            assignments = tuple(replace(each, added=added[each.pod_set]) for each in verdict.choice.assignments)
            fits.append(replace(verdict, choice=verdict.choice._replace(assignments=assignments)))
        else:
            no_fits.append(replace(verdict, cause=surcharges.explained(verdict.cause, workers, added)))
    if fits:
        return min(fits, key=lambda fit: (fit.victims is not None, fit.placement.rank if fit.placement else ()))
    return NoFit(
        Cause(no_fits[0].cause.reason, ". ".join(no_fit.cause.message for no_fit in no_fits)),
        next((no_fit.awaited for no_fit in no_fits if no_fit.awaited), None),
        any(no_fit.for_room for no_fit in no_fits),
        min((no_fit.until for no_fit in no_fits if no_fit.until), default=None),
    )


def _assign_size(
    snapshot: Snapshot,
    fleet: Fleet,
    equivalence_class: EquivalenceClass,
    head: SortKey,
    sizes: Sequence[PodSet],
    workers: Sequence[str] | None,
) -> Assignment | NoFit:
    whole = _Trial(snapshot, fleet, equivalence_class, head, workers).run(sizes)
    flexible = next((pod_set for pod_set in sizes if pod_set.min_count), None)
    if isinstance(whole, Assignment) or flexible is None or flexible.min_count is None:
        return whole
    best: Assignment | None = None
    low, high = flexible.min_count, flexible.count - 1
    while low <= high:
        count = (low + high) // 2
        pod_sets = [replace(p, count=count) if p is flexible else p for p in sizes]
        verdict = _Trial(snapshot, fleet, equivalence_class, head, workers).run(pod_sets)
        if isinstance(verdict, Assignment):
            best, low = verdict, count + 1
        else:
            whole, high = replace(verdict, for_room=verdict.for_room or whole.for_room), count - 1
    return best or whole


class _Trial:
    def __init__(
        self,
        snapshot: Snapshot,
        fleet: Fleet,
        equivalence_class: EquivalenceClass,
        head: SortKey,
        workers: Sequence[str] | None,
    ) -> None:
        """`workers` are some of the queue's, or None for all."""
        self._snapshot = snapshot
        self._fleet = fleet
        self._equivalence_class = equivalence_class
        self._head = head
        self._queue: ClusterQueue = snapshot.policy.cluster_queues[equivalence_class.cluster_queue]
        self._workers = workers or (self._queue.multikueue.workers if self._queue.multikueue else ())
        self._preemptor = Preemptor(snapshot, self._queue, head)
        self._no_worker: Cause | None = None

    def run(self, pod_sets: Sequence[PodSet]) -> Assignment | NoFit:
        if failed_placement := dict(self._equivalence_class.skipped).get(MANAGER):
            return NoFit(Cause(Reason.NO_WORKER, failed_placement))
        search, awaited = FlavorSearch(self._snapshot, self._queue, self._preemptor), None
        doubtful: list[Assignment] = []
        crowded: list[Choice] = []
        for choice in islice(search.choices(pod_sets), _MOST_CHOICES):
            if fit := self._now(pod_sets, choice) or (None if doubtful else self._after_evictions(pod_sets, choice)):
                if fit.likelihood is AdmitLikelihood.ADMITS or fit.victims is not None:
                    return fit
                doubtful.append(fit)
            elif not choice.short:
                crowded.append(choice)
            awaited = awaited or (choice if choice.short else None)
        if doubtful:
            return min(doubtful, key=lambda fit: fit.likelihood)
        if fit := next(
            filter(None, (self._after_evictions(pod_sets, choice, for_room=True) for choice in crowded)), None
        ):
            return fit
        until = self._preemptor.protected_until
        message = search.miss or "no combination of flavors fits"
        if until:
            message += f"; what it could preempt is within its minimum run time until {until:%Y-%m-%d %H:%M:%S} UTC"
        if not self._equivalence_class.may_preempt:
            message += "; it was preempted so often that it preempts no others until a workload in its cohort ends"
        cause = Cause(Reason.NO_QUOTA, message) if search.miss or not self._no_worker else self._no_worker
        return NoFit(cause, awaited, self._no_worker is not None, until)

    def _now(self, pod_sets: Sequence[PodSet], choice: Choice) -> Assignment | None:
        if choice.short:
            return None
        placement = self._sort_key(pod_sets, choice, ())
        if self._queue.multikueue and placement is None:
            return None
        node = self._snapshot.forest.queues[self._queue.name]
        return Assignment(choice, placement, self._snapshot.cohort_usage.borrowing_level(node, choice.charges))

    def _after_evictions(
        self, pod_sets: Sequence[PodSet], choice: Choice, *, for_room: bool = False
    ) -> Assignment | None:
        """A lack of room alone starts a preemption only when no flavor has room. One that has begun goes on waiting."""
        is_due = for_room or choice.short or self._equivalence_class.preempting
        if not (is_due and self._queue.preemption.enabled and self._equivalence_class.may_preempt):
            return None

        def has_room(gone: Sequence[AdmittedWorkload], worker: str | None) -> bool:
            if worker is None:
                return self._sort_key(pod_sets, choice, gone) is not None
            return self._worker_filter(pod_sets, choice, [worker]).best(gone) is not None

        if for_room:
            if self._worker_filter(pod_sets, choice, self._workers).is_incomplete():
                return None  # As after a takeover. That worker may have room.
            plan = self._preemptor.find_room(choice.charges, has_room)
        else:
            plan = self._preemptor.find(choice.charges, has_room if self._queue.multikueue else None)
        if plan is None:
            return None
        leaving = self._snapshot.leaving[self._snapshot.forest.queues[self._queue.name].root]
        placement = self._sort_key(
            pod_sets, choice, [*leaving.values(), *(victim.admitted_workload for victim in plan.victims)]
        )
        if placement and plan.victims and not placement.confirms():
            self._no_worker = Cause(
                Reason.NO_WORKER, f"The hub is looking whether worker {placement.worker} has what it names"
            )
            return None
        return Assignment(choice, placement, plan.level, plan.victims)

    def _sort_key(
        self, pod_sets: Sequence[PodSet], choice: Choice, gone: Sequence[AdmittedWorkload]
    ) -> Placement | None:
        if self._queue.multikueue is None:
            return None
        worker_filter = self._worker_filter(pod_sets, choice, self._workers)
        if found := worker_filter.best(gone):
            return found
        self._no_worker = self._no_worker or worker_filter.refusal()
        return None

    def _worker_filter(self, pod_sets: Sequence[PodSet], choice: Choice, workers: Sequence[str]) -> WorkerFilter:
        key, listed = self._head.key, self._workers
        bucket = Bucket(self._equivalence_class, self._snapshot.scheduler_cache.spots[key][0].local_queue)
        eligible = workers if workers is listed else [worker for worker in workers if worker in listed]
        return WorkerFilter(self._fleet, self._queue, key, bucket, pod_sets, choice.assignments, eligible)
