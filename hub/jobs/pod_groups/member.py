"""One queued Pod, on the manager or on a worker. A Pod that is in no group is the only member of its job."""

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

import orjson

from hub.api import conditions, keys
from hub.api.encoding import encode
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.jobs.job import prebuilt_name, workload_key_of
from hub.jobs.manifest import annotation, label, positive_integer
from hub.jobs.paths import drop, find
from hub.jobs.pods import topology
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.jobs.pods.requests import pod_requests

LONE_ROLE = "main"
TERMINATION_TARGET = "TerminationTarget"
"""The condition of a Pod that the hub deletes, as Kueue names it."""
_NOTES = (keys.ATTEMPT, keys.GROUP_UID, keys.REMOTE_UID, keys.OWN_SCHEDULER, keys.AWAITED_PODS, keys.LAST_APPLIED)
# Each cluster works out the first three for itself, and refuses a Pod that brings other values.
_OF_ONE_CLUSTER = ("overhead", "priority", "preemptionPolicy", "nodeName", "ephemeralContainers", "schedulingGates")
_PLACING = (
    "affinity",
    "nodeSelector",
    "overhead",
    "priority",
    "resourceClaims",
    "resources",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
)


def group_of(pod: Json) -> str | None:
    return annotation(pod, keys.POD_GROUP_NAME) or label(pod, keys.POD_GROUP_NAME)


def gates_of(pod: Json) -> tuple[str, ...]:
    return tuple(gate["name"] for gate in find(pod, "spec.schedulingGates", ()))


def role_hash(pod_spec: Json) -> str:
    """The same for Pods that take the same quota and room."""
    containers = [
        [(find(each, "resources.requests"), each.get("ports")) for each in pod_spec.get(part) or ()]
        for part in ("initContainers", "containers")
    ]
    shape = [containers, *(pod_spec.get(field) for field in _PLACING)]
    return hashlib.sha256(orjson.dumps(shape, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]


def _ended_before_deletion(pod: Json) -> bool:
    """A program that is told to stop may exit with 0."""
    metadata = pod["metadata"]
    if "deletionTimestamp" not in metadata:
        return True
    grace = timedelta(seconds=metadata.get("deletionGracePeriodSeconds", 0))
    deleted_at = datetime.fromisoformat(metadata["deletionTimestamp"]) - grace
    ends = (find(each, "state.terminated.finishedAt") for each in find(pod, "status.containerStatuses", ()))
    return all(datetime.fromisoformat(end) < deleted_at for end in filter(None, ends))


@dataclass(frozen=True)
class Member:
    meta: Meta
    group: str | None
    role: str
    """The name of its pod set."""
    gates: tuple[str, ...]
    node: str | None
    is_for_workers: bool
    phase: str
    is_ready: bool
    has_succeeded: bool
    grace_seconds: int | None
    """Of its deletion. The API server makes it 0 for a Pod that has no node, or has ended."""
    encoded: bytes

    @classmethod
    def of(cls, pod: Json) -> Self:
        spec, status, group = pod["spec"], pod.get("status") or {}, group_of(pod)
        is_for_workers, phase = spec.get("schedulerName") == keys.WORKER_SCHEDULER, status.get("phase", "Pending")
        return cls(
            meta=Meta.of(pod),
            group=group,
            role=(annotation(pod, keys.ROLE_HASH) or role_hash(spec)).lower() if group else LONE_ROLE,
            gates=gates_of(pod),
            node=spec.get("nodeName"),
            is_for_workers=is_for_workers,
            phase=phase,
            is_ready=conditions.is_true(status.get("conditions") or (), "Ready"),
            # The hub shows a success from a worker only if it came before any deletion.
            has_succeeded=phase == "Succeeded" and (is_for_workers or _ended_before_deletion(pod)),
            grace_seconds=pod["metadata"].get("deletionGracePeriodSeconds"),
            encoded=encode(pod),
        )

    def manifest(self) -> Json:
        """A fresh copy, which the caller may change."""
        pod: Json = orjson.loads(self.encoded)
        return pod

    def status(self) -> Json:
        return self.manifest().get("status") or {}

    def template(self) -> Json:
        """What its author asked for, without what this cluster or the hub has added. A fresh copy."""
        pod = self.manifest()
        drop(pod["spec"], *_OF_ONE_CLUSTER)
        if self.is_for_workers:
            pod["spec"]["schedulerName"] = self.meta.annotations.get(keys.OWN_SCHEDULER, "default-scheduler")
        annotations = {key: value for key, value in self.meta.annotations.items() if key not in _NOTES}
        return {"metadata": {"labels": dict(self.meta.labels), "annotations": annotations}, "spec": pod["spec"]}

    @cached_property
    def pod_set(self) -> PodSetSpec:
        """As a pod set of one."""
        return PodSetSpec.of(self.role, 1, self.template())

    @cached_property
    def shape(self) -> object:
        """What the Pods of one role must have in common, whatever role their author says that they have."""
        spec = self.pod_set.pod_spec
        return pod_requests(spec), spec.get("nodeSelector") or {}

    @cached_property
    def workload_key(self) -> Key:
        name = self.group or prebuilt_name(self.meta.labels, self.meta.annotations)
        return Key(self.meta.namespace, name) if name else workload_key_of(PODS, self.meta)

    @property
    def job_name(self) -> str:
        return self.group or self.meta.name

    @property
    def group_size(self) -> int | None:
        return positive_integer(self.meta.annotations.get(keys.POD_GROUP_COUNT)) if self.group else 1

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_runnable(self) -> bool:
        """It is running, or could."""
        return not (self.has_ended or self.meta.deleting)

    @property
    def is_in_grace(self) -> bool:
        """It is being deleted, and its kubelet has time left to stop it."""
        return bool(self.grace_seconds)

    def says(self, key: str, value: str = "true") -> bool:
        return self.meta.annotations.get(key) == value

    # On the manager.

    @property
    def started_by(self) -> str | None:
        """The attempt that has let it run."""
        return self.meta.annotations.get(keys.ATTEMPT)

    @property
    def is_active(self) -> bool:
        """It was let run, and may be running."""
        if self.has_ended or (self.is_for_workers and not self.started_by):
            return False
        if self.is_for_workers:
            return True
        return bool(self.node and self.is_in_grace) if self.meta.deleting else keys.ADMISSION_GATE not in self.gates

    @property
    def takes_a_place(self) -> bool:
        """Kubernetes marks a deleted Pod without a node as failed, although its copy may still run."""
        is_leaving = self.is_for_workers and self.meta.deleting and self.is_held and not self.has_succeeded
        return bool(self.started_by and (self.is_active or is_leaving))

    @property
    def can_wait_again(self) -> bool:
        """A Pod cannot be given its gate back, taken off its Node, or become Pending again."""
        return self.is_for_workers and self.phase == "Pending" and self.node is None

    @property
    def holding_gate(self) -> str | None:
        """Someone else's scheduling gate. A copy cannot take it along, since that someone is on the manager."""
        others = (gate for gate in self.gates if gate not in (keys.ADMISSION_GATE, topology.GATE))
        return next(others, None) if self.is_for_workers else None

    @property
    def is_held(self) -> bool:
        return keys.MANAGED in self.meta.finalizers

    # On a worker.

    @property
    def is_released(self) -> bool:
        return keys.RELEASED in self.meta.annotations
