"""The way from an eviction back into the queue: pods gone, then quota free, then the Workload cleared."""

from dataclasses import replace
from datetime import UTC, datetime

from hub.jobs.pod_groups.pod_job import PodJob
from hub.lifecycle.model.causes import QUEUED, Cause, Reason
from hub.lifecycle.model.phases import Requeuing, Stopping
from hub.lifecycle.model.records import MANAGER, Attempt, Eviction, Outcome, PlacementFailure, State, Timing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves, placement_failures
from hub.lifecycle.transitions.evictions import DEACTIVATED, DELETED, deletion_of, suspension_of
from hub.lifecycle.transitions.observation import Observation, Reachability, Step
from hub.lifecycle.transitions.pods import foreign_owner, stopping_pods


def while_stopping(workload: Workload, phase: Stopping, seen: Observation, now: datetime) -> Workload:
    attempt = phase.attempt
    if attempt and not (_has_stopped(attempt, seen, now) or stopping_pods.is_given_up(workload, seen, now)):
        return replace(workload, cause=_why_not_stopped(workload, attempt, seen, now) or phase.eviction.cause)
    if cause := foreign_owner.hold_up(workload, phase.eviction, seen, now):
        return replace(workload, cause=cause)
    left = _what_is_left(attempt, seen, now) if attempt else ""
    if seen.demand is None and deletion_of(workload) is DELETED:
        return moves.end(workload, State.DELETED, DELETED, now, left)
    failed_placements = _failed_placements(workload, phase.eviction, seen, now)
    return replace(moves.free_quota(workload, phase.eviction, now, left), failed_placements=failed_placements)


def while_requeuing(workload: Workload, phase: Requeuing, seen: Observation, now: datetime) -> Workload:
    if seen.demand is None:
        return moves.end(workload, State.DELETED, deletion_of(workload), now)
    if _must_be_cleared_first(workload, phase.eviction, seen):
        return workload
    state, cause = state_in_queue(phase.eviction, workload.timing, seen)
    return moves.wait(workload, state, cause, demand=seen.demand, cluster_queue=seen.route.cluster_queue)


def _must_be_cleared_first(workload: Workload, eviction: Eviction, seen: Observation) -> bool:
    """Otherwise it queues at once, so that nothing overtakes it while its Workload is written."""
    if seen.object is None:
        return False
    if not seen.object.has_admission:
        return not workload.job_kind and seen.object.has_verdicts  # Its owner has cleared only the admission.
    if seen.object.has_new_eviction:
        return True  # It would count for the next reservation too.
    # Without a job, the admission would look like one that someone else made. A check's state would count
    # for the next reservation. And Kueue's clients expect to see a retry after a worker's eviction.
    return (
        not workload.job_kind or seen.object.has_verdicts or (seen.remote.queued and eviction.outcome is Outcome.LOST)
    )


def _failed_placements(
    workload: Workload, eviction: Eviction, seen: Observation, now: datetime
) -> tuple[PlacementFailure, ...]:
    blamed = MANAGER if eviction.by_manager else None
    worker = workload.live_attempt.worker if workload.live_attempt else blamed
    if worker is None or eviction.outcome not in (Outcome.REFUSED, Outcome.LOST):
        return workload.failed_placements
    most = None if eviction.passing else seen.limits.max_failed_placements
    return placement_failures.after(workload.failed_placements, worker, eviction.cause.message, now, most)


def _why_not_stopped(workload: Workload, attempt: Attempt, seen: Observation, now: datetime) -> Cause | None:
    remote = seen.remote
    if remote.reach is Reachability.UNREACHABLE:
        return seen.unreachable(attempt.worker, "the job must stop, and may still be running there")
    if remote.refusal and remote.refusal.step is Step.STOP:
        return Cause(Reason.STOP_REFUSED, remote.refusal.message)
    return stopping_pods.hold_up(workload, attempt, seen, now)


def _has_stopped(attempt: Attempt, seen: Observation, now: datetime) -> bool:
    remote = seen.remote
    if remote.reach is Reachability.CONNECTED:
        is_inert = remote.job is None or stopping_pods.is_leftover(remote.job, remote.pod_report, now)
        return is_inert and remote.pods == 0 and remote.remote_workload is None
    # What is left is removed when the worker returns. Nothing runs twice unless the policy or an operator
    # allows it: either the remote job was never released, or the manager's is gone.
    # A StatefulSet makes a Pod of the same identity as soon as the old one is gone.
    has_successor = isinstance(seen.job, PodJob) and seen.job.is_serving
    harmless = attempt.started_at is None or (seen.demand is None and not has_successor)
    return remote.reach is Reachability.UNREACHABLE and (harmless or seen.is_given_up)


def _what_is_left(attempt: Attempt, seen: Observation, now: datetime) -> str:
    """For the history of an attempt that is over."""
    job, pods = seen.remote.job, seen.remote.pod_report
    if not _has_stopped(attempt, seen, now):
        stuck = stopping_pods.stuck_pods(pods, now)
        return f"Given up while it might still run. {stopping_pods.naming(stuck) if stuck else ''}".strip()
    return f"Its job is still on the worker, kept by {stopping_pods.what_keeps(job, pods)}" if job else ""


def state_in_queue(eviction: Eviction | None, timing: Timing, seen: Observation) -> tuple[State, Cause]:
    if suspension := timing.deactivation or suspension_of(seen):
        by_the_hub = eviction and eviction.cause.reason.is_automatic_deactivation and not eviction.reactivated
        why = f"{eviction.cause.message}. {DEACTIVATED.message}" if eviction and by_the_hub else suspension.message
        return State.SUSPENDED, Cause(Reason.DEACTIVATED if timing.deactivation else suspension.reason, why)
    if gate := seen.gate:
        return State.SUSPENDED, gate
    if timing.requeue_at:
        why = eviction.cause.message if eviction and eviction.requeue_at else "Its pods were not ready in time"
        message = f"{why}; it queues again at {timing.requeue_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        return State.INADMISSIBLE, Cause(Reason.BACKING_OFF, message)
    if seen.route.obstacle:
        return State.INADMISSIBLE, seen.route.obstacle
    return (State.SUSPENDED, seen.capped) if seen.capped else (State.PENDING, QUEUED)
