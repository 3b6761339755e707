"""The way from an eviction back into the line: pods gone, then quota free, then the Workload cleared."""

from dataclasses import replace
from datetime import UTC, datetime

from hub.lifecycle.model.causes import BACKING_OFF, QUEUED, REFUSED_BY_MANAGER, STOP_REFUSED, Cause
from hub.lifecycle.model.records import MANAGER, Attempt, Outcome, Setback, State, Stop, Timing, Workload
from hub.lifecycle.transitions import deadlines, placement_failures, stopping_pods
from hub.lifecycle.transitions.evictions import DEACTIVATED, DELETED, suspension_of
from hub.lifecycle.transitions.observation import Observation, Reach


def while_stopping(workload: Workload, seen: Observation, now: datetime) -> Workload:
    assert workload.stop
    attempt = workload.live_attempt
    if attempt and not (_has_stopped(attempt, seen, now) or stopping_pods.is_given_up(workload, seen, now)):
        return replace(workload, cause=_why_not_stopped(workload, attempt, seen, now))
    left = _what_is_left(attempt, seen, now) if attempt else ""
    if seen.demand is None:
        gone = vacated(workload, Stop(Outcome.DELETED, DELETED), now, left)
        return gone.moved(State.DELETED, DELETED, ended_at=now)
    if workload.reservation:
        setbacks_now = _setbacks(workload, workload.stop, seen, now)
        return replace(vacated(workload, workload.stop, now, left), setbacks=setbacks_now)
    if _must_be_cleared_first(workload, workload.stop, seen):
        return workload
    return workload.moved(
        *place_in_line(workload.stop, workload.timing, seen),
        demand=seen.demand,
        cluster_queue=seen.route.cluster_queue,
    )


def _must_be_cleared_first(workload: Workload, stop: Stop, seen: Observation) -> bool:
    """Otherwise it queues at once, so that nothing overtakes it while its Workload is written."""
    if seen.object is None or not seen.object.has_admission:
        return False
    # Without a job, the admission would look like one that someone else made. A check's state would count
    # for the next reservation. And Kueue's clients expect to see a retry after a worker's eviction.
    return not workload.job_kind or seen.object.has_verdicts or (seen.remote.queued and stop.outcome is Outcome.LOST)


def _setbacks(workload: Workload, stop: Stop, seen: Observation, now: datetime) -> tuple[Setback, ...]:
    blamed = MANAGER if stop.cause.message.startswith(REFUSED_BY_MANAGER) else None
    worker = workload.live_attempt.worker if workload.live_attempt else blamed
    if worker is None or stop.outcome not in (Outcome.REFUSED, Outcome.LOST):
        return workload.setbacks
    most = None if stop.passing else seen.limits.max_failed_placements
    return placement_failures.after(workload.setbacks, worker, stop.cause.message, now, most)


def _why_not_stopped(workload: Workload, attempt: Attempt, seen: Observation, now: datetime) -> Cause:
    remote, stop = seen.remote, workload.stop
    assert stop
    if remote.reach is Reach.UNREACHABLE:
        return seen.unreachable(attempt.worker, "the job must stop, and may still be running there")
    if remote.refusal and remote.refusal.message != stop.cause.message:
        return Cause(STOP_REFUSED, remote.refusal.message)
    return stopping_pods.hold_up(workload, attempt, seen, now) or stop.cause


def _has_stopped(attempt: Attempt, seen: Observation, now: datetime) -> bool:
    remote = seen.remote
    if remote.reach is Reach.CONNECTED:
        is_inert = remote.job is None or stopping_pods.is_leftover(remote.job, remote.pod_report, now)
        return is_inert and remote.pods == 0 and remote.copy is None
    # What is left is removed when the worker returns. Nothing runs twice unless the policy or an operator
    # allows it: either the remote job was never released, or the manager's is gone.
    harmless = attempt.started_at is None or seen.demand is None
    return remote.reach is Reach.UNREACHABLE and (harmless or seen.is_given_up)


def _what_is_left(attempt: Attempt, seen: Observation, now: datetime) -> str:
    """For the history of an attempt that is over."""
    job, pods = seen.remote.job, seen.remote.pod_report
    if not _has_stopped(attempt, seen, now):
        stuck = stopping_pods.stuck_pods(pods, now)
        return f"Given up while it might still run. {stopping_pods.naming(stuck) if stuck else ''}".strip()
    return f"Its job is still on the worker, kept by {stopping_pods.what_keeps(job, pods)}" if job else ""


def vacated(workload: Workload, stop: Stop, now: datetime, remark: str = "") -> Workload:
    """With its attempt ended and its quota free."""
    attempt = workload.attempt
    if attempt and workload.live_attempt:
        message = f"{stop.cause.message}. {remark}" if remark else stop.cause.message
        attempt = replace(attempt, ended_at=now, outcome=stop.outcome, message=message)
    return replace(workload, attempt=attempt, reservation=None, search=None, timing=deadlines.after_stop(workload, now))


def place_in_line(stop: Stop | None, timing: Timing, seen: Observation) -> tuple[State, Cause]:
    if suspension := timing.deactivation or suspension_of(seen):
        by_the_hub = stop and stop.eviction[0] == DEACTIVATED.reason and stop.eviction[1]
        why = f"{stop.cause.message}. {DEACTIVATED.message}" if stop and by_the_hub else suspension.message
        return State.SUSPENDED, Cause(DEACTIVATED.reason if timing.deactivation else suspension.reason, why)
    if timing.requeue_at:
        why = stop.cause.message if stop and stop.requeue_at else "Its pods were not ready in time"
        message = f"{why}; it queues again at {timing.requeue_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        return State.INADMISSIBLE, Cause(BACKING_OFF, message)
    if seen.route.obstacle:
        return State.INADMISSIBLE, seen.route.obstacle
    return State.PENDING, QUEUED
