"""The way from an eviction back into the line: pods gone, then quota free, then the Workload cleared."""

from dataclasses import replace
from datetime import UTC, datetime

from hub.lifecycle.model.causes import BACKING_OFF, QUEUED, REFUSED_BY_MANAGER, STOP_REFUSED, Cause
from hub.lifecycle.model.records import MANAGER, Attempt, Eviction, Outcome, PlacementFailure, State, Timing, Workload
from hub.lifecycle.transitions import deadlines, placement_failures, stopping_pods
from hub.lifecycle.transitions.evictions import DEACTIVATED, DELETED, suspension_of
from hub.lifecycle.transitions.observation import Observation, Reachability


def while_stopping(workload: Workload, seen: Observation, now: datetime) -> Workload:
    assert workload.eviction
    attempt = workload.live_attempt
    if attempt and not (_has_stopped(attempt, seen, now) or stopping_pods.is_given_up(workload, seen, now)):
        return replace(workload, cause=_why_not_stopped(workload, attempt, seen, now))
    left = _what_is_left(attempt, seen, now) if attempt else ""
    if seen.demand is None:
        gone = vacated(workload, Eviction(Outcome.DELETED, DELETED), now, left)
        return gone.moved(State.DELETED, DELETED, ended_at=now)
    if workload.reservation:
        setbacks_now = _failed_placements(workload, workload.eviction, seen, now)
        return replace(vacated(workload, workload.eviction, now, left), failed_placements=setbacks_now)
    if _must_be_cleared_first(workload, workload.eviction, seen):
        return workload
    return workload.moved(
        *place_in_line(workload.eviction, workload.timing, seen),
        demand=seen.demand,
        cluster_queue=seen.route.cluster_queue,
    )


def _must_be_cleared_first(workload: Workload, eviction: Eviction, seen: Observation) -> bool:
    """Otherwise it queues at once, so that nothing overtakes it while its Workload is written."""
    if seen.object is None or not seen.object.has_admission:
        return False
    # Without a job, the admission would look like one that someone else made. A check's state would count
    # for the next reservation. And Kueue's clients expect to see a retry after a worker's eviction.
    return (
        not workload.job_kind or seen.object.has_verdicts or (seen.remote.queued and eviction.outcome is Outcome.LOST)
    )


def _failed_placements(
    workload: Workload, eviction: Eviction, seen: Observation, now: datetime
) -> tuple[PlacementFailure, ...]:
    blamed = MANAGER if eviction.cause.message.startswith(REFUSED_BY_MANAGER) else None
    worker = workload.live_attempt.worker if workload.live_attempt else blamed
    if worker is None or eviction.outcome not in (Outcome.REFUSED, Outcome.LOST):
        return workload.failed_placements
    most = None if eviction.passing else seen.limits.max_failed_placements
    return placement_failures.after(workload.failed_placements, worker, eviction.cause.message, now, most)


def _why_not_stopped(workload: Workload, attempt: Attempt, seen: Observation, now: datetime) -> Cause:
    remote, eviction = seen.remote, workload.eviction
    assert eviction
    if remote.reach is Reachability.UNREACHABLE:
        return seen.unreachable(attempt.worker, "the job must stop, and may still be running there")
    if remote.refusal and remote.refusal.message != eviction.cause.message:
        return Cause(STOP_REFUSED, remote.refusal.message)
    return stopping_pods.hold_up(workload, attempt, seen, now) or eviction.cause


def _has_stopped(attempt: Attempt, seen: Observation, now: datetime) -> bool:
    remote = seen.remote
    if remote.reach is Reachability.CONNECTED:
        is_inert = remote.job is None or stopping_pods.is_leftover(remote.job, remote.pod_report, now)
        return is_inert and remote.pods == 0 and remote.remote_workload is None
    # What is left is removed when the worker returns. Nothing runs twice unless the policy or an operator
    # allows it: either the remote job was never released, or the manager's is gone.
    harmless = attempt.started_at is None or seen.demand is None
    return remote.reach is Reachability.UNREACHABLE and (harmless or seen.is_given_up)


def _what_is_left(attempt: Attempt, seen: Observation, now: datetime) -> str:
    """For the history of an attempt that is over."""
    job, pods = seen.remote.job, seen.remote.pod_report
    if not _has_stopped(attempt, seen, now):
        stuck = stopping_pods.stuck_pods(pods, now)
        return f"Given up while it might still run. {stopping_pods.naming(stuck) if stuck else ''}".strip()
    return f"Its job is still on the worker, kept by {stopping_pods.what_keeps(job, pods)}" if job else ""


def vacated(workload: Workload, eviction: Eviction, now: datetime, remark: str = "") -> Workload:
    """With its attempt ended and its quota free."""
    attempt = workload.attempt
    if attempt and workload.live_attempt:
        message = f"{eviction.cause.message}. {remark}" if remark else eviction.cause.message
        attempt = replace(attempt, ended_at=now, outcome=eviction.outcome, message=message)
    return replace(workload, attempt=attempt, reservation=None, search=None, timing=deadlines.after_stop(workload, now))


def place_in_line(eviction: Eviction | None, timing: Timing, seen: Observation) -> tuple[State, Cause]:
    if suspension := timing.deactivation or suspension_of(seen):
        by_the_hub = eviction and eviction.kueue_reasons[0] == DEACTIVATED.reason and eviction.kueue_reasons[1]
        why = f"{eviction.cause.message}. {DEACTIVATED.message}" if eviction and by_the_hub else suspension.message
        return State.SUSPENDED, Cause(DEACTIVATED.reason if timing.deactivation else suspension.reason, why)
    if timing.requeue_at:
        why = eviction.cause.message if eviction and eviction.requeue_at else "Its pods were not ready in time"
        message = f"{why}; it queues again at {timing.requeue_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        return State.INADMISSIBLE, Cause(BACKING_OFF, message)
    if seen.route.obstacle:
        return State.INADMISSIBLE, seen.route.obstacle
    return State.PENDING, QUEUED
