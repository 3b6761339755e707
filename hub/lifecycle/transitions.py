"""How a workload moves from state to state.

`step` makes at most one move, so that each one reaches the history. Two rules carry the promises:
a worker that cannot be seen changes nothing about work that may be running there, and an attempt
that may have started is over only when its job and its pods are seen to be gone.
"""

from dataclasses import replace
from datetime import datetime

from hub.jobs.kind import Activity, Result
from hub.lifecycle import deadlines
from hub.lifecycle.backoff import delay_after
from hub.lifecycle.observation import Observation, Reach, Remote
from hub.lifecycle.records import (
    ENDED,
    QUEUED,
    STOP_REFUSED,
    UNREACHABLE,
    WAITING,
    Attempt,
    Cause,
    Outcome,
    Reservation,
    Setback,
    State,
    Stop,
    Timing,
    Workload,
)
from hub.lifecycle.stops import DEACTIVATED, DELETED, manager_result, reason_to_stop, suspension_of


def step(workload: Workload, seen: Observation, now: datetime) -> Workload:
    """The next record, which equals `workload` once there is nothing more to do."""
    if workload.state in ENDED:
        return replace(workload, closed=True) if _is_settled(workload, seen) else workload
    if workload.state in WAITING:
        return _while_waiting(workload, seen, now)
    if finished := _finished(workload, seen, now):
        return finished
    attempt, remote = workload.live_attempt, seen.remote.job
    if attempt and attempt.started_at is None and remote and not remote.suspended:
        # Something on the worker started it, so it can no longer be abandoned as never started.
        return replace(workload, attempt=replace(attempt, started_at=now))
    if workload.state is State.STOPPING:
        return _while_stopping(workload, seen, now)
    if stop := reason_to_stop(workload, seen):
        return evict(workload, stop, now)
    if (updated := _with_activity(workload, seen.activity, now)) != workload:
        return updated
    if overdue := deadlines.overdue(workload, seen.patience if seen.activity else None, now):
        keeps_place = seen.patience and seen.patience.requeuing_strategy.timestamp == "Creation"
        moves_back = overdue[0].cause.reason == deadlines.PODS_READY_TIMEOUT and not keeps_place
        queued_at = now if moves_back else workload.queued_at
        return evict(replace(workload, timing=overdue[1], queued_at=queued_at), overdue[0], now)
    return _while_placed(workload, seen, now)


def evict(workload: Workload, stop: Stop, now: datetime) -> Workload:
    """It keeps its quota until it is seen to have stopped."""
    reason = stop.cause.reason
    return workload.moved(
        State.STOPPING,
        stop.cause,
        stop=replace(stop, at=now),
        evictions={**workload.evictions, reason: workload.evictions.get(reason, 0) + 1},
        queued_at=now if stop.outcome is Outcome.LOST else workload.queued_at,
    )


def _with_activity(workload: Workload, activity: Activity | None, now: datetime) -> Workload:
    if activity is None or workload.reservation is None:
        return workload
    timing, reservation = workload.timing, workload.reservation
    if activity.ready != timing.pods_ready:
        workload = replace(workload, timing=replace(timing, pods_ready=activity.ready, readiness_changed_at=now))
    if reclaimable := dict(activity.reclaimable):
        assignments = tuple(
            replace(a, reclaimed=max(a.reclaimed, min(a.count, reclaimable.get(a.pod_set, 0))))
            for a in reservation.assignments
        )
        workload = replace(workload, reservation=replace(reservation, assignments=assignments))
    return workload


def admit(workload: Workload, reservation: Reservation, worker: str | None, attempt_id: str) -> Workload:
    message = f"Quota reserved in ClusterQueue {reservation.cluster_queue}"
    attempt = workload.attempt
    if worker:
        number = attempt.number + 1 if attempt else 1
        attempt = Attempt(attempt_id, number, worker, reservation.id, reservation.reserved_at)
        message += "" if attempt.is_local else f"; sending it to worker {worker}"
    return workload.moved(
        State.ADMITTED,
        Cause("Admitted", message),
        cluster_queue=reservation.cluster_queue,
        reservation=reservation,
        attempt=attempt,
        stop=None,
    )


def release(workload: Workload, attempt: Attempt, now: datetime) -> Workload:
    """Once this is committed, and not before, the remote job may be unsuspended."""
    return workload.moved(State.RUNNING, _running_on(attempt), attempt=replace(attempt, started_at=now))


def _while_waiting(workload: Workload, seen: Observation, now: datetime) -> Workload:
    if result := manager_result(workload, seen):
        return _finish(workload, result, now)
    if seen.demand is None:
        return workload.moved(State.DELETED, DELETED, ended_at=now)
    timing = workload.timing
    if seen.object and not seen.object.active:
        timing = replace(timing, deactivation=None, timeouts=0, requeue_at=None)
    elif timing.requeue_at and timing.requeue_at <= now:
        timing = replace(timing, requeue_at=None)
    state, cause = _place_in_line(workload.stop, timing, seen)
    if state is workload.state is State.PENDING and seen.route.cluster_queue == workload.cluster_queue:
        cause = workload.cause  # The scheduler's, which says more.
    return workload.moved(
        state,
        cause,
        demand=seen.demand,
        timing=timing,
        cluster_queue=seen.route.cluster_queue,
        submitter=(seen.job.submitter if seen.job else None) or workload.submitter,
        labels=seen.job.meta.labels if seen.job else workload.labels,
        setbacks=tuple(replace(s, until=None) if s.until and s.until <= now else s for s in workload.setbacks),
    )


def _place_in_line(stop: Stop | None, timing: Timing, seen: Observation) -> tuple[State, Cause]:
    if suspension := timing.deactivation or suspension_of(seen):
        by_the_hub = stop and stop.eviction[0] == DEACTIVATED.reason and stop.eviction[1]
        why = f"{stop.cause.message}. {DEACTIVATED.message}" if stop and by_the_hub else suspension.message
        return State.SUSPENDED, Cause(DEACTIVATED.reason if timing.deactivation else suspension.reason, why)
    if timing.requeue_at:
        message = f"Its pods were not ready in time; it queues again at {timing.requeue_at:%Y-%m-%d %H:%M:%S} UTC"
        return State.INADMISSIBLE, Cause("BackingOff", message)
    if seen.route.obstacle:
        return State.INADMISSIBLE, seen.route.obstacle
    return State.PENDING, QUEUED


def _finished(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    if not workload.live_attempt or workload.live_attempt.is_local:
        result = manager_result(workload, seen)
        return _finish(workload, result, now) if result else None
    remote = seen.remote.job
    # Deleting a job kills its pods, which can fail it. That is no verdict on the job.
    if remote is None or remote.result is None or (remote.meta.deleting and not remote.result.succeeded):
        return None
    return replace(_finish(workload, remote.result, now), final_status=remote.status())


def _finish(workload: Workload, result: Result, now: datetime) -> Workload:
    state = State.SUCCEEDED if result.succeeded else State.FAILED
    cause = Cause(state.capitalize(), result.message or f"The job {state}")
    return _vacated(workload, Stop(Outcome(state), cause), now).moved(state, cause, ended_at=now)


def _vacated(workload: Workload, stop: Stop, now: datetime) -> Workload:
    """With its attempt ended and its quota free."""
    attempt = workload.attempt
    if attempt and workload.live_attempt:
        attempt = replace(attempt, ended_at=now, outcome=stop.outcome, message=stop.cause.message)
    return replace(workload, attempt=attempt, reservation=None, timing=deadlines.after_stop(workload, now))


def _while_placed(workload: Workload, seen: Observation, now: datetime) -> Workload:
    new, old = seen.demand, workload.demand
    if new and (new.priority, new.priority_class) != (old.priority, old.priority_class):
        return replace(workload, demand=replace(old, priority=new.priority, priority_class=new.priority_class))
    attempt = workload.live_attempt
    if attempt is None:
        return workload
    if workload.state is State.ADMITTED:
        return release(workload, attempt, now) if _may_start(attempt, seen) else workload
    if seen.remote.reach is Reach.UNREACHABLE:
        message = f"Worker {attempt.worker} cannot be reached; the job may still be running there"
        return replace(workload, cause=Cause(UNREACHABLE, message))
    return replace(workload, cause=_running_on(attempt)) if seen.remote.reach is Reach.CONNECTED else workload


def _may_start(attempt: Attempt, seen: Observation) -> bool:
    """The manager's Workload must show the attempt first, so that it can be found again without the database."""
    if seen.object is None or attempt.is_local:
        return bool(seen.object and seen.object.has_admission)
    return (seen.object.worker, seen.object.attempt) == (attempt.worker, attempt.id) and seen.remote.job is not None


def _running_on(attempt: Attempt) -> Cause:
    return Cause("Started", "Running on the manager" if attempt.is_local else f"Running on worker {attempt.worker}")


def _while_stopping(workload: Workload, seen: Observation, now: datetime) -> Workload:
    assert workload.stop
    if workload.live_attempt and not _has_stopped(workload.live_attempt, seen):
        return replace(workload, cause=_why_not_stopped(workload.stop, workload.live_attempt, seen.remote))
    if seen.demand is None:
        vacated = _vacated(workload, Stop(Outcome.DELETED, DELETED), now)
        return vacated.moved(State.DELETED, DELETED, ended_at=now)
    if workload.reservation:
        return replace(_vacated(workload, workload.stop, now), setbacks=_setbacks(workload, workload.stop, now))
    if not workload.job_kind and seen.object and seen.object.has_admission:
        # Until the hub has cleared it, this admission would look like one that someone else made.
        return workload
    return workload.moved(
        *_place_in_line(workload.stop, workload.timing, seen),
        demand=seen.demand,
        cluster_queue=seen.route.cluster_queue,
    )


def _why_not_stopped(stop: Stop, attempt: Attempt, remote: Remote) -> Cause:
    if remote.reach is Reach.UNREACHABLE:
        return Cause(UNREACHABLE, f"The job must stop, but worker {attempt.worker} cannot be reached")
    if remote.refusal and remote.refusal != stop.cause.message:
        return Cause(STOP_REFUSED, remote.refusal)
    return stop.cause


def _has_stopped(attempt: Attempt, seen: Observation) -> bool:
    remote = seen.remote
    if remote.reach is Reach.CONNECTED:
        return remote.job is None and remote.pods == 0
    # Garbage collection removes what is left when the worker returns. Nothing can run twice: either
    # the copy was never released, or the job is gone.
    return remote.reach is Reach.UNREACHABLE and (attempt.started_at is None or seen.demand is None)


def _setbacks(workload: Workload, stop: Stop, now: datetime) -> tuple[Setback, ...]:
    if workload.attempt is None or stop.outcome not in (Outcome.REFUSED, Outcome.LOST):
        return workload.setbacks
    worker = workload.attempt.worker
    count = 1 + sum(setback.count for setback in workload.setbacks if setback.worker == worker)
    others = (setback for setback in workload.setbacks if setback.worker != worker)
    return (*others, Setback(worker, count, stop.cause.message, now + delay_after(count)))


def _is_settled(workload: Workload, seen: Observation) -> bool:
    """The clusters show the end, so that the record need not stay in memory."""
    if seen.remote.job or seen.remote.reach is Reach.CONNECTING:
        return False
    if workload.state is State.DELETED or seen.demand is None:
        return seen.object is None or not (workload.job_kind or seen.object.held)
    if seen.job and seen.job.result is None:
        return False
    return seen.object is None or (seen.object.result is not None and not seen.object.held)
