"""The containers of an attempt, and their Events, as a person wants to see them. All of it is a worker's text."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from hub.api import conditions
from hub.api.model import Json
from hub.api.text import one_line

MOST_CONTAINERS = 2000
MOST_LOGS = 8
"""Of one attempt, that are read at a time."""
_LONGEST_NAME = 253
_KILLED = (137, 143)
_JUST_RESTARTED = timedelta(seconds=10)
_UNDER_WAY = ("Running", "Completed", "ContainerCreating", "PodInitializing", "Pending")


@dataclass(frozen=True, slots=True)
class Container:
    pod: str
    name: str
    node: str | None
    reason: str
    """Such as Running, ImagePullBackOff or OOMKilled."""
    exit_code: int | None = None
    message: str = ""
    restarts: int = 0
    has_log: bool = False
    is_init: bool = False
    is_cut_short: bool = False
    """Its reason and exit code are those of the run before its last."""
    failed_at: datetime | None = None
    """When it failed by itself. None for a sidecar, and for one that was ended by its pod's deletion."""

    @property
    def is_troubled(self) -> bool:
        return bool(self.exit_code or self.restarts or self.reason not in _UNDER_WAY)


def containers_of(pod: Json) -> Iterator[Container]:
    status = pod.get("status") or {}
    name, node = (one_line(each, _LONGEST_NAME) for each in (pod["metadata"]["name"], pod["spec"].get("nodeName")))
    scheduled = conditions.find(status.get("conditions") or (), "PodScheduled") or {}
    of_pod = scheduled if scheduled.get("status") == "False" else status
    for declared, reported in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        by_name = {each["name"]: each for each in status.get(reported) or ()}
        for container in pod["spec"].get(declared) or ():
            seen = by_name.get(container["name"], {})
            state, before = seen.get("state") or {}, (seen.get("lastState") or {}).get("terminated")
            if cut_short := is_cut_short(pod, seen):
                state, before = {"terminated": before}, None
            details = state.get("terminated") or state.get("waiting") or ({} if state else of_pod)
            # The pod's reason, such as Evicted, says more than its containers' Error.
            reason = status.get("reason") or details.get("reason") or ("Running" if "running" in state else "Pending")
            message = one_line(status.get("message") if status.get("reason") else details.get("message"))
            if before:
                message = f"Its last run ended with {before.get('reason')}, status {before.get('exitCode')}. {message}"
            yield Container(
                name,
                one_line(container["name"], _LONGEST_NAME),
                node or None,
                one_line(reason, _LONGEST_NAME),
                _int32(details.get("exitCode")),
                one_line(message),
                _int32(seen.get("restartCount")) or 0,
                bool(before or state.keys() & {"running", "terminated"}),
                declared == "initContainers",
                cut_short,
                None if container.get("restartPolicy") == "Always" else _failed_at(pod, details, cut_short),
            )


def _failed_at(pod: Json, ended: Json, is_earlier_run: bool) -> datetime | None:
    if not (ended.get("exitCode") and ended.get("finishedAt")):
        return None
    at, deletion = datetime.fromisoformat(ended["finishedAt"]), deleted_at(pod)
    by_deletion = deletion and at >= deletion and not is_earlier_run and ended.get("reason") != "OOMKilled"
    return None if by_deletion else at


def deleted_at(pod: Json) -> datetime | None:
    """A deletionTimestamp is the end of the grace period."""
    metadata = pod["metadata"]
    if "deletionTimestamp" not in metadata:
        return None
    grace = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
    return datetime.fromisoformat(metadata["deletionTimestamp"]) - grace


def is_cut_short(pod: Json, container_status: Json) -> bool:
    """A Job that has used up its retries deletes the pod just as its container restarts. That run tells nothing."""
    state, before = container_status.get("state") or {}, (container_status.get("lastState") or {}).get("terminated")
    if not (before and before.get("exitCode")) or (deletion := deleted_at(pod)) is None or "running" in state:
        return False
    ended = state.get("terminated") or {}
    if not ended.get("startedAt"):
        return True
    was_killed = ended.get("exitCode") in _KILLED and ended.get("reason") != "OOMKilled"
    return was_killed and datetime.fromisoformat(ended["startedAt"]) > deletion - _JUST_RESTARTED


def event_of(event: Json) -> Json:
    subject, series = event["involvedObject"], event.get("series") or {}
    at = series.get("lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return {
        "at": one_line(at or event["metadata"].get("creationTimestamp"), 40),
        "type": one_line(event.get("type"), 40),
        "reason": one_line(event.get("reason"), _LONGEST_NAME),
        "object": one_line(f"{subject.get('kind')}/{subject.get('name')}"),
        "count": _int32(series.get("count") or event.get("count")) or 1,
        "message": one_line(event.get("message") or event.get("note")),
    }


def _int32(value: object) -> int | None:
    return value if type(value) is int and -(2**31) <= value < 2**31 else None
