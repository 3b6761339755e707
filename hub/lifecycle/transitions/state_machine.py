"""Decides a workload's next move from its phase and from what is observed of it.

`step` makes at most one move, so that each one reaches the history. Two rules carry the promises:
a worker that cannot be seen changes nothing about work that may be running there until it is given up,
and an attempt that may have started is otherwise over only when its job and its pods are seen to be gone.
"""

import math
from dataclasses import replace
from datetime import datetime, timedelta
from typing import assert_never

from hub.api import keys
from hub.api.model import Json
from hub.jobs import elastic
from hub.jobs.job import Job
from hub.jobs.kind import Activity, Result
from hub.jobs.kinds.pod import POD
from hub.jobs.pod_groups.pod_job import PodJob
from hub.lifecycle.model.causes import Cause, Reason, cause_of
from hub.lifecycle.model.phases import (
    Admitted,
    AdmittedWithoutJob,
    Ended,
    Requeuing,
    Reserved,
    Running,
    Searching,
    Stopping,
    Waiting,
)
from hub.lifecycle.model.records import (
    MANAGER,
    Attempt,
    Demand,
    Reservation,
    State,
)
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.pod_faults import headline
from hub.lifecycle.transitions import admission_checks, deadlines, moves, placement_failures, requeue, resizing
from hub.lifecycle.transitions.evictions import deletion_of, manager_result, reason_to_stop
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote
from hub.lifecycle.transitions.pods import starting_pods

_CLOCKS_MAY_DIFFER = timedelta(seconds=30)
_EDITABLE = ("priority", "lowered_from", "priority_class", "affinity", "deadline_seconds", "subscription")


def step(workload: Workload, seen: Observation, now: datetime) -> Workload:
    """The next record, which equals `workload` once there is nothing more to do."""
    match phase := workload.phase:
        case Waiting():
            return _while_waiting(workload, seen, now)
        case Reserved() | Searching():
            return _interrupted(workload, seen, now) or _while_reserved(workload, phase, seen, now)
        case AdmittedWithoutJob():
            interrupted = _interrupted(workload, seen, now)
            return interrupted or (_place(workload, phase.reservation, seen, now) if workload.job_kind else workload)
        case Admitted() | Running():
            return _interrupted(workload, seen, now) or _while_placed(workload, phase, seen, now)
        case Stopping():
            return _taken_in(workload, seen, now) or requeue.while_stopping(workload, phase, seen, now)
        case Requeuing():
            return _taken_in(workload, seen, now) or requeue.while_requeuing(workload, phase, seen, now)
        case Ended():
            return moves.close(workload, phase) if _is_settled(workload, seen) else _with_late_cause(workload, seen)
        case _:
            assert_never(phase)


def _taken_in(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    """A result, or news of its attempt. These come before any decision."""
    if finished := _finished(workload, seen, now):
        return finished
    attempt = workload.live_attempt
    if attempt and (updated := _as_seen(workload, attempt, seen.remote, now)) != workload:
        return updated
    return replace(workload, cause=seen.held) if seen.held else None


def _interrupted(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    """What can happen in any phase that holds quota, and goes before that phase's own next step."""
    if updated := _taken_in(workload, seen, now):
        return updated
    if eviction := reason_to_stop(workload, seen, now):
        return moves.evict(workload, eviction, now)
    if (updated := resizing.step(workload, seen, now)) != workload:
        return updated
    if resizing.is_under_way(workload, seen):
        seen = replace(seen, activity=None)
    if (updated := _with_activity(workload, seen.activity, now)) != workload:
        return updated
    if eviction := starting_pods.failed_placement(workload, seen.remote, seen.limits.unscheduled_timeout, now):
        return moves.evict(workload, eviction, now)
    return _timed_out(workload, seen, now) or _with_edits(workload, seen.demand)


def _timed_out(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    rules = seen.wait_for_pods_ready
    if (overdue := deadlines.overdue(workload, rules if seen.activity else None, now)) is None:
        return None
    eviction, timing = overdue
    keeps_place = rules and rules.requeuing_strategy.timestamp == "Creation"
    moves_back = eviction.cause.reason is Reason.PODS_READY_TIMEOUT and not keeps_place
    queued_at = now if moves_back else workload.queued_at
    return moves.evict(replace(workload, timing=timing, queued_at=queued_at), eviction, now)


def _with_edits(workload: Workload, new: Demand | None) -> Workload | None:
    """Those that cost it no quota."""
    old = workload.demand
    edits = {name: getattr(new, name) for name in _EDITABLE if new and getattr(new, name) != getattr(old, name)}
    if new and 0 < (new.deadline_seconds or 0) < (old.deadline_seconds or math.inf):
        del edits["deadline_seconds"]  # Or it could seem long overdue at once, and nobody would count on its end.
    return replace(workload, demand=replace(old, **edits)) if edits else None


def _as_seen(workload: Workload, attempt: Attempt, remote: Remote, now: datetime) -> Workload:
    if attempt.awaits_create and remote.job:
        attempt = replace(attempt, awaits_create=False)
    if remote.remote_workload and not attempt.queued:
        attempt = replace(attempt, queued=True)  # It was adopted.
    unsuspended = remote.job and not remote.job.suspended
    if attempt.started_at is None and (unsuspended or (remote.in_doubt and remote.reach is Reachability.UNREACHABLE)):
        # It can no longer be abandoned as never started.
        attempt = replace(attempt, started_at=now)
    # Nobody knows when a job ended that has gone while no leader watched, or in commits that the database has lost.
    has_gone_unseen = remote.reach is Reachability.CONNECTED and remote.last_seen_at
    if (remote.reach is Reachability.UNREACHABLE or has_gone_unseen) and not attempt.unseen_since:
        attempt = replace(attempt, unseen_since=remote.last_seen_at or now)
    elif remote.reach is Reachability.CONNECTED and remote.job and attempt.unseen_since:
        attempt = replace(attempt, unseen_since=None)
    timing = deadlines.with_reachability(
        starting_pods.with_pods_made(workload, remote.pod_report, now), remote.reach, now
    )
    if attempt is workload.live_attempt and timing is workload.timing:
        return workload
    return replace(moves.with_attempt(workload, attempt), timing=timing)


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
        workload = moves.with_reservation(workload, replace(reservation, assignments=assignments))
    return workload


def _while_waiting(workload: Workload, seen: Observation, now: datetime) -> Workload:
    if result := manager_result(workload, seen):
        return _finish(workload, result, now, seen.job)
    if seen.demand is None:
        return moves.end(workload, State.DELETED, deletion_of(workload), now)
    if seen.out_of_sync:
        return moves.end(workload, State.FAILED, seen.out_of_sync, now)
    timing = workload.timing
    if seen.object and not seen.object.active:
        timing = replace(timing, deactivation=None, timeouts=0, requeue_at=None)
    elif seen.object and seen.object.deactivation:
        timing = replace(timing, deactivation=seen.object.deactivation)
    elif timing.requeue_at and timing.requeue_at <= now:
        timing = replace(timing, requeue_at=None)
    if (undone := workload.automatic_deactivation) and seen.object and seen.object.active and not timing.deactivation:
        workload = moves.reactivate(workload, undone)
    state, cause = requeue.state_in_queue(workload.eviction, timing, seen)
    if state is workload.state is State.PENDING and seen.route.cluster_queue == workload.cluster_queue:
        cause = workload.cause  # The scheduler's, which says more.
    return moves.wait(
        workload,
        state,
        cause,
        demand=seen.demand,
        timing=timing,
        verdict=seen.verdict,
        queued_at=max(workload.queued_at, (seen.verdict and seen.verdict.met_at) or workload.queued_at),
        obstacles=seen.route.obstacles,
        surcharges=seen.route.surcharges,
        finished_pods=_finished_pods(workload, seen),
        cluster_queue=seen.route.cluster_queue,
        submitter=(seen.job.submitter if seen.job else None) or workload.submitter,
        labels=seen.job.meta.labels if seen.job else workload.labels,
        failed_placements=()
        if seen.object and not seen.object.active
        else placement_failures.at(workload.failed_placements, now),
    )


def _finished_pods(workload: Workload, seen: Observation) -> tuple[tuple[str, int], ...]:
    """A job that has run on the manager goes on where it was. On a worker only a group of Pods does."""
    if seen.job is None:
        return seen.object.activity().reclaimable if seen.object else ()
    resumes = isinstance(seen.job, PodJob) or (workload.attempt and seen.job.managed_by != keys.MULTIKUEUE)
    return seen.job.activity().reclaimable if resumes else ()


def _finished(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    attempt, remote = workload.live_attempt, seen.remote.job
    cleared_away = seen.remote.reach is Reachability.CONNECTED and not (remote or seen.remote.pods or workload.eviction)
    if attempt is None or attempt.is_local or cleared_away:
        result = manager_result(workload, seen)
        return _finish(workload, result, now, seen.job) if result else None
    if workload.job_kind == POD.name:
        return _finished_as_pods(workload, seen, now)
    # Deleting a job kills its pods, which can fail it. That is no verdict on the job.
    if remote is None or remote.result is None or (remote.meta.deleting and not remote.result.succeeded):
        return None
    if elastic.fell_short(remote, seen.job):
        return None
    result = Result(remote.result.succeeded, _cause_of_failure(seen.remote) or remote.result.message)
    return _finish(workload, result, now, remote, remote.status())


def _finished_as_pods(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    """Each Pod's end is first shown on the manager, since a group's Pods may have ended in several attempts."""
    result, remote = manager_result(workload, seen), seen.remote.job
    # Then that end was not the hub's to show, and the copies have to be stopped first.
    still_runs = isinstance(remote, PodJob) and any(each.is_released and not each.has_ended for each in remote.members)
    return _finish(workload, result, now, seen.job) if result and not still_runs else None


def _cause_of_failure(remote: Remote) -> str | None:
    return headline(remote.job, remote.pod_report.failure) if remote.job and remote.pod_report else None


def _with_late_cause(workload: Workload, seen: Observation) -> Workload:
    """The watch on pods can lag behind that on jobs."""
    has_failed = workload.state is State.FAILED and workload.final_status and workload.job_kind != POD.name
    message = _cause_of_failure(seen.remote) if has_failed else None
    return replace(workload, cause=replace(workload.cause, message=message)) if message else workload


def _finish(
    workload: Workload, result: Result, now: datetime, job: Job | None = None, final_status: Json | None = None
) -> Workload:
    state = State.SUCCEEDED if result.succeeded else State.FAILED
    final_status = job.endings() if isinstance(job, PodJob) else final_status
    ended = moves.end(workload, state, cause_of(result), now, final_status=final_status)
    if not (workload.live_attempt and (attempt := ended.attempt) and attempt.started_at):
        return ended
    # After an outage, the time since the job's real end is nobody's usage.
    said = job.finished_at() if job else None
    ran_until = max(said, attempt.started_at) if said and said < now - _CLOCKS_MAY_DIFFER else now
    return replace(ended, ended_attempt=replace(attempt, ended_at=ran_until, unseen_since=None))


def _while_reserved(workload: Workload, phase: Reserved | Searching, seen: Observation, now: datetime) -> Workload:
    """`scheduling.dispatchers` ends a search."""
    if seen.route.withdrawal:
        return moves.withdraw(workload, seen.route.withdrawal, now)
    if cause := admission_checks.awaited(workload, seen):
        return moves.await_checks(workload, phase.reservation, cause)
    if isinstance(phase, Searching):
        failed_placements = placement_failures.at(workload.failed_placements, now)
        return replace(workload, failed_placements=failed_placements, obstacles=seen.route.obstacles)
    return _place(workload, admission_checks.with_updates(workload, phase.reservation, seen), seen, now)


def _place(workload: Workload, reservation: Reservation, seen: Observation, now: datetime) -> Workload:
    """It has quota, and has passed its checks."""
    if seen.job and (problem := seen.job.conflict(reservation.grants())):
        cause = Cause(Reason.FAILED_TO_START, f"What its admission checks add cannot be applied: {problem}")
        return moves.end(workload, State.FAILED, cause, now)
    if reservation.check or reservation.awaits_topology:
        return moves.begin_search(workload, reservation, now)
    reservation = replace(reservation, admitted_at=reservation.admitted_at or now)
    # A reservation has one attempt at most, so its id is as good as a new one.
    return moves.admit(workload, reservation, MANAGER if workload.job_kind else None, reservation.id)


def _while_placed(workload: Workload, phase: Admitted | Running, seen: Observation, now: datetime) -> Workload:
    attempt = phase.attempt
    if seen.remote.reach is Reachability.UNREACHABLE:
        return replace(workload, cause=seen.unreachable(attempt.worker, "the job may still be running there"))
    if isinstance(phase, Admitted):
        attempt = replace(attempt, awaits_create=not attempt.is_local and seen.remote.job is None)
        return moves.release(workload, attempt, now) if _may_start(attempt, seen) else workload
    if seen.remote.reach is not Reachability.CONNECTED:
        return workload
    running = starting_pods.how_it_runs(workload, attempt, seen.remote.pod_report, now)
    return replace(workload, cause=resizing.cause_of(workload, running, seen.remote))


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
    if isinstance(seen.job, PodJob) and seen.job.holds_up_a_deletion and seen.demand is None:
        return False
    if workload.state is State.DELETED and shows_pods(seen.job):
        return False
    if workload.state is State.DELETED or seen.demand is None:
        return seen.object is None or not (workload.job_kind or seen.object.held)
    if seen.job and not seen.job.shows_its_end:
        return False
    return seen.object is None or (seen.object.result is not None and not seen.object.held)


def shows_pods(job: Job | None) -> bool:
    """A deleted job on the manager, whose status is the hub's to write, still counts pods on a worker."""
    is_ours = job and job.meta.deleting and job.managed_by == keys.MULTIKUEUE and job.result is None
    return bool(job and is_ours and job.activity().pods)
