"""What can be seen that makes an admitted workload give up its place."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from hub.api.extensions.annotations import Hold
from hub.jobs import elastic
from hub.jobs.kind import Result
from hub.jobs.kinds.pod import POD
from hub.jobs.pod_groups.pod_job import PodJob
from hub.jobs.pods.claims import class_of
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Attempt, Demand, Eviction, Outcome, State
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import admission_checks, resizing
from hub.lifecycle.transitions.deadlines import OUT_OF_TIME
from hub.lifecycle.transitions.observation import HELD, Observation, Reachability, Rejection, Remote, Step

DELETED = Cause(Reason.DELETED, "It was deleted from the manager")
_ON_HOLD = Cause(Reason.ON_HOLD, "The job was suspended; set its suspend field to false to queue it again")
DEACTIVATED = Cause(Reason.DEACTIVATED, "The workload is deactivated; set spec.active to true to queue it again")


def deletion_of(workload: Workload) -> Cause:
    """A Pod cannot run twice, so an eviction ends with the hub deleting it."""
    eviction = workload.eviction
    if workload.job_kind != POD.name or eviction is None or eviction.outcome is Outcome.DELETED:
        return DELETED
    return Cause(Reason.DELETED, f"It was deleted after its eviction: {eviction.cause.message}")


def suspension_of(seen: Observation) -> Cause | None:
    if seen.object and not seen.object.active:
        return DEACTIVATED
    if seen.job and seen.job.hold is Hold.STOP:
        return HELD
    return _ON_HOLD if seen.job and seen.job.suspended_by_user else None


def manager_result(workload: Workload, seen: Observation) -> Result | None:
    """A result that someone other than the hub wrote on the manager."""
    source = seen.job if workload.job_kind else seen.object
    return source.result if source else None


def reason_to_stop(workload: Workload, seen: Observation, now: datetime) -> Eviction | None:
    if seen.demand is None:
        return Eviction(Outcome.DELETED, DELETED)
    if suspension := suspension_of(seen):
        return Eviction(Outcome.SUSPENDED, suspension)
    if cause := _eviction(workload, seen, seen.demand) or (seen.object and seen.object.eviction_of(workload, now)):
        return Eviction(Outcome.EVICTED, cause)
    attempt = workload.live_attempt
    if workload.job_kind and attempt is None and (gate := seen.gate):
        return Eviction(Outcome.SUSPENDED, gate)  # It was held just now, or has joined a prebuilt Workload with quota.
    if workload.state is State.RESERVED and seen.remote.refusal:
        return _refused(seen.remote.refusal)
    if attempt and attempt.started_at and seen.is_given_up:
        cause = Cause(Reason.WORKER_LOST, f"Worker {attempt.worker} could not be reached, and was given up")
        return Eviction(Outcome.LOST, cause, passing=True)
    return admission_checks.failure(workload, seen) or (_trouble_on_worker(attempt, seen.remote) if attempt else None)


def _eviction(workload: Workload, seen: Observation, demand: Demand) -> Cause | None:
    if manager_result(workload, seen):
        return Cause(Reason.FINISHED_ON_MANAGER, "Something else marked the job as finished on the manager")
    if seen.object and seen.object.meta.deleting:
        return Cause(Reason.WORKLOAD_DELETED, "The job's Workload was deleted")
    if cause := seen.out_of_sync or (seen.object and seen.object.deactivation):
        return cause
    if demand.local_queue != workload.demand.local_queue:
        return Cause(Reason.JOB_CHANGED, "The job was moved to another queue")
    attempt, job = workload.live_attempt, seen.job
    started = attempt and job and job.running_attempt == attempt.id
    if attempt and attempt.is_local and _claims_more(demand, workload.demand):
        return Cause(Reason.JOB_CHANGED, "Its ResourceClaimTemplate now asks for more devices than it is charged for")
    if started and job and job.kind.runtimes:
        return seen.route.drain  # An edit to its runtime does not reach pods that are running.
    is_elastic = resizing.may_resize(workload, seen)
    if cause := _new_size(workload, seen, demand, is_elastic=is_elastic):
        return cause
    if job and not started and _pods_differ(workload, seen, demand):
        return Cause(Reason.JOB_CHANGED, "The job's pods changed before it started")
    if attempt and attempt.is_local and _requests_were_edited(workload, seen, demand):
        return Cause(Reason.JOB_CHANGED, "What the job's pods request changed")
    if job and not attempt and seen.route.obstacle and seen.route.obstacle.reason == Reason.WRONG_MANAGED_BY:
        return seen.route.obstacle
    if job and started and workload.reservation and not (is_elastic or isinstance(job, PodJob)):
        granted = {assignment.pod_set: assignment.count for assignment in workload.reservation.assignments}
        if job.sizes() != granted:
            return Cause(Reason.JOB_CHANGED, "The job has another number of pods than it was admitted with")
    return seen.route.drain


def _new_size(workload: Workload, seen: Observation, demand: Demand, *, is_elastic: bool) -> Cause | None:
    if is_elastic and elastic.fell_short(seen.remote.job, seen.job):
        return Cause(Reason.JOB_CHANGED, "The job ended on its worker before it had grown to all its completions")
    counts = [[pod_set.count for pod_set in each.pod_sets] for each in (demand, workload.demand)]
    # A growth that has its quota can still meet a hindrance, as when the hub's role on the worker shrinks.
    is_changing = counts[0] != counts[1] or (is_elastic and resizing.is_under_way(workload, seen))
    if not (workload.job_kind and all(counts) and is_changing):
        return None
    if not is_elastic:
        return Cause(Reason.JOB_CHANGED, "The job's number of pods changed")
    why = resizing.hindrance(workload, seen)
    return Cause(Reason.JOB_CHANGED, f"The job has to start again at its new size, since {why}") if why else None


def _pods_differ(workload: Workload, seen: Observation, demand: Demand) -> bool:
    """An earlier release read less from the same templates, which is no edit."""
    if demand.pod_sets == workload.demand.pod_sets:
        return False
    new, old = (
        [replace(pod_set, topology=None, one_per_node=False, needs_scheduler=False) for pod_set in each.pod_sets]
        for each in (demand, workload.demand)
    )
    return new != old or not (seen.job and seen.object and seen.job.pod_sets() == seen.object.pod_sets)


def _claims_more(new: Demand, old: Demand) -> bool:
    """The manager makes the next pod's claims from the template as it is then.

    A job that has no devices on record was admitted before the hub counted them, and goes on.
    """
    now, before = (
        Counter({(pods.name, r): n for pods in each.pod_sets for r, n in pods.requests if class_of(r)})
        for each in (new, old)
    )
    return bool(before and now - before)


def _requests_were_edited(workload: Workload, seen: Observation, demand: Demand) -> bool:
    """The manager's operator makes its next pod from the edited job. A new LimitRange alone stops nothing."""
    if isinstance(seen.job, PodJob):
        return False
    new, old = ([pod_set.requests for pod_set in each.pod_sets] for each in (demand, workload.demand))
    return bool(new != old and seen.job and seen.object and seen.job.has_other_pods_than(seen.object.pod_sets))


def _trouble_on_worker(attempt: Attempt, remote: Remote) -> Eviction | None:
    job, worker = remote.job, attempt.worker
    if remote.refusal:
        return _refused(remote.refusal)
    if remote.reach is Reachability.UNREACHABLE and attempt.started_at is None:
        return _refused(Rejection(f"Worker {worker} became unreachable", passing=True))
    if remote.reach is not Reachability.CONNECTED or attempt.is_local:
        return None
    if job.meta.deleting if job else attempt.started_at and not attempt.awaits_create:
        return Eviction(Outcome.LOST, Cause(Reason.REMOTE_JOB_DELETED, f"The job was deleted on worker {worker}"))
    if job and not job.released and not job.suspended:
        return _refused(Rejection(f"Something on worker {worker} unsuspended the job before the hub released it"))
    if remote.queued:
        return _trouble_in_queue(worker, remote)
    if job and job.released and job.suspended:
        return Eviction(
            Outcome.LOST, Cause(Reason.EVICTED_ON_WORKER, f"The job was suspended on worker {worker}"), passing=True
        )
    return None


def _trouble_in_queue(worker: str, remote: Remote) -> Eviction | None:
    remote_workload = remote.remote_workload
    if remote_workload is None or remote_workload.meta.deleting:
        return Eviction(
            Outcome.LOST, Cause(Reason.REMOTE_JOB_DELETED, f"The job's Workload was deleted on worker {worker}")
        )
    if ending := remote_workload.ending:
        if ending.reason in ("Succeeded", "Failed"):
            return None  # The job's own watch is about to say so.
        message = f"Worker {worker} gave the job up as {ending.reason}: {ending.message}"
        return Eviction(
            Outcome.REFUSED,
            Cause(Reason.OUT_OF_SYNC_ON_WORKER if ending.reason == "OutOfSync" else Reason.PLACEMENT_FAILED, message),
        )
    if remote_workload.lets_its_job_run:
        return None
    if remote_workload.eviction and remote_workload.eviction.reason == OUT_OF_TIME.reason:
        return Eviction(Outcome.EVICTED, OUT_OF_TIME)
    why = f": {remote_workload.eviction.message}" if remote_workload.eviction else ""
    return Eviction(
        Outcome.LOST, Cause(Reason.EVICTED_ON_WORKER, f"The job was evicted on worker {worker}{why}"), passing=True
    )


def _refused(rejection: Rejection) -> Eviction:
    cause = Cause(Reason.PLACEMENT_FAILED, rejection.message)
    return Eviction(Outcome.REFUSED, cause, passing=rejection.passing, by_manager=rejection.step is Step.SHOW_ADMISSION)
