"""The batch/v1 Job.

The API server checks every status write on a Job, and a plain copy of a worker's status often
fails: the worker may be older, or on its second attempt. The functions here yield only statuses
that are a valid next step from the manager's current one.
"""

from collections.abc import Iterator
from datetime import datetime

from hub.api import conditions
from hub.api.conditions import Verdict
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.api.resources import JOBS
from hub.jobs.kind import JobKind, Result, Role

_NEVER_FALL = ("succeeded", "failed")
_INDEXES = ("completedIndexes", "failedIndexes")
_SUSPENDED = Verdict(True, "JobSuspended", "Not running on any worker; the Job's Workload says why")
_RESUMED = Verdict(False, "JobResumed", "Job resumed")


def _roles(job: Json) -> Iterator[Role]:
    spec = job["spec"]
    parallelism = spec.get("parallelism", 1)
    yield Role("main", min(parallelism, spec.get("completions", parallelism)), spec["template"])


def _result(status: Json) -> Result | None:
    for condition in status.get("conditions") or ():
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return Result(condition["type"] == "Complete", condition.get("message", ""))
    return None


def _counts(old: Json, remote: Json) -> Json:
    counts = {field: max(old.get(field, 0), remote.get(field, 0)) for field in _NEVER_FALL}
    return {field: count for field, count in counts.items() if count} | {
        field: remote[field] for field in _INDEXES if field in remote
    }


def _resumed(old: Json, now: datetime) -> list[Json]:
    listed = old.get("conditions") or []
    if conditions.is_true(listed, "Suspended"):
        return conditions.with_condition(listed, "Suspended", _RESUMED, now)
    return listed


def _progress(job: Json, remote: Json) -> Json:
    """Conditions such as FailureTarget stay behind: they cannot be withdrawn if the attempt is lost."""
    old = job.get("status") or {}
    started = old.get("startTime") or remote.get("startTime")
    if not started:
        return old
    active = remote.get("active", 0)
    status = _counts(old, remote) | {
        "startTime": started,
        "active": active,
        "ready": min(remote.get("ready", 0), active),
        "terminating": remote.get("terminating", 0),
        "conditions": _resumed(old, datetime.fromisoformat(started)),
    }
    return {field: value for field, value in status.items() if value}


def _conclusion(job: Json, remote: Json, now: datetime) -> Json:
    old = job.get("status") or {}
    succeeded = conditions.is_true(remote["conditions"], "Complete")
    target, final = ("SuccessCriteriaMet", "Complete") if succeeded else ("FailureTarget", "Failed")
    ending = conditions.find(remote["conditions"], final) or {}
    # Workers before Kubernetes 1.31 write the final condition without the one that announces it.
    announcement = (conditions.find(remote["conditions"], target) or ending) | {
        "type": target,
        "status": "True",
    }
    started = old.get("startTime") or remote.get("startTime") or timestamp(now)
    earlier = [c for c in _resumed(old, now) if c["type"] not in (target, final)]
    status = _counts(old, remote) | {"startTime": started, "conditions": [*earlier, announcement, ending]}
    if succeeded:
        # The start may be by another worker's clock.
        status["completionTime"] = max(started, remote.get("completionTime") or timestamp(now))
    return status


def _idle(job: Json, now: datetime) -> Json:
    """Without `startTime`, so that the next attempt can set its own."""
    old = job.get("status") or {}
    listed = conditions.with_condition(old.get("conditions") or [], "Suspended", _SUSPENDED, now)
    return _counts(old, old) | {"conditions": listed}


BATCH_JOB = JobKind(
    resource=JOBS,
    control=("spec",),
    own_controller="kubernetes.io/job-controller",
    roles=_roles,
    result=_result,
    local_fields=(("spec", "selector"), ("spec", "manualSelector"), ("spec", "ttlSecondsAfterFinished")),
    local_pod_labels=frozenset({"job-name", "controller-uid", "batch.kubernetes.io/controller-uid"}),
    progress=_progress,
    conclusion=_conclusion,
    idle=_idle,
)
