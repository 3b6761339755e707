"""The verdict on one workload: it fits, it can make others give way, or it must wait.

Quota, flavors and worker are judged together, so nothing holds quota while it waits for room on plain
workers, and nobody is preempted for a workload that would then find no worker.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from hub.api.extensions.annotations import Strategy
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.pending_queue import Bucket, EquivalenceClass, SortKey
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.placement import refusals
from hub.scheduling.placement.ranking import Rank
from hub.scheduling.placement.worker_filter import ON_MANAGER, Placement, WorkerFilter
from hub.scheduling.placement.worker_queues import AdmitLikelihood
from hub.scheduling.placement.worker_snapshot import Fleet
from hub.scheduling.quota import surcharges
from hub.scheduling.quota.flavors import Choice, FlavorSearch
from hub.scheduling.quota.preemption.preemptor import Preemptor
from hub.scheduling.quota.preemption.victims import Victim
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
    unless_ends_by: datetime | None = None
    """A workload of the same equivalence class may fit if it ends by then."""

    def holds_for(self, other: SortKey, now: datetime) -> bool:
        """For another workload of the same equivalence class."""
        return self.unless_ends_by is None or other.time_limit > (self.unless_ends_by - now).total_seconds()


def assign(snapshot: Snapshot, fleet: Fleet, equivalence_class: EquivalenceClass, head: SortKey) -> Assignment | NoFit:
    """A job is larger on a worker that adds to its pods, so each size is judged for the workers that have it."""
    queue = snapshot.policy.cluster_queues[equivalence_class.cluster_queue]
    if pin := equivalence_class.pin:
        if pin.worker not in (queue.multikueue or ON_MANAGER).workers:
            return NoFit(Cause(Reason.NO_WORKER, f"ClusterQueue {queue.name} no longer runs jobs where this one runs"))
        return _assign_size(snapshot, fleet, equivalence_class, head, equivalence_class.pod_sets, [pin.worker])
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
        self._check = self._queue.multikueue or ON_MANAGER
        self._workers = workers or self._check.workers
        self._preemptor = Preemptor(snapshot, self._queue, head)
        self._full: list[WorkerFilter] = []
        """One for each choice of flavors for which no worker has room."""
        self._awaits_lookup: Cause | None = None

    def run(self, pod_sets: Sequence[PodSet]) -> Assignment | NoFit:
        if failed_placement := dict(self._equivalence_class.skipped).get(MANAGER):
            return NoFit(Cause(Reason.NO_WORKER, failed_placement))
        search, awaited = FlavorSearch(self._snapshot, self._queue, self._preemptor, self._equivalence_class.pin), None
        choices = islice(search.choices(pod_sets), _MOST_CHOICES)
        doubtful: list[Assignment] = []
        crowded: list[tuple[Choice, WorkerFilter]] = []
        for choice in choices:
            is_out = choice.short and not self._equivalence_class.may_preempt
            workers = None if is_out else self._worker_filter(pod_sets, choice)
            if fit := self._now(choice, workers) or (None if doubtful else self._after_evictions(choice, workers)):
                if fit.victims is not None:
                    return fit
                if fit.likelihood is AdmitLikelihood.ADMITS:
                    return self._best_of_equals(fit, pod_sets, choices)
                doubtful.append(fit)
            elif workers and not choice.short:
                crowded.append((choice, workers))
            awaited = awaited or (choice if choice.short else None)
        if doubtful:
            return min(doubtful, key=lambda fit: fit.likelihood)
        if fit := next(filter(None, (self._after_evictions(*each, for_room=True) for each in crowded)), None):
            return fit
        return self._no_fit(search, awaited)

    def _no_fit(self, search: FlavorSearch, awaited: Choice | None) -> NoFit:
        until = self._preemptor.protected_until
        message = search.miss or "no combination of flavors fits"
        if until:
            message += f"; what it could preempt is within its minimum run time until {until:%Y-%m-%d %H:%M:%S} UTC"
        if not self._equivalence_class.may_preempt:
            message += "; it was preempted so often that it preempts no others until a workload in its cohort ends"
        for_room = bool(self._full or self._awaits_lookup)
        if search.miss or not for_room:
            return NoFit(Cause(Reason.NO_QUOTA, message), awaited, for_room, until)
        return NoFit(self._awaits_lookup or refusals.refusal(self._full), awaited, for_room, until)

    def _best_of_equals(self, first: Assignment, pod_sets: Sequence[PodSet], others: Iterable[Choice]) -> Assignment:
        """Among the flavors that borrow no more than the first with room, the job's wishes and the strategy decide."""
        if first.placement is None or (self._check.strategy is None and not any(self._merit(first.placement.rank))):
            return first
        fits = (self._now(choice, self._worker_filter(pod_sets, choice)) for choice in others if not choice.short)
        equals = [first, *(fit for fit in fits if fit and fit.placement and fit.level <= first.level)]
        return min(equals, key=lambda fit: self._merit(fit.placement.rank) if fit.placement else ())

    def _merit(self, rank: Rank) -> tuple[float, ...]:
        """The part of a worker's rank that goes before the order of flavors."""
        load = rank.load if self._check.strategy in (Strategy.SPREAD, Strategy.PACK) else 0
        return rank.likelihood, rank.last_resort, rank.preference, rank.widening, rank.cost, load

    def _now(self, choice: Choice, workers: WorkerFilter | None) -> Assignment | None:
        if choice.short:
            return None
        placement = workers.best() if workers else None
        if workers and placement is None:
            self._full.append(workers)
            return None
        node = self._snapshot.forest.queues[self._queue.name]
        return Assignment(choice, placement, self._snapshot.cohort_usage.borrowing_level(node, choice.charges))

    def _after_evictions(
        self, choice: Choice, workers: WorkerFilter | None, *, for_room: bool = False
    ) -> Assignment | None:
        """A lack of room alone starts a preemption only when no flavor has room. One that has begun goes on waiting."""
        is_due = for_room or choice.short or self._equivalence_class.preempting
        if not (is_due and self._queue.preemption.enabled and self._equivalence_class.may_preempt):
            return None
        if for_room and workers and workers.is_incomplete():
            return None  # As after a takeover. That worker may have room.
        plan = self._preemptor.find(choice.charges, workers)
        if plan is None and workers and choice.short and self._preemptor.find(choice.charges):
            self._full.append(workers)
        if plan is None or (for_room and not plan.victims):
            return None
        leaving = self._snapshot.leaving[self._snapshot.forest.queues[self._queue.name].root]
        gone: list[AdmittedWorkload] = [*leaving.values(), *(victim.admitted_workload for victim in plan.victims)]
        placement = workers.best(gone) if workers else None
        if placement and plan.victims and not placement.confirms():
            message = f"The hub is looking whether worker {placement.worker} has what it names"
            self._awaits_lookup = Cause(Reason.NO_WORKER, message)
            return None
        return Assignment(choice, placement, plan.level, plan.victims)

    def _worker_filter(self, pod_sets: Sequence[PodSet], choice: Choice) -> WorkerFilter | None:
        """None if the pods run on the manager, wherever its scheduler or an autoscaler finds room."""
        if not (self._queue.multikueue or (choice.is_in_topology and not self._queue.provisions(choice.assignments))):
            return None
        key = self._head.key
        bucket = Bucket(self._equivalence_class, self._snapshot.scheduler_cache.spots[key][0].local_queue)
        return WorkerFilter(self._fleet, self._queue, key, bucket, pod_sets, choice.assignments, self._workers)
