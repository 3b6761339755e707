"""The first record of a workload, and taking over what a Workload object says is already admitted."""

from datetime import datetime

from hub.api import conditions, keys, quantity
from hub.jobs.job import Job
from hub.lifecycle.records import MANAGER, WAITING, Assignment, Charge, Demand, Reservation, Workload
from hub.lifecycle.transitions import admit, release, reserve
from hub.lifecycle.workload_object import WorkloadObject, attempt_in


def new_workload(workload_id: str, source: Job | WorkloadObject) -> Workload:
    """A record that its first `step` will complete."""
    meta, job = source.meta, source if isinstance(source, Job) else None
    return Workload(
        id=workload_id,
        key=job.workload_key if job else meta.key,
        source_uid=meta.uid,
        job_kind=job.kind.resource.kind if job else None,
        job_name=meta.name if job else None,
        submitter=job.submitter if job else None,
        submitted_at=meta.created_at,
        queued_at=meta.created_at,
        arrival=int(meta.resource_version),
        demand=Demand(""),
        labels=meta.labels,
    )


def must_adopt(workload: Workload, seen: WorkloadObject, job: Job | None, *, is_new: bool) -> bool:
    """Whether the object shows an admission of which the database knows nothing.

    For a job, that is an attempt from before the database was lost. Starting another would run it twice.
    """
    if workload.state not in WAITING or not seen.has_admission:
        return False
    return is_new and _attempt_shown(seen, job) is not None if workload.job_kind else True


def _attempt_shown(seen: WorkloadObject, job: Job | None) -> tuple[str, str] | None:
    if job and seen.worker and seen.attempt:
        return seen.worker, seen.attempt
    runs_here = job and not job.suspended and job.managed_by != keys.MULTIKUEUE
    return (MANAGER, job.running_attempt) if job and runs_here and job.running_attempt else None


def adopt(workload: Workload, seen: WorkloadObject, job: Job | None, reservation_id: str, now: datetime) -> Workload:
    """Counts the object's admission against quota. An attempt that it names may well be running."""
    status = seen.status()
    assignments = tuple(
        Assignment(
            entry["name"],
            entry.get("count", 0),
            tuple(
                Charge(flavor, resource, max(0, quantity.amount(resource, usage)))
                for resource, usage in entry.get("resourceUsage", {}).items()
                if (flavor := entry.get("flavors", {}).get(resource))
            ),
        )
        for entry in status["admission"].get("podSetAssignments", ())
    )
    checks = (check["name"] for check in status.get("admissionChecks", ()) if attempt_in(check))
    cluster_queue = status["admission"].get("clusterQueue", "")
    reservation = Reservation(reservation_id, cluster_queue, assignments, now, next(checks, None))
    open_checks = [check["name"] for check in status.get("admissionChecks", ()) if check["state"] != "Ready"]
    if job is None and open_checks and not conditions.is_true(status.get("conditions", ()), "Admitted"):
        return reserve(workload, reservation, open_checks)
    adopted = admit(workload, reservation, *(_attempt_shown(seen, job) or (None, "")))
    return release(adopted, adopted.attempt, now) if adopted.attempt else adopted
