"""What a kubelet reports of a simulated pod."""

from datetime import UTC, datetime

from hub.api.meta import Meta, new_object, timestamp
from hub.api.model import Json
from hub.api.resources import EVENTS, PODS
from hub.sandbox.simulated_nodes.scripts import KILLED, lacks_image


def running(pod: Json, started: str) -> Json:
    return _status(pod, "Running", started, [{"running": {"startedAt": started}} for _ in pod["spec"]["containers"]])


def finished(pod: Json, started: str, exits: list[int]) -> Json:
    reasons = {0: "Completed", KILLED: "OOMKilled"}
    states = [_terminated(code, reasons.get(code, "Error"), started) for code in exits]
    return _status(pod, "Failed" if any(exits) else "Succeeded", started, states)


def killed(pod: Json, started: str, reason: str = "Error") -> Json:
    """By its deletion."""
    return _status(pod, "Failed", started, [_terminated(KILLED, reason, started) for _ in pod["spec"]["containers"]])


def pulling(pod: Json, started: str) -> Json:
    states = [
        {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{c["image"]}": {_not_found(c)}'}
        if lacks_image(c)
        else {"reason": "ContainerCreating"}
        for c in pod["spec"]["containers"]
    ]
    return _status(pod, "Pending", started, [{"waiting": state} for state in states])


def pull_event(pod: Json, at: str) -> Json:
    """Its name is fixed, so that a repeated write makes no second one."""
    meta, container = Meta.of(pod), next(filter(lacks_image, pod["spec"]["containers"]))
    involved = {"apiVersion": PODS.api_version, "kind": PODS.kind, **meta.key._asdict(), "uid": meta.uid}
    return new_object(
        EVENTS,
        f"{meta.name[:200].rstrip('.-')}.{meta.uid}",
        meta.namespace,
        type="Warning",
        reason="Failed",
        message=f'Failed to pull image "{container["image"]}": {_not_found(container)}',
        involvedObject=involved | {"fieldPath": f"spec.containers{{{container['name']}}}"},
        source={"component": "kubelet", "host": pod["spec"]["nodeName"]},
        firstTimestamp=at,
        lastTimestamp=at,
        count=1,
    )


def _not_found(container: Json) -> str:
    return f'failed to resolve reference "{container["image"]}": not found'


def _terminated(code: int, reason: str, started: str) -> Json:
    times = {"startedAt": started, "finishedAt": timestamp(datetime.now(UTC))}
    return {"terminated": {"exitCode": code, "reason": reason, **times}}


def _status(pod: Json, phase: str, started: str, states: list[Json]) -> Json:
    now, ready = timestamp(datetime.now(UTC)), phase == "Running"
    return {
        "phase": phase,
        "message": "Simulated: nothing was executed",
        "startTime": started,
        "conditions": [
            {"type": type_, "status": str(ready or type_ == "PodScheduled"), "lastTransitionTime": now}
            for type_ in ("PodScheduled", "ContainersReady", "Ready")
        ],
        "containerStatuses": [
            {"name": c["name"], "image": c["image"], "ready": ready, "restartCount": 0, "state": state}
            for c, state in zip(pod["spec"]["containers"], states, strict=True)
        ],
    }
