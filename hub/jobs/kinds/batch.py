"""The batch/v1 Job.

The API server checks every status write on a Job, and a plain copy of a worker's status often
fails: the worker may be older, or on its second attempt. The functions here yield only statuses
that are a valid next step from the manager's current one.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

from hub.api import conditions, keys
from hub.api.conditions import Verdict
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.api.resources import JOBS
from hub.api.text import one_line
from hub.api.validation.fields import Problem, Problems
from hub.jobs.kind import Activity, Elasticity, JobKind, Outcomes, Result, Role
from hub.jobs.manifest import BOOLEANS, annotation, positive_integer
from hub.jobs.paths import drop

_NEVER_FALL = ("succeeded", "failed")
_INDEXES = ("completedIndexes", "failedIndexes")
_SUSPENDED = Verdict(True, "JobSuspended", "Not running on any worker; the Job's Workload says why")
_RESUMED = Verdict(False, "JobResumed", "Job resumed")


def _roles(job: Json) -> Iterator[Role]:
    pods, fewest = pods_at_once(job["spec"]), positive_integer(annotation(job, keys.MIN_PARALLELISM))
    yield Role("main", pods, job["spec"]["template"], fewest if fewest and fewest <= pods else None)


def pods_at_once(spec: Json) -> int:
    parallelism: int = spec.get("parallelism", 1)
    return min(parallelism, int(spec.get("completions", parallelism)))


def _resize(job: Json, role: str, pods: int) -> None:
    job["spec"] |= {"parallelism": pods} | ({"completions": pods} if _keeps_equal(job) else {})


def _resize_running(copy: Json, job: Json, sizes: Mapping[str, int]) -> None:
    """Kubernetes lets `completions` change only in an Indexed Job, and only to the value of `parallelism`."""
    follows = job["spec"].get("completions") != copy["spec"].get("completions")
    copy["spec"] |= {"parallelism": sizes["main"]} | ({"completions": sizes["main"]} if follows else {})


def _hindrance(job: Json) -> str | None:
    return f"a job with {keys.MIN_PARALLELISM} keeps its size" if annotation(job, keys.MIN_PARALLELISM) else None


def _has_more_work(job: Json, copy: Json) -> bool:
    """By the copy's status, since its new size may have come just after its controller had found it complete."""
    by_policy = (conditions.find(copy["status"]["conditions"], "Complete") or {}).get("reason") == "SuccessPolicy"
    return not by_policy and job["spec"].get("completions", 0) > copy["status"].get("succeeded", 0)


def _activity(job: Json) -> Activity:
    status, pods = job.get("status") or {}, pods_at_once(job["spec"])
    completions = job["spec"].get("completions", pods)
    # Just after a shrink, the status still has indexes that are no longer the job's.
    done = sum(_count_of(status.get(field) or "", completions) for field in _INDEXES)
    done += 0 if status.get("completedIndexes") else status.get("succeeded", 0)
    uncounted = len((status.get("uncountedTerminatedPods") or {}).get("succeeded") or ())
    spare = pods - max(0, completions - done)
    return Activity(
        pods=status.get("active", 0) + status.get("terminating", 0),
        ready=status.get("ready", 0) + done + uncounted >= pods,
        reclaimable=(("main", spare),) if pods > 1 and spare > 0 else (),
    )


def _count_of(indexes: str, below: int) -> int:
    """They are written as `1,3-5`."""
    ranges = (part.split("-") for part in indexes.split(",") if part)
    return sum(len(range(int(bounds[0]), min(int(bounds[-1]) + 1, below))) for bounds in ranges)


def _problems(job: Json, old: Json | None) -> Problems:
    spec, fewest = job["spec"], annotation(job, keys.MIN_PARALLELISM)
    if fewest is not None and not 0 < (positive_integer(fewest) or 0) < pods_at_once(spec):
        message = f"{fewest!r} must be a whole number above 0 and below the number of pods, {pods_at_once(spec)}"
        yield Problem(f"metadata.annotations[{keys.MIN_PARALLELISM}]", message)
    equal, path = _keeps_equal(job), f"metadata.annotations[{keys.COMPLETIONS_EQUAL_PARALLELISM}]"
    if equal is None:
        yield Problem(path, "must be true or false")
    if equal and spec.get("completionMode") != "Indexed":
        yield Problem(path, "can be true only for an Indexed job")
    if equal and spec.get("completions") != spec.get("parallelism"):
        yield Problem("spec.completions", f"must equal parallelism when {keys.COMPLETIONS_EQUAL_PARALLELISM} is true")
    if old is None or old["spec"].get("suspend"):
        return
    if annotation(old, keys.MIN_PARALLELISM) and spec.get("parallelism") != old["spec"].get("parallelism"):
        yield Problem("spec.parallelism", f"cannot change while a job with {keys.MIN_PARALLELISM} is running")
    if equal != _keeps_equal(old) and not spec.get("suspend"):
        yield Problem(path, "cannot change while the job is running")


def _keeps_equal(job: Json) -> bool | None:
    text = annotation(job, keys.COMPLETIONS_EQUAL_PARALLELISM)
    return False if text is None else BOOLEANS.get(text.lower())


def _result(status: Json) -> Result | None:
    for condition in status.get("conditions") or ():
        if condition["type"] in ("Complete", "Failed") and condition["status"] == "True":
            return Result(condition["type"] == "Complete", one_line(condition.get("message")))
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
    ending = _cleaned(conditions.find(remote["conditions"], final) or {})
    # Workers before Kubernetes 1.31 write the final condition without the one that announces it.
    announcement = _cleaned(conditions.find(remote["conditions"], target) or ending) | {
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


def _ended(result: Result, now: datetime) -> Json:
    verdict = Verdict(True, "EndedOnWorker", result.message)
    return {"conditions": conditions.with_condition([], "Complete" if result.succeeded else "Failed", verdict, now)}


def _cleaned(condition: Json) -> Json:
    return condition | {field: one_line(condition[field]) for field in ("reason", "message") if field in condition}


def _idle(job: Json, now: datetime) -> Json:
    """Without `startTime`, so that the next attempt can set its own."""
    old = job.get("status") or {}
    listed = conditions.with_condition(old.get("conditions") or [], "Suspended", _SUSPENDED, now)
    # The API server adds this field, so without it every look at a waiting Job would find something to write.
    return _counts(old, old) | {"conditions": [{"lastProbeTime": None} | condition for condition in listed]}


BATCH_JOB = JobKind(
    JOBS,
    find_roles=_roles,
    activity=_activity,
    outcomes=Outcomes(_result, _progress, _conclusion, _ended, _idle),
    own_controller="kubernetes.io/job-controller",
    localize=lambda copy: drop(copy, "spec.selector", "spec.manualSelector", "spec.ttlSecondsAfterFinished"),
    problems=_problems,
    has_had_pods=lambda status: any(map(status.get, _NEVER_FALL)),
    resize=_resize,
    elasticity=Elasticity(_resize_running, _hindrance, _has_more_work),
    deadline="spec.activeDeadlineSeconds",
    live_fields=(
        "spec.activeDeadlineSeconds",
        "spec.backoffLimit",
        "spec.maxFailedIndexes",
        "spec.podReplacementPolicy",
    ),
    start_marks=("startTime",),
    local_pod_labels=frozenset({"job-name", "controller-uid", "batch.kubernetes.io/controller-uid"}),
    rank_label="batch.kubernetes.io/job-completion-index",
)
