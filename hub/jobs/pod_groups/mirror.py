"""The status of a pod on the manager that stands for one on a worker."""

from datetime import datetime

from hub.api import conditions
from hub.api.conditions import Verdict
from hub.api.model import Json
from hub.api.text import one_line
from hub.jobs.manifest import only

_CONTAINERS = {"initContainerStatuses": "initContainers", "containerStatuses": "containers"}
_OF_A_CONTAINER = ("name", "state", "lastState", "ready", "restartCount", "image", "imageID", "containerID", "started")
_OF_A_CONDITION = ("type", "status", "reason", "message", "lastTransitionTime")
_OF_THE_MANAGER = ("qosClass", "observedGeneration", "resourceClaimStatuses", "extendedResourceClaimStatus")
_SCHEDULED = "PodScheduled"
_OF_A_RUN = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
_GATED = Verdict(False, "SchedulingGated", "It waits for its turn; its Workload says why")


def mirrored_status(pod: Json, remote: Json) -> Json:
    """The next status of `pod`, from the status of the remote pod.

    It has no addresses. They belong to the worker's network, and on the manager they could be someone else's.
    """
    own = pod.get("status") or {}
    status = _kept(own) | {field: remote[field] for field in ("phase", "startTime") if field in remote}
    status |= {field: one_line(remote[field]) for field in ("reason", "message") if remote.get(field)}
    for field, part in _CONTAINERS.items():
        names = {container["name"] for container in pod["spec"].get(part) or ()}
        if listed := [only(each, _OF_A_CONTAINER) for each in remote.get(field) or () if each["name"] in names]:
            status[field] = listed
    # An autoscaler of the manager would add a node for a pod that is shown as unschedulable.
    theirs = [each for each in remote.get("conditions") or () if each["type"] != _SCHEDULED or each["status"] == "True"]
    by_type = {each["type"]: each for each in own.get("conditions") or ()}
    by_type |= {each["type"]: {"lastProbeTime": None} | only(each, _OF_A_CONDITION) for each in theirs}
    return status | ({"conditions": list(by_type.values())} if by_type else {})


def waiting_status(pod: Json, now: datetime) -> Json:
    """For one whose copy never came to run."""
    own = pod.get("status") or {}
    listed = [each for each in own.get("conditions") or () if each["type"] not in _OF_A_RUN]
    return _kept(own) | {"phase": "Pending", "conditions": conditions.with_condition(listed, _SCHEDULED, _GATED, now)}


def ended_status(pod: Json, phase: str, reason: str, message: str, now: datetime) -> Json:
    """For one whose copy has gone without a last status."""
    own: Json = pod.get("status") or {}
    listed = own.get("conditions") or []
    for type_ in ("Ready", "ContainersReady"):
        listed = conditions.with_condition(listed, type_, Verdict(False, reason, ""), now)
    return own | {"phase": phase, "reason": reason, "message": one_line(message), "conditions": listed}


def ending_of(status: Json) -> Json:
    return only(status, ("phase", "reason", "message", "startTime", *_CONTAINERS))


def _kept(own: Json) -> Json:
    return only(own, ("phase", *_OF_THE_MANAGER))
