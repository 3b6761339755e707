"""Whether a lone Pod, or a group of Pods, has succeeded or failed as a job."""

from collections.abc import Iterator, Sequence

from hub.api import keys
from hub.api.model import Json
from hub.api.text import one_line
from hub.jobs.paths import find
from hub.jobs.pod_groups.member import Member


def result_status(members: Sequence[Member], size: int) -> Json:
    """Empty while it can go on. A failed Pod of a group can be replaced, until one of them says that it cannot."""
    succeeded = sum(member.has_succeeded for member in members)
    # A Pod that fails while it is being deleted has only been stopped.
    failures = [member for member in members if member.phase == "Failed" and not member.meta.deleting]
    is_group = members[0].group is not None
    summary = f"Pods succeeded: {succeeded}/{size}." if is_group else ""
    if 0 < size <= succeeded:
        return {"phase": "Succeeded", "message": summary, "endTime": _end_time(members)}
    is_final = not is_group or any(member.says(keys.RETRIABLE_IN_GROUP, "false") for member in members)
    # Those that are back in the queue would wait for ever for the replacement of one that is not to be retried.
    is_short = succeeded + sum(member.is_runnable for member in members) < size
    is_hopeless = is_short and any(each.says(keys.RETRIABLE_IN_GROUP, "false") for each in failures)
    may_go_on = (each.is_active or (each.is_runnable and not is_hopeless) for each in members)
    if not (failures and is_final) or any(may_go_on):
        return {}
    return {"phase": "Failed", "message": f"{summary} {_failure(failures[0])}".lstrip(), "endTime": _end_time(members)}


def _terminated(member: Member) -> Iterator[tuple[str, Json]]:
    status = member.status()
    for each in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())):
        if ended := find(each, "state.terminated"):
            yield each["name"], ended


def _end_time(members: Sequence[Member]) -> str | None:
    return max((ended.get("finishedAt") or "" for member in members for _, ended in _terminated(member)), default=None)


def _failure(member: Member) -> str:
    status = member.status()
    if status.get("reason") and status.get("message"):  # As when its node has evicted it, or its time is up.
        return one_line(f"Pod {member.meta.name} failed: {status['message']}")
    for container, ended in _terminated(member):
        if code := ended.get("exitCode"):
            why = f" ({ended['reason']})" if ended.get("reason") not in (None, "Error") else ""
            return one_line(f"Container {container} of pod {member.meta.name} exited with {code}{why}")
    return f"Pod {member.meta.name} failed"
