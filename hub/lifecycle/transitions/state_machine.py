"""How a workload moves from state to state.

`step` makes at most one move, so that each one reaches the history. Two rules carry the promises:
a worker that cannot be seen changes nothing about work that may be running there until it is given up,
and an attempt that may have started is otherwise over only when its job and its pods are seen to be gone.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from hub.api import keys
from hub.jobs.job import Job
from hub.jobs.kind import Activity, Result
from hub.lifecycle.model.causes import SEARCHING, Cause
from hub.lifecycle.model.records import (
    ENDED,
    MANAGER,
    WAITING,
    Attempt,
    Eviction,
    Outcome,
    Reservation,
    Search,
    State,
    Workload,
)
from hub.lifecycle.objects.pod_faults import headline
from hub.lifecycle.transitions import admission_checks, deadlines, placement_failures, starting_pods
from hub.lifecycle.transitions.evictions import DEACTIVATED, DELETED, manager_result, reason_to_stop
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote
from hub.lifecycle.transitions.requeue import place_in_line, vacated, while_stopping

_CLOCKS_MAY_DIFFER = timedelta(seconds=30)


def step(workload: Workload, seen: Observation, now: datetime) -> Workload:
    """The next record, which equals `workload` once there is nothing more to do."""
    if workload.state in ENDED:
        return replace(workload, closed=True) if _is_settled(workload, seen) else _with_late_cause(workload, seen)
    if workload.state in WAITING:
        return _while_waiting(workload, seen, now)
    if finished := _finished(workload, seen, now):
        return finished
    attempt = workload.live_attempt
    if attempt and (updated := _as_seen(workload, attempt, seen.remote, now)) != workload:
        return updated
    if seen.held:
        return replace(workload, cause=seen.held)
    if workload.state is State.STOPPING:
        return while_stopping(workload, seen, now)
    if eviction := reason_to_stop(workload, seen):
        return evict(workload, eviction, now)
    if (updated := _with_activity(workload, seen.activity, now)) != workload:
        return updated
    if eviction := starting_pods.failed_placement(workload, seen.remote, seen.limits.unscheduled_timeout, now):
        return evict(workload, eviction, now)
    if overdue := deadlines.overdue(workload, seen.wait_for_pods_ready if seen.activity else None, now):
        keeps_place = seen.wait_for_pods_ready and seen.wait_for_pods_ready.requeuing_strategy.timestamp == "Creation"
        moves_back = overdue[0].cause.reason == deadlines.PODS_READY_TIMEOUT and not keeps_place
        queued_at = now if moves_back else workload.queued_at
        return evict(replace(workload, timing=overdue[1], queued_at=queued_at), overdue[0], now)
    new, old = seen.demand, workload.demand
    if new and (new.priority, new.priority_class, new.affinity) != (old.priority, old.priority_class, old.affinity):
        return replace(
            workload,
            demand=replace(old, priority=new.priority, priority_class=new.priority_class, affinity=new.affinity),
        )
    return (_while_placed if attempt else _while_unplaced)(workload, seen, now)


def evict(workload: Workload, eviction: Eviction, now: datetime) -> Workload:
    """It keeps its quota until it is seen to have stopped."""
    reason, timing = eviction.cause.reason, workload.timing
    if eviction.kueue_reasons[0] == DEACTIVATED.reason and eviction.kueue_reasons[1]:
        timing = replace(timing, deactivation=eviction.cause)
    return workload.moved(
        State.STOPPING,
        eviction.cause,
        search=None,
        timing=replace(timing, requeue_at=eviction.requeue_at or timing.requeue_at),
        eviction=replace(eviction, at=now),
        evictions={**workload.evictions, reason: workload.evictions.get(reason, 0) + 1},
        queued_at=now if eviction.outcome is Outcome.LOST else workload.queued_at,
    )


def _as_seen(workload: Workload, attempt: Attempt, remote: Remote, now: datetime) -> Workload:
    if attempt.awaits_create and remote.job:
        attempt = replace(attempt, awaits_create=False)
    if remote.remote_workload and not attempt.queued:
        attempt = replace(attempt, queued=True)  # It was adopted.
    unsuspended = remote.job and not remote.job.suspended
    if attempt.started_at is None and (unsuspended or (remote.in_doubt and remote.reach is Reachability.UNREACHABLE)):
        # It can no longer be abandoned as never started.
        attempt = replace(attempt, started_at=now)
    if remote.reach is Reachability.UNREACHABLE and not attempt.unseen_since:
        attempt = replace(attempt, unseen_since=now)
    elif remote.reach is Reachability.CONNECTED and remote.job and attempt.unseen_since:
        attempt = replace(attempt, unseen_since=None)
    timing = deadlines.with_reachability(
        starting_pods.with_pods_made(workload, remote.pod_report, now), remote.reach, now
    )
    return (
        workload
        if attempt is workload.attempt and timing is workload.timing
        else replace(workload, attempt=attempt, timing=timing)
    )


def _with_activity(workload: Workload, activity: Activity | None, now: datetime) -> Workload:
    if activity is None or workload.reservation is None:
        return workload
    timing, reservation = workload.timing, workload.reservation
    if activity.ready != timing.pods_ready:
        timing = replace(timing, pods_ready=activity.ready, readiness_changed_at=now, unseen_seconds=0)
        workload = replace(workload, timing=timing)
    if reclaimable := dict(activity.reclaimable):
        assignments = tuple(
            replace(a, reclaimed=max(a.reclaimed, min(a.count, reclaimable.get(a.pod_set, 0))))
            for a in reservation.assignments
        )
        workload = replace(workload, reservation=replace(reservation, assignments=assignments))
    return workload


def reserve(
    workload: Workload, reservation: Reservation, checks_ahead: Sequence[str], tentative_worker: str | None = None
) -> Workload:
    """For a workload that cannot be admitted as it gets its quota."""
    cause = admission_checks.waiting_for([{"name": name} for name in checks_ahead])
    search = None if cause else Search(reservation.reserved_at, tentative_worker=tentative_worker)
    held = {"cluster_queue": reservation.cluster_queue, "reservation": reservation}
    return workload.moved(State.RESERVED, cause or SEARCHING, **held, search=search, eviction=None)


def unreserve(workload: Workload, cause: Cause) -> Workload:
    """It was never admitted and has nothing to lose, so this is no eviction."""
    return workload.moved(State.PENDING, cause, reservation=None, search=None)


def freeze(workload: Workload, cause: Cause) -> Workload:
    """Nothing may be started or stopped for it, and nothing that may be running is given up."""
    if workload.state in ENDED:
        return workload
    if workload.state is State.RESERVED:
        return unreserve(workload, cause)
    return workload.moved(State.INADMISSIBLE if workload.state in WAITING else workload.state, cause)


def admit(workload: Workload, reservation: Reservation, worker: str | None, attempt_id: str) -> Workload:
    message = f"Quota reserved in ClusterQueue {reservation.cluster_queue}"
    attempt, now = workload.attempt, reservation.admitted_at or reservation.reserved_at
    if worker:
        number = attempt.number + 1 if attempt else 1
        attempt = Attempt(attempt_id, number, worker, reservation.id, now)
        attempt = replace(attempt, queued=any(nomination.id == attempt_id for nomination in workload.nominations))
        message += "" if attempt.is_local else f"; sending it to worker {worker}"
    return workload.moved(
        State.ADMITTED,
        Cause("Admitted", message),
        cluster_queue=reservation.cluster_queue,
        reservation=replace(reservation, admitted_at=now),
        search=None,
        obstacles=(),
        surcharges=(),
        attempt=attempt,
        eviction=None,
    )


def release(workload: Workload, attempt: Attempt, now: datetime) -> Workload:
    """Once this is committed, and not before, the remote job may be let start."""
    cause = starting_pods.how_it_runs(workload, attempt, None, now)
    return workload.moved(State.RUNNING, cause, attempt=replace(attempt, started_at=now))


def _while_waiting(workload: Workload, seen: Observation, now: datetime) -> Workload:
    if result := manager_result(workload, seen):
        return _finish(workload, result, now)
    if seen.demand is None:
        return workload.moved(State.DELETED, DELETED, ended_at=now)
    if seen.out_of_sync:
        return workload.moved(State.FAILED, seen.out_of_sync, ended_at=now)
    timing = workload.timing
    if seen.object and not seen.object.active:
        timing = replace(timing, deactivation=None, timeouts=0, requeue_at=None)
    elif seen.object and seen.object.deactivation:
        timing = replace(timing, deactivation=seen.object.deactivation)
    elif timing.requeue_at and timing.requeue_at <= now:
        timing = replace(timing, requeue_at=None)
    state, cause = place_in_line(workload.eviction, timing, seen)
    if state is workload.state is State.PENDING and seen.route.cluster_queue == workload.cluster_queue:
        cause = workload.cause  # The scheduler's, which says more.
    return workload.moved(
        state,
        cause,
        demand=seen.demand,
        timing=timing,
        obstacles=seen.route.obstacles,
        surcharges=seen.route.surcharges,
        cluster_queue=seen.route.cluster_queue,
        submitter=(seen.job.submitter if seen.job else None) or workload.submitter,
        labels=seen.job.meta.labels if seen.job else workload.labels,
        failed_placements=()
        if seen.object and not seen.object.active
        else placement_failures.at(workload.failed_placements, now),
    )


def _finished(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    attempt, remote = workload.live_attempt, seen.remote.job
    cleared_away = seen.remote.reach is Reachability.CONNECTED and not (remote or seen.remote.pods or workload.eviction)
    if attempt is None or attempt.is_local or cleared_away:
        result = manager_result(workload, seen)
        return _finish(workload, result, now, seen.job) if result else None
    # Deleting a job kills its pods, which can fail it. That is no verdict on the job.
    if remote is None or remote.result is None or (remote.meta.deleting and not remote.result.succeeded):
        return None
    result = Result(remote.result.succeeded, _cause_of_failure(seen.remote) or remote.result.message)
    return replace(_finish(workload, result, now, remote), final_status=remote.status())


def _cause_of_failure(remote: Remote) -> str | None:
    return headline(remote.job, remote.pod_report.failure) if remote.job and remote.pod_report else None


def _with_late_cause(workload: Workload, seen: Observation) -> Workload:
    """The watch on pods can lag behind that on jobs."""
    message = _cause_of_failure(seen.remote) if workload.state is State.FAILED and workload.final_status else None
    return replace(workload, cause=replace(workload.cause, message=message)) if message else workload


def _finish(workload: Workload, result: Result, now: datetime, job: Job | None = None) -> Workload:
    state = State.SUCCEEDED if result.succeeded else State.FAILED
    cause = Cause(state.capitalize(), result.message or f"The job {state}")
    ended = vacated(workload, Eviction(Outcome(state), cause), now).moved(state, cause, ended_at=now)
    if not (workload.live_attempt and (attempt := ended.attempt) and attempt.started_at):
        return ended
    # After an outage, the time since the job's real end is nobody's usage.
    said = job.finished_at() if job else None
    ran_until = max(said, attempt.started_at) if said and said < now - _CLOCKS_MAY_DIFFER else now
    return replace(ended, attempt=replace(attempt, ended_at=ran_until, unseen_since=None))


def _while_unplaced(workload: Workload, seen: Observation, now: datetime) -> Workload:
    """It has quota and no attempt. `scheduling.dispatchers` ends a search."""
    reservation = workload.reservation
    assert reservation
    if workload.state is State.RESERVED:
        if cause := admission_checks.awaited(workload, seen):
            return replace(workload, cause=cause, search=None)
        if workload.search:
            return replace(
                workload,
                failed_placements=placement_failures.at(workload.failed_placements, now),
                obstacles=seen.route.obstacles,
            )
        reservation = admission_checks.with_updates(workload, reservation, seen)
    elif not workload.job_kind:
        return workload
    if seen.job and (problem := seen.job.conflict(reservation.grants())):
        cause = Cause("FailedToStart", f"What its admission checks add cannot be applied: {problem}")
        return vacated(workload, Eviction(Outcome.FAILED, cause), now).moved(State.FAILED, cause, ended_at=now)
    if reservation.check:
        return replace(workload, cause=SEARCHING, reservation=reservation, search=Search(now))
    reservation = replace(reservation, admitted_at=reservation.admitted_at or now)
    # A reservation has one attempt at most, so its id is as good as a new one.
    return admit(workload, reservation, MANAGER if workload.job_kind else None, reservation.id)


def _while_placed(workload: Workload, seen: Observation, now: datetime) -> Workload:
    attempt = workload.live_attempt
    assert attempt
    if seen.remote.reach is Reachability.UNREACHABLE:
        return replace(workload, cause=seen.unreachable(attempt.worker, "the job may still be running there"))
    if workload.state is State.ADMITTED:
        attempt = replace(attempt, awaits_create=not attempt.is_local and seen.remote.job is None)
        return release(workload, attempt, now) if _may_start(attempt, seen) else workload
    if seen.remote.reach is not Reachability.CONNECTED:
        return workload
    return replace(workload, cause=starting_pods.how_it_runs(workload, attempt, seen.remote.pod_report, now))


def _may_start(attempt: Attempt, seen: Observation) -> bool:
    """The manager's Workload must show the attempt first, so that it can be found again without the database."""
    if seen.object is None or attempt.is_local:
        return bool(seen.object and seen.object.has_admission)
    created = seen.remote.job is not None or not seen.remote.can_release
    return created and (seen.object.worker, seen.object.attempt) == (attempt.worker, attempt.id)


def _is_settled(workload: Workload, seen: Observation) -> bool:
    """The clusters show the end, so that the record need not stay in memory."""
    if seen.remote.job or seen.remote.reach is Reachability.CONNECTING:
        return False
    if workload.state is State.DELETED and shows_pods(seen.job):
        return False
    if workload.state is State.DELETED or seen.demand is None:
        return seen.object is None or not (workload.job_kind or seen.object.held)
    if seen.job and seen.job.result is None:
        return False
    return seen.object is None or (seen.object.result is not None and not seen.object.held)


def shows_pods(job: Job | None) -> bool:
    """A deleted job on the manager, whose status is the hub's to write, still counts pods on a worker."""
    is_ours = job and job.meta.deleting and job.managed_by == keys.MULTIKUEUE and job.result is None
    return bool(job and is_ours and job.activity().pods)
