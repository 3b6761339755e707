"""What the scheduler decides, and the workloads' records that follow from it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER, AssignedPodSet, Eviction, Outcome, Reservation, ReservedStart
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.pending_queue import EquivalenceClass
from hub.scheduling.config.policy import ClusterQueue
from hub.scheduling.config.time_limits import held_to
from hub.scheduling.quota.preemption.victims import Victim

_WHY = {
    Reason.IN_CLUSTER_QUEUE: "prioritization in the ClusterQueue",
    Reason.IN_COHORT_RECLAMATION: "reclamation within the cohort",
    Reason.IN_COHORT_RECLAIM_WHILE_BORROWING: "reclamation within the cohort while borrowing",
    Reason.IN_COHORT_FAIR_SHARING: "fair sharing within the cohort",
}


@dataclass(frozen=True, slots=True)
class Admission:
    key: Key
    queue: ClusterQueue
    assignments: tuple[AssignedPodSet, ...]
    worker: str | None
    """None also if the worker is left to `dispatchers`."""
    tentative_worker: str | None = None
    must_end_by: datetime | None = None
    """When something is booked that it has not had to leave room for, on account of its time limit."""


@dataclass(frozen=True, slots=True)
class Preemption:
    """The start of a preemption. Without victims, the wait for earlier ones or its end, as the cause says."""

    key: Key
    queue: ClusterQueue
    victims: list[Victim]
    cause: Cause


@dataclass(frozen=True, slots=True)
class Refusal:
    equivalence_class: EquivalenceClass
    cause: Cause


@dataclass(frozen=True, slots=True)
class Withdrawal:
    """Takes back an admission of this same cycle, so that nothing which runs is preempted in its place."""

    key: Key


@dataclass(frozen=True, slots=True)
class StartReservation:
    """Gives a pending workload a reserved start, moves it, or takes it away."""

    key: Key
    start: ReservedStart | None


Change = Admission | Preemption | StartReservation
"""The decisions from which records follow."""
Decision = Change | Refusal | Withdrawal


def to_apply(decisions: Iterable[Decision]) -> list[Change]:
    taken = list(decisions)
    withdrawn = {decision.key for decision in taken if isinstance(decision, Withdrawal)}
    return [each for each in taken if isinstance(each, Change) and each.key not in withdrawn]


def records_after(
    decision: Change, latest: Callable[[Key], Workload], new_id: Callable[[], str], now: datetime
) -> Iterator[Workload]:
    workload = latest(decision.key)
    if isinstance(decision, StartReservation):
        yield moves.reserve_start(workload, decision.start)
        return
    queue = decision.queue
    if isinstance(decision, Admission):
        if decision.must_end_by:
            workload = replace(workload, demand=held_to(workload.demand, decision.must_end_by - now))
        check = queue.multikueue.name if queue.multikueue else None
        reservation = Reservation(new_id(), queue.name, _at_full_size(workload, decision.assignments), now, check)
        ahead = queue.other_checks(decision.assignments)
        if ahead or (check and decision.worker is None):
            yield moves.reserve(workload, reservation, ahead, decision.tentative_worker)
        else:
            worker = decision.worker or (MANAGER if workload.job_kind else None)
            yield moves.admit(workload, reservation, worker, new_id())
        return
    for admitted_workload, reason in decision.victims:
        message = f"Preempted for a workload of priority {workload.demand.priority} in ClusterQueue {queue.name}"
        uid = f"{'JobUID' if workload.job_kind else 'UID'}: {workload.source_uid}"
        cause = Cause(reason, f"{message} ({uid}), due to {_WHY[reason]}")
        preemptor = workload.key if workload.job_kind else None
        eviction = Eviction(Outcome.PREEMPTED, cause, by=queue.name, preemptor=preemptor)
        yield moves.evict(latest(admitted_workload.key), eviction, now)
    if workload.cause != decision.cause:
        yield replace(workload, cause=decision.cause)


def _at_full_size(workload: Workload, assignments: tuple[AssignedPodSet, ...]) -> tuple[AssignedPodSet, ...]:
    if not workload.finished_pods:
        return assignments
    finished, sizes = dict(workload.finished_pods), {each.name: each.count for each in workload.demand.pod_sets}
    return tuple(each.at_full_size(sizes[each.pod_set], finished.get(each.pod_set, 0)) for each in assignments)
