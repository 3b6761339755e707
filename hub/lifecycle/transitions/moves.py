"""The moves from one phase to the next. Each gives the workload's next record, and decides nothing by itself."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, assert_never

from hub.api.model import Json
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.lifecycle.model.causes import SEARCHING, Cause, Reason
from hub.lifecycle.model.phases import (
    SUCCESSORS,
    Admitted,
    AdmittedWithoutJob,
    Ended,
    HoldsQuota,
    Phase,
    Requeuing,
    Reserved,
    Running,
    Searching,
    Stopping,
    Waiting,
)
from hub.lifecycle.model.records import (
    Attempt,
    Eviction,
    Growth,
    Outcome,
    Pin,
    Reservation,
    ReservedStart,
    Search,
    State,
)
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import admission_checks, deadlines
from hub.lifecycle.transitions.pods import starting_pods


def _move(workload: Workload, phase: Phase, cause: Cause, **changes: Any) -> Workload:
    old, new = type(workload.phase), type(phase)
    assert new is old or new in SUCCESSORS[old], f"{old.__name__} cannot become {new.__name__}"
    return replace(workload, phase=phase, cause=cause, **changes)


def wait(workload: Workload, state: State, cause: Cause, **changes: Any) -> Workload:
    """From Requeuing, or from one way of waiting to another. A reserved start holds only for what was asked."""
    moved = _move(workload, Waiting(state, workload.eviction), cause, **changes)
    if workload.reserved_start is None or state is not State.PENDING:
        return moved
    old, new = ((w.cluster_queue, w.pod_sets_to_run, w.time_limit, w.demand.priority) for w in (workload, moved))
    return reserve_start(moved, workload.reserved_start) if old == new else moved


def reserve_start(workload: Workload, start: ReservedStart | None) -> Workload:
    assert isinstance(workload.phase, Waiting)
    return replace(workload, phase=replace(workload.phase, reserved_start=start))


def reactivate(workload: Workload, eviction: Eviction) -> Workload:
    return replace(workload, phase=Waiting(workload.state, replace(eviction, reactivated=True)))


def reserve(
    workload: Workload, reservation: Reservation, checks_ahead: Sequence[str], tentative_worker: str | None = None
) -> Workload:
    """For a workload that cannot be admitted as it gets its quota."""
    cause = admission_checks.waiting_for([{"name": name} for name in checks_ahead])
    search = Search(reservation.reserved_at, tentative_worker=tentative_worker)
    phase = Reserved(reservation) if cause else Searching(reservation, search)
    return _move(workload, phase, cause or SEARCHING, cluster_queue=reservation.cluster_queue)


def await_checks(workload: Workload, reservation: Reservation, cause: Cause) -> Workload:
    return _move(workload, Reserved(reservation), cause)


def begin_search(workload: Workload, reservation: Reservation, now: datetime) -> Workload:
    return _move(workload, Searching(reservation, Search(now)), SEARCHING)


def unreserve(workload: Workload, cause: Cause) -> Workload:
    """It was never admitted and has nothing to lose, so this is no eviction."""
    return _move(workload, Waiting(), cause)


def withdraw(workload: Workload, cause: Cause, now: datetime) -> Workload:
    """Like `unreserve`, for one whose checks may have answered. They are reset before it queues again."""
    return _move(workload, Requeuing(Eviction(Outcome.EVICTED, cause, now, withdrawn=True)), cause)


def admit(workload: Workload, reservation: Reservation, worker: str | None, attempt_id: str) -> Workload:
    """Without a worker for a Workload that has no job."""
    message = f"Quota reserved in ClusterQueue {reservation.cluster_queue}"
    last, now = workload.attempt, reservation.admitted_at or reservation.reserved_at
    reservation = replace(reservation, admitted_at=now)
    phase: Phase = AdmittedWithoutJob(reservation)
    if worker:
        queued = any(nomination.id == attempt_id for nomination in workload.nominations)
        attempt = Attempt(attempt_id, last.number + 1 if last else 1, worker, reservation.id, now, queued=queued)
        phase, last = Admitted(reservation, attempt), None
        message += "" if attempt.is_local else f"; sending it to worker {worker}"
    return _move(
        workload,
        phase,
        Cause(Reason.ADMITTED, message),
        cluster_queue=reservation.cluster_queue,
        obstacles=(),
        surcharges=(),
        finished_pods=(),
        ended_attempt=last,
    )


def release(workload: Workload, attempt: Attempt, now: datetime) -> Workload:
    """Once this is committed, and not before, the remote job may be let start."""
    assert workload.reservation
    cause = starting_pods.how_it_runs(workload, attempt, None, now)
    return _move(workload, Running(workload.reservation, replace(attempt, started_at=now)), cause)


def evict(workload: Workload, eviction: Eviction, now: datetime) -> Workload:
    """It keeps its quota until it is seen to have stopped."""
    assert workload.reservation
    reason, timing = eviction.counted_as, workload.timing
    if reason.is_automatic_deactivation:
        timing = replace(timing, deactivation=eviction.cause)
    return _move(
        workload,
        Stopping(workload.reservation, workload.live_attempt, replace(eviction, at=now)),
        eviction.cause,
        timing=replace(timing, requeue_at=eviction.requeue_at or timing.requeue_at),
        evictions={**workload.evictions, reason: workload.evictions.get(reason, 0) + 1},
        queued_at=now if eviction.outcome is Outcome.LOST else workload.queued_at,
    )


def free_quota(workload: Workload, eviction: Eviction, now: datetime, remark: str = "") -> Workload:
    """Its attempt has stopped. `remark` is for the attempt's history."""
    return _move(workload, Requeuing(eviction), workload.cause, **_vacated(workload, eviction, now, remark))


def end(
    workload: Workload, state: State, cause: Cause, now: datetime, remark: str = "", final_status: Json | None = None
) -> Workload:
    phase = Ended(state, now, workload.eviction, final_status)
    return _move(workload, phase, cause, **_vacated(workload, Eviction(Outcome(state), cause), now, remark))


def close(workload: Workload, phase: Ended) -> Workload:
    return replace(workload, phase=replace(phase, closed=True))


def supersede(workload: Workload, last_seen_at: datetime | None, now: datetime) -> Workload:
    """Back in its queue from any phase, so that a later attempt can be adopted. What it holds ended long ago."""
    cause = Cause(Reason.SUPERSEDED, "The manager shows a later attempt than the database, which has lost commits")
    if attempt := workload.live_attempt:
        workload = with_attempt(workload, replace(attempt, unseen_since=attempt.unseen_since or last_seen_at))
    return replace(workload, phase=Waiting(), cause=cause, **_vacated(workload, Eviction(Outcome.LOST, cause), now))


def freeze(workload: Workload, cause: Cause) -> Workload:
    """Nothing may be started or stopped for it, and nothing that may be running is given up."""
    match workload.phase:
        case Waiting():
            return wait(workload, State.INADMISSIBLE, cause)
        case Reserved() | Searching():
            return unreserve(workload, cause)
        case AdmittedWithoutJob() | Admitted() | Running() | Stopping() | Requeuing():
            return replace(with_growth(workload, None) if workload.growth else workload, cause=cause)
        case Ended():
            return workload
        case unknown:
            assert_never(unknown)


def with_reservation(workload: Workload, reservation: Reservation) -> Workload:
    assert isinstance(workload.phase, HoldsQuota)
    return replace(workload, phase=replace(workload.phase, reservation=reservation))


def with_search(workload: Workload, search: Search) -> Workload:
    assert isinstance(workload.phase, Searching)
    return replace(workload, phase=replace(workload.phase, search=search))


def with_attempt(workload: Workload, attempt: Attempt) -> Workload:
    assert isinstance(workload.phase, Admitted | Running | Stopping)
    return replace(workload, phase=replace(workload.phase, attempt=attempt))


def with_growth(workload: Workload, growth: Growth | None) -> Workload:
    assert isinstance(workload.phase, Running)
    return workload if growth == workload.growth else replace(workload, phase=replace(workload.phase, growth=growth))


def pending_growth(workload: Workload) -> Workload | None:
    """Its growth as a workload that waits, which is how the scheduler sees it. That record is never stored."""
    if not (isinstance(phase := workload.phase, Running) and (growth := phase.growth)):
        return None
    flavors = frozenset((a.pod_set, charge.flavor) for a in phase.reservation.assignments for charge in a.charges)
    pin = Pin(phase.attempt.worker, flavors)
    return replace(
        workload,
        key=Growth.key_of(workload.key),
        queued_at=growth.since,
        demand=replace(workload.demand, pod_sets=growth.pod_sets, affinity=ClusterAffinity(), references=(), pin=pin),
        phase=Waiting(growth.state, reserved_start=growth.reserved_start),
        cause=growth.cause,
        failed_placements=(),
    )


def _vacated(workload: Workload, ending: Eviction, now: datetime, remark: str = "") -> dict[str, Any]:
    """The fields that change as its attempt ends and its quota is freed."""
    ended = workload.ended_attempt
    if attempt := workload.live_attempt:
        message = f"{ending.cause.message}. {remark}" if remark else ending.cause.message
        ended = replace(attempt, ended_at=now, outcome=ending.outcome, message=message)
    return {"ended_attempt": ended, "timing": deadlines.after_stop(workload, now)}
