"""One queued Pod, on the manager or on a worker. A Pod that is in no group is the only member of its job."""

import hashlib
from dataclasses import dataclass
from typing import Self

import orjson

from hub.api import conditions, keys
from hub.api.encoding import encode
from hub.api.meta import Meta
from hub.api.model import Json
from hub.jobs.manifest import annotation, label, positive_integer
from hub.jobs.paths import find

LONE_ROLE = "main"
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


@dataclass(frozen=True, slots=True)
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
    encoded: bytes

    @classmethod
    def of(cls, pod: Json) -> Self:
        spec, status, group = pod["spec"], pod.get("status") or {}, group_of(pod)
        return cls(
            meta=Meta.of(pod),
            group=group,
            role=(annotation(pod, keys.ROLE_HASH) or role_hash(spec)).lower() if group else LONE_ROLE,
            gates=gates_of(pod),
            node=spec.get("nodeName"),
            is_for_workers=spec.get("schedulerName") == keys.WORKER_SCHEDULER,
            phase=status.get("phase", "Pending"),
            is_ready=conditions.is_true(status.get("conditions") or (), "Ready"),
            encoded=encode(pod),
        )

    def manifest(self) -> Json:
        """A fresh copy, which the caller may change."""
        pod: Json = orjson.loads(self.encoded)
        return pod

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
    def has_succeeded(self) -> bool:
        return self.phase == "Succeeded"

    @property
    def is_runnable(self) -> bool:
        """It is running, or could."""
        return not (self.has_ended or self.meta.deleting)

    def says(self, key: str, value: str = "true") -> bool:
        return self.meta.annotations.get(key) == value

    # On the manager.

    @property
    def started_by(self) -> str | None:
        """The attempt that has let it run."""
        return self.meta.annotations.get(keys.ATTEMPT)

    @property
    def can_wait_again(self) -> bool:
        """A Pod cannot be given its gate back, taken off its Node, or become Pending again."""
        return self.is_for_workers and self.phase == "Pending" and self.node is None

    @property
    def is_held(self) -> bool:
        return keys.MANAGED in self.meta.finalizers

    # On a worker.

    @property
    def is_released(self) -> bool:
        return keys.RELEASED in self.meta.annotations
