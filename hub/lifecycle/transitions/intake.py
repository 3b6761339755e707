"""The first record of a workload, and taking over what a Workload object says is already admitted."""

from collections.abc import Container
from dataclasses import replace
from datetime import datetime, timedelta

from hub.api import conditions, keys, quantity
from hub.jobs.job import Job
from hub.lifecycle.model.backlog import CreateExpectation, number_of
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import (
    ENDED,
    MANAGER,
    WAITING,
    AssignedPodSet,
    Charge,
    Demand,
    Eviction,
    Outcome,
    Reservation,
    State,
)
from hub.lifecycle.model.topology import TopologyAssignment
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.workload_object import WorkloadObject, attempt_in
from hub.lifecycle.transitions.moves import admit, evict, release, reserve


def new_workload(workload_id: str, source: Job | WorkloadObject) -> Workload:
    """A record that its first `step` will complete."""
    meta, job = source.meta, source if isinstance(source, Job) else None
    return Workload(
        id=workload_id,
        key=job.workload_key if job else meta.key,
        source_uid=meta.uid,
        job_kind=job.kind.name if job else None,
        job_name=meta.name if job else None,
        submitter=job.submitter if job else None,
        submitted_at=meta.created_at,
        queued_at=meta.created_at,
        arrival=int(meta.resource_version),
        demand=Demand(""),
        labels=meta.labels,
    )


def from_backlog(workload: Workload, expectation: CreateExpectation) -> Workload:
    """It keeps the place that it had there. Its dependencies were judged there too."""
    since = expectation.submitted_at
    return replace(
        workload,
        id=expectation.id,
        submitted_at=since,
        queued_at=since,
        arrival=number_of(expectation.id),
        verdict=expectation.verdict,
    )


def is_ahead(workload: Workload, seen: WorkloadObject, job: Job | None, unknown_attempts: Container[str]) -> bool:
    """Whether the object shows an admission of which the database knows nothing.

    For a job, that is an attempt from commits that the database has lost. Starting another would run it twice.
    """
    if workload.state in ENDED or not seen.has_admission:
        return False
    if not workload.job_kind:
        return workload.state in WAITING
    shown, own = attempt_shown(seen, job), workload.attempt.id if workload.attempt else None
    return shown is not None and shown[1] != own and shown[1] in unknown_attempts


def without_outdated(workload: Workload, outdated: Container[str], now: datetime) -> Workload | None:
    """Evicts one that has not started, if its reservation is among these. It loses nothing by queueing again."""
    is_yet_to_start = workload.state in (State.RESERVED, State.ADMITTED)
    if not (is_yet_to_start and workload.reservation and workload.reservation.id in outdated):
        return None
    cause = Cause(Reason.SUPERSEDED, "The database has lost commits, in which its quota may have gone to others")
    return evict(workload, Eviction(Outcome.EVICTED, cause), now)


def attempt_shown(seen: WorkloadObject, job: Job | None) -> tuple[str, str] | None:
    if job and seen.worker and seen.attempt:
        return seen.worker, seen.attempt
    runs_here = job and not job.suspended and job.managed_by != keys.MULTIKUEUE
    return (MANAGER, job.running_attempt) if job and runs_here and job.running_attempt else None


def adopt(workload: Workload, seen: WorkloadObject, job: Job | None, reservation_id: str, now: datetime) -> Workload:
    """Counts the object's admission against quota. An attempt that it names may well be running."""
    status = seen.status()
    assignments = tuple(
        AssignedPodSet(
            entry["name"],
            entry.get("count", 0),
            tuple(
                Charge(flavor, resource, max(0, quantity.amount(resource, usage)))
                for resource, usage in entry.get("resourceUsage", {}).items()
                if (flavor := entry.get("flavors", {}).get(resource))
            ),
            topology=TopologyAssignment.shown_as(entry.get("topologyAssignment")),
        )
        for entry in status["admission"].get("podSetAssignments", ())
    )
    finished = {entry["name"]: entry["count"] for entry in status.get("reclaimablePods", ())}
    sizes = job.sizes() if job and not job.suspended else {}
    assignments = tuple(a.at_full_size(sizes.get(a.pod_set, 0), finished.get(a.pod_set, 0)) for a in assignments)
    checks = (check["name"] for check in status.get("admissionChecks", ()) if attempt_in(check))
    cluster_queue = status["admission"].get("clusterQueue", "")
    admitted = conditions.find(status.get("conditions", ()), "Admitted") if job else None
    # That time is cut to the second, which must not bring the end of a time limit forward.
    cut_off = timedelta(seconds=1 if workload.time_limit else 0)
    since = min(now, datetime.fromisoformat(admitted["lastTransitionTime"]) + cut_off) if admitted else now
    reservation = Reservation(reservation_id, cluster_queue, assignments, since, next(checks, None))
    if job:
        ran = status.get("accumulatedPastExecutionTimeSeconds", 0)
        workload = replace(workload, timing=replace(workload.timing, ran_seconds=ran))
    open_checks = [check["name"] for check in status.get("admissionChecks", ()) if check["state"] != "Ready"]
    if job is None and open_checks and not conditions.is_true(status.get("conditions", ()), "Admitted"):
        return reserve(workload, reservation, open_checks)
    adopted = admit(workload, reservation, *(attempt_shown(seen, job) or (None, "")))
    if adopted.live_attempt is None:
        return adopted
    # Its hours count from its admission, but nobody has been watching its pods.
    timing = replace(adopted.timing, unseen_seconds=(now - since).total_seconds())
    return release(replace(adopted, timing=timing), adopted.live_attempt, since)
