"""What can be seen that makes an admitted workload give up its place."""

from hub.jobs.kind import Result
from hub.lifecycle.observation import Observation, Reach
from hub.lifecycle.records import Attempt, Cause, Demand, Outcome, Stop, Workload

DELETED = Cause("Deleted", "It was deleted from the manager")
_ON_HOLD = Cause("OnHold", "The job was suspended; set its suspend field to false to queue it again")
DEACTIVATED = Cause("Deactivated", "The workload is deactivated; set spec.active to true to queue it again")


def suspension_of(seen: Observation) -> Cause | None:
    if seen.object and not seen.object.active:
        return DEACTIVATED
    return _ON_HOLD if seen.job and seen.job.suspended_by_user else None


def manager_result(workload: Workload, seen: Observation) -> Result | None:
    """A result that someone other than the hub wrote on the manager."""
    source = seen.job if workload.job_kind else seen.object
    return source.result if source else None


def reason_to_stop(workload: Workload, seen: Observation) -> Stop | None:
    if seen.demand is None:
        return Stop(Outcome.DELETED, DELETED)
    if suspension := suspension_of(seen):
        return Stop(Outcome.SUSPENDED, suspension)
    if eviction := _eviction(workload, seen, seen.demand):
        return Stop(Outcome.EVICTED, eviction)
    attempt = workload.live_attempt
    return _trouble_on_worker(attempt, seen) if attempt else None


def _eviction(workload: Workload, seen: Observation, demand: Demand) -> Cause | None:
    if manager_result(workload, seen):
        return Cause("FinishedOnManager", "Something else marked the job as finished on the manager")
    if seen.object and seen.object.meta.deleting:
        return Cause("WorkloadDeleted", "The job's Workload was deleted")
    if demand.local_queue != workload.demand.local_queue:
        return Cause("JobChanged", "The job was moved to another queue")
    counts = [[pod_set.count for pod_set in d.pod_sets] for d in (demand, workload.demand)]
    if workload.job_kind and demand.pod_sets and counts[0] != counts[1]:
        return Cause("JobChanged", "The job's number of pods changed")
    attempt, job = workload.live_attempt, seen.job
    if attempt and job and job.running_attempt != attempt.id and demand.pod_sets != workload.demand.pod_sets:
        return Cause("JobChanged", "The job's pods changed before it started")
    if attempt and job and job.running_attempt == attempt.id and workload.reservation:
        granted = {assignment.pod_set: assignment.count for assignment in workload.reservation.assignments}
        if job.sizes() != granted:
            return Cause("JobChanged", "The job has another number of pods than it was admitted with")
    return seen.route.drain


def _trouble_on_worker(attempt: Attempt, seen: Observation) -> Stop | None:
    remote, worker = seen.remote, attempt.worker
    if remote.refusal:
        return Stop(Outcome.REFUSED, Cause("PlacementFailed", remote.refusal))
    if remote.reach is Reach.UNREACHABLE and attempt.started_at is None:
        return Stop(Outcome.REFUSED, Cause("PlacementFailed", f"Worker {worker} became unreachable"))
    if remote.reach is not Reach.CONNECTED or attempt.is_local:
        return None
    if remote.job.meta.deleting if remote.job else attempt.started_at:
        return Stop(Outcome.LOST, Cause("RemoteJobDeleted", f"The job was deleted on worker {worker}"))
    if remote.job and remote.job.released and remote.job.suspended:
        return Stop(Outcome.LOST, Cause("EvictedOnWorker", f"The job was suspended on worker {worker}"))
    if remote.job and not remote.job.released and not remote.job.suspended:
        message = f"Something on worker {worker} unsuspended the job before the hub released it"
        return Stop(Outcome.REFUSED, Cause("PlacementFailed", message))
    return None
