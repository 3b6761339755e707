"""What is wrong with a pod, from its status: a container that does not come up, or one that has failed."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from hub.api import conditions
from hub.api.model import Json
from hub.api.text import one_line
from hub.jobs.job import Job
from hub.lifecycle.model.causes import STALLS, Reason
from hub.lifecycle.objects.containers import deleted_at, is_cut_short

# A container that has stayed up this long has left its crash loop.
_STEADY = timedelta(minutes=1)
# When one pod of a training run dies, the others follow within this.
_CHAIN_REACTION = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class Stall:
    reason: Reason
    message: str
    until: datetime | None = None


@dataclass(frozen=True, slots=True, order=True)
class Failure:
    """Sorts with the likeliest root cause first."""

    by_deletion: bool
    at: datetime
    message: str


def stall_of(pod: Json) -> Stall | None:
    if "deletionTimestamp" in pod["metadata"] or (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed"):
        return None
    for subject, seen in _statuses(pod):
        state, restarts = seen.get("state") or {}, seen.get("restartCount", 0)
        waiting, ended = state.get("waiting") or {}, state.get("terminated") or {}
        reason = Reason.IMAGE_PULL_BACK_OFF if waiting.get("reason") == "ErrImagePull" else waiting.get("reason")
        if reason in STALLS and reason != Reason.CRASH_LOOP_BACK_OFF:
            return Stall(Reason(reason), one_line(f"{subject} cannot start ({reason}): {waiting.get('message', '')}"))
        crash = ended or (seen.get("lastState") or {}).get("terminated") or {}
        is_up = "running" in state
        if crash.get("exitCode") and (reason == Reason.CRASH_LOOP_BACK_OFF or restarts >= (2 if is_up else 1)):
            until = _time(pod, state["running"].get("startedAt")) + _STEADY if is_up else None
            return Stall(
                Reason.CRASH_LOOP_BACK_OFF,
                one_line(f"{subject} is in a crash loop ({Reason.CRASH_LOOP_BACK_OFF}): it {_how(crash)}"),
                until,
            )
    return None


def failure_of(pod: Json) -> Failure | None:
    status = pod.get("status") or {}
    if status.get("phase") == "Succeeded":
        return None
    first = min(_failures(pod), default=None)
    if status.get("phase") == "Failed" and status.get("reason"):
        message = f"Pod {pod['metadata']['name']} failed as {status['reason']}: {status.get('message', '')}"
        return Failure(False, first.at if first else _time(pod, None), one_line(message))
    return first


def root_cause(failures: Collection[Failure]) -> Failure | None:
    """Earlier failures were survived, by a retry."""
    last = max((failure.at for failure in failures), default=None)
    return min(failure for failure in failures if failure.at >= last - _CHAIN_REACTION) if last else None


def headline(job: Job, failure: Failure | None) -> str | None:
    """Why a job has failed, where its pods say more than it does. One that ran out of time says so itself."""
    if failure is None or job.result is None or job.result.succeeded:
        return None
    return None if missed_its_deadline(job) else failure.message


def missed_its_deadline(job: Job) -> bool:
    status = job.status()
    ending = conditions.find(status.get("conditions") or (), "Failed") or status
    return ending.get("reason") == "DeadlineExceeded"


def _failures(pod: Json) -> Iterator[Failure]:
    deletion = deleted_at(pod)
    sidecars = {each["name"] for each in pod["spec"].get("initContainers") or () if each.get("restartPolicy")}
    for subject, seen in _statuses(pod):
        state, before = seen.get("state") or {}, (seen.get("lastState") or {}).get("terminated")
        ended = before if is_cut_short(pod, seen) else state.get("terminated") or before
        if seen["name"] in sidecars or not (ended and ended.get("exitCode")):
            continue
        at, message = _time(pod, ended.get("finishedAt")), f"{subject} {_how(ended)}"
        if ended is before:
            # It counts from the restart, which is what uses up a job's retries.
            restart = (state.get("running") or state.get("terminated") or {}).get("startedAt")
            yield Failure(False, _time(pod, restart) if restart else at, one_line(message))
        elif deletion and at >= deletion and ended.get("reason") != "OOMKilled":
            yield Failure(True, deletion, one_line(f"{message}, as the pod was being deleted"))
        else:
            yield Failure(False, at, one_line(message))


def _statuses(pod: Json) -> Iterator[tuple[str, Json]]:
    status = pod.get("status") or {}
    for seen in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())):
        yield f"Container {seen['name']} of pod {pod['metadata']['name']}", seen


def _how(ended: Json) -> str:
    if ended.get("reason") == "OOMKilled":
        return f"ran out of memory (OOMKilled, exit code {ended['exitCode']})"
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        return f"could not be run (exit code {ended['exitCode']}): {ended.get('message', '')}"
    return f"ended with exit code {ended['exitCode']}"


def _time(pod: Json, text: str | None) -> datetime:
    return datetime.fromisoformat(text or pod["metadata"]["creationTimestamp"])
