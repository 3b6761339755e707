"""The way from an eviction back into the line: pods gone, then quota free, then the Workload cleared."""

from dataclasses import replace
from datetime import UTC, datetime

from hub.lifecycle import deadlines, setbacks
from hub.lifecycle.observation import Observation, Reach, Remote
from hub.lifecycle.records import (
    QUEUED,
    STOP_REFUSED,
    UNREACHABLE,
    Attempt,
    Cause,
    Outcome,
    Setback,
    State,
    Stop,
    Timing,
    Workload,
)
from hub.lifecycle.stops import DEACTIVATED, DELETED, suspension_of


def while_stopping(workload: Workload, seen: Observation, now: datetime) -> Workload:
    assert workload.stop
    if workload.live_attempt and not _has_stopped(workload.live_attempt, seen):
        return replace(workload, cause=_why_not_stopped(workload.stop, workload.live_attempt, seen.remote))
    if seen.demand is None:
        gone = vacated(workload, Stop(Outcome.DELETED, DELETED), now)
        return gone.moved(State.DELETED, DELETED, ended_at=now)
    if workload.reservation:
        return replace(vacated(workload, workload.stop, now), setbacks=_setbacks(workload, workload.stop, now))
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


def _setbacks(workload: Workload, stop: Stop, now: datetime) -> tuple[Setback, ...]:
    if workload.live_attempt is None or stop.outcome not in (Outcome.REFUSED, Outcome.LOST):
        return workload.setbacks
    return setbacks.after(workload.setbacks, workload.live_attempt.worker, stop.cause.message, now)


def _why_not_stopped(stop: Stop, attempt: Attempt, remote: Remote) -> Cause:
    if remote.reach is Reach.UNREACHABLE:
        return Cause(UNREACHABLE, f"The job must stop, but worker {attempt.worker} cannot be reached")
    if remote.refusal and remote.refusal != stop.cause.message:
        return Cause(STOP_REFUSED, remote.refusal)
    return stop.cause


def _has_stopped(attempt: Attempt, seen: Observation) -> bool:
    remote = seen.remote
    if remote.reach is Reach.CONNECTED:
        return remote.job is None and remote.pods == 0 and remote.copy is None
    # Garbage collection removes what is left when the worker returns. Nothing can run twice: either
    # the copy was never released, or the job is gone.
    return remote.reach is Reach.UNREACHABLE and (attempt.started_at is None or seen.demand is None)


def vacated(workload: Workload, stop: Stop, now: datetime) -> Workload:
    """With its attempt ended and its quota free."""
    attempt = workload.attempt
    if attempt and workload.live_attempt:
        attempt = replace(attempt, ended_at=now, outcome=stop.outcome, message=stop.cause.message)
    return replace(workload, attempt=attempt, reservation=None, search=None, timing=deadlines.after_stop(workload, now))


def place_in_line(stop: Stop | None, timing: Timing, seen: Observation) -> tuple[State, Cause]:
    if suspension := timing.deactivation or suspension_of(seen):
        by_the_hub = stop and stop.eviction[0] == DEACTIVATED.reason and stop.eviction[1]
        why = f"{stop.cause.message}. {DEACTIVATED.message}" if stop and by_the_hub else suspension.message
        return State.SUSPENDED, Cause(DEACTIVATED.reason if timing.deactivation else suspension.reason, why)
    if timing.requeue_at:
        why = stop.cause.message if stop and stop.requeue_at else "Its pods were not ready in time"
        message = f"{why}; it queues again at {timing.requeue_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        return State.INADMISSIBLE, Cause("BackingOff", message)
    if seen.route.obstacle:
        return State.INADMISSIBLE, seen.route.obstacle
    return State.PENDING, QUEUED
