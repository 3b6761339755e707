"""How a workload moves from state to state.

`step` makes at most one move, so that each one reaches the history. Two rules carry the promises:
a worker that cannot be seen changes nothing about work that may be running there, and an attempt
that may have started is over only when its job and its pods are seen to be gone.
"""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from hub.jobs.kind import Result
from hub.lifecycle.backoff import delay_after
from hub.lifecycle.observation import Observation, Reach, Remote
from hub.lifecycle.records import (
    ENDED,
    QUEUED,
    WAITING,
    Attempt,
    Cause,
    Demand,
    Outcome,
    Reservation,
    Setback,
    State,
    Stop,
    Workload,
)

_DELETED = Cause("Deleted", "It was deleted from the manager")
_ON_HOLD = Cause("OnHold", "The job was suspended; set its suspend field to false to queue it again")
_DEACTIVATED = Cause("Deactivated", "The workload is deactivated; set spec.active to true to queue it again")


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
    if stop := _reason_to_stop(workload, seen):
        evictions = Counter(workload.evictions) + Counter([stop.cause.reason])
        return workload.moved(State.STOPPING, stop.cause, stop=replace(stop, at=now), evictions=dict(evictions))
    return _while_placed(workload, seen, now)


def admit(workload: Workload, reservation: Reservation, worker: str | None, attempt_id: str) -> Workload:
    message = f"Quota reserved in ClusterQueue {reservation.cluster_queue}"
    attempt = workload.attempt
    if worker:
        number = attempt.number + 1 if attempt else 1
        attempt = Attempt(attempt_id, number, worker, reservation.id, reservation.reserved_at)
        message += f"; sending it to worker {worker}"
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


def wakes_at(workload: Workload) -> datetime | None:
    """When the record will change although nothing else has."""
    if workload.state not in WAITING:
        return None
    return min((setback.until for setback in workload.setbacks if setback.until), default=None)


def _while_waiting(workload: Workload, seen: Observation, now: datetime) -> Workload:
    if result := _manager_result(workload, seen):
        return _finish(workload, result, now)
    if seen.demand is None:
        return workload.moved(State.DELETED, _DELETED, ended_at=now)
    state, cause = _place_in_line(seen)
    if state is workload.state is State.PENDING and seen.route.cluster_queue == workload.cluster_queue:
        cause = workload.cause  # The scheduler's, which says more.
    return workload.moved(
        state,
        cause,
        demand=seen.demand,
        cluster_queue=seen.route.cluster_queue,
        submitter=(seen.job.submitter if seen.job else None) or workload.submitter,
        labels=seen.job.meta.labels if seen.job else workload.labels,
        setbacks=tuple(replace(s, until=None) if s.until and s.until <= now else s for s in workload.setbacks),
    )


def _place_in_line(seen: Observation) -> tuple[State, Cause]:
    if suspension := _suspension(seen):
        return State.SUSPENDED, suspension
    if seen.route.obstacle:
        return State.INADMISSIBLE, seen.route.obstacle
    return State.PENDING, QUEUED


def _suspension(seen: Observation) -> Cause | None:
    if seen.object and not seen.object.active:
        return _DEACTIVATED
    return _ON_HOLD if seen.job and seen.job.suspended_by_user else None


def _manager_result(workload: Workload, seen: Observation) -> Result | None:
    """A result that someone other than the hub wrote on the manager."""
    source = seen.job if workload.job_kind else seen.object
    return source.result if source else None


def _finished(workload: Workload, seen: Observation, now: datetime) -> Workload | None:
    if not workload.live_attempt:
        result = _manager_result(workload, seen)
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
    return replace(workload, attempt=attempt, reservation=None)


def _reason_to_stop(workload: Workload, seen: Observation) -> Stop | None:
    if seen.demand is None:
        return Stop(Outcome.DELETED, _DELETED)
    if suspension := _suspension(seen):
        return Stop(Outcome.SUSPENDED, suspension)
    if eviction := _eviction(workload, seen, seen.demand):
        return Stop(Outcome.EVICTED, eviction)
    attempt = workload.live_attempt
    return _trouble_on_worker(attempt, seen) if attempt else None


def _eviction(workload: Workload, seen: Observation, demand: Demand) -> Cause | None:
    if _manager_result(workload, seen):
        return Cause("FinishedOnManager", "Something else marked the job as finished on the manager")
    if seen.object and seen.object.meta.deleting:
        return Cause("WorkloadDeleted", "The job's Workload was deleted")
    if demand.local_queue != workload.demand.local_queue:
        return Cause("JobChanged", "The job was moved to another queue")
    counts = [[pod_set.count for pod_set in d.pod_sets] for d in (demand, workload.demand)]
    if workload.job_kind and demand.pod_sets and counts[0] != counts[1]:
        return Cause("JobChanged", "The job's number of pods changed")
    return seen.route.drain


def _trouble_on_worker(attempt: Attempt, seen: Observation) -> Stop | None:
    remote, worker = seen.remote, attempt.worker
    if remote.refusal:
        return Stop(Outcome.REFUSED, Cause("PlacementFailed", remote.refusal))
    if remote.reach is Reach.UNREACHABLE and attempt.started_at is None:
        return Stop(Outcome.REFUSED, Cause("PlacementFailed", f"Worker {worker} became unreachable"))
    if remote.reach is not Reach.CONNECTED:
        return None
    if remote.job.meta.deleting if remote.job else attempt.started_at:
        return Stop(Outcome.LOST, Cause("RemoteJobDeleted", f"The job was deleted on worker {worker}"))
    if remote.job and remote.job.released and remote.job.suspended:
        return Stop(Outcome.LOST, Cause("EvictedOnWorker", f"The job was suspended on worker {worker}"))
    if remote.job and not remote.job.released and not remote.job.suspended:
        message = f"Something on worker {worker} unsuspended the job before the hub released it"
        return Stop(Outcome.REFUSED, Cause("PlacementFailed", message))
    return None


def _while_placed(workload: Workload, seen: Observation, now: datetime) -> Workload:
    new, old = seen.demand, workload.demand
    if new and (new.priority, new.priority_class) != (old.priority, old.priority_class):
        return replace(workload, demand=replace(old, priority=new.priority, priority_class=new.priority_class))
    attempt = workload.live_attempt
    if attempt is None:
        return workload
    if workload.state is State.ADMITTED:
        recorded = seen.object and (seen.object.worker, seen.object.attempt) == (attempt.worker, attempt.id)
        return release(workload, attempt, now) if recorded and seen.remote.job else workload
    if seen.remote.reach is Reach.UNREACHABLE:
        message = f"Worker {attempt.worker} cannot be reached; the job may still be running there"
        return replace(workload, cause=Cause("WorkerUnreachable", message))
    return replace(workload, cause=_running_on(attempt)) if seen.remote.reach is Reach.CONNECTED else workload


def _running_on(attempt: Attempt) -> Cause:
    return Cause("Started", f"Running on worker {attempt.worker}")


def _while_stopping(workload: Workload, seen: Observation, now: datetime) -> Workload:
    assert workload.stop
    if workload.live_attempt and not _has_stopped(workload.live_attempt, seen):
        return replace(workload, cause=_why_not_stopped(workload.stop, workload.live_attempt, seen.remote))
    if seen.demand is None:
        vacated = _vacated(workload, Stop(Outcome.DELETED, _DELETED), now)
        return vacated.moved(State.DELETED, _DELETED, ended_at=now)
    if workload.reservation:
        return replace(_vacated(workload, workload.stop, now), setbacks=_setbacks(workload, workload.stop, now))
    if not workload.job_kind and seen.object and seen.object.has_admission:
        # Until the hub has cleared it, this admission would look like one that someone else made.
        return workload
    return workload.moved(*_place_in_line(seen), demand=seen.demand, cluster_queue=seen.route.cluster_queue)


def _why_not_stopped(stop: Stop, attempt: Attempt, remote: Remote) -> Cause:
    if remote.reach is Reach.UNREACHABLE:
        return Cause("WorkerUnreachable", f"The job must stop, but worker {attempt.worker} cannot be reached")
    if remote.refusal and remote.refusal != stop.cause.message:
        return Cause("StopRefused", remote.refusal)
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
