"""The pod on the manager that stands in for a pod of a job on a worker.

It has the remote pod's name and labels, and only as much of its spec as kubectl reads. Commands, variables and
volumes stay out, since the worker's own policies may have added to them.
"""

from dataclasses import dataclass
from typing import Self

import orjson

from hub.api import conditions, keys
from hub.api.encoding import encode
from hub.api.meta import Meta, new_object, owned_by
from hub.api.model import Json
from hub.api.resources import PODS
from hub.controllers.virtual_nodes.node import node_name
from hub.jobs.job import Job
from hub.jobs.manifest import only
from hub.jobs.paths import find

_PARTS = ("initContainers", "containers")
_OF_A_CONTAINER = ("name", "image", "stdin", "stdinOnce", "tty", "restartPolicy", "resources")
_OF_A_PORT = ("name", "containerPort", "protocol")
_OF_A_POD = ("restartPolicy", "terminationGracePeriodSeconds")
_ANNOTATIONS = ("kubectl.kubernetes.io/default-container", "batch.kubernetes.io/job-completion-index")
_QUEUEING = {keys.KUEUE, keys.HUB}
_OF_A_JOB = (keys.QUEUE_NAME, keys.PRIORITY_CLASS, keys.MAX_EXECUTION_TIME)
_CHARGED = ("cpu", "memory")
# Nothing ever runs with these. They let it pass the strictest level of Pod Security.
_RESTRICTED_POD = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
_RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def _outline(spec: Json) -> Json:
    def container(whole: Json) -> Json:
        return only(whole, _OF_A_CONTAINER) | {"ports": [only(port, _OF_A_PORT) for port in whole.get("ports") or ()]}

    return only(spec, _OF_A_POD) | {part: [container(each) for each in spec.get(part) or ()] for part in _PARTS}


@dataclass(frozen=True, slots=True)
class PodOutline:
    """A remote pod or a stand-in, without what neither is compared by."""

    meta: Meta
    node: str | None
    phase: str
    is_ready: bool
    is_disrupted: bool
    """Kubernetes, and not its user, is having it deleted."""
    grace_seconds: int | None
    """Of its deletion."""
    encoded: bytes

    @classmethod
    def of(cls, manifest: Json) -> Self:
        status = manifest.get("status") or {}
        listed = status.get("conditions") or ()
        return cls(
            meta=Meta.of(manifest),
            node=manifest["spec"].get("nodeName"),
            phase=status.get("phase", "Pending"),
            is_ready=conditions.is_true(listed, "Ready"),
            is_disrupted=conditions.is_true(listed, "DisruptionTarget"),
            grace_seconds=manifest["metadata"].get("deletionGracePeriodSeconds"),
            encoded=encode({"spec": _outline(manifest["spec"]), "status": status}),
        )

    def manifest(self) -> Json:
        """A fresh copy of its spec and status."""
        pod: Json = orjson.loads(self.encoded)
        return pod

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def attempt(self) -> str:
        """A stand-in has it as an annotation, or a hub for which the manager is a worker would count it."""
        marks = self.meta.annotations if keys.STAND_IN in self.meta.labels else self.meta.labels
        return marks.get(keys.ATTEMPT, "")

    def stands_for(self, remote: "PodOutline") -> bool:
        return self.meta.annotations.get(keys.REMOTE_UID) == remote.meta.uid


def stand_in(remote: PodOutline, job: Job, worker: str, *, with_requests: bool = False) -> Json:
    """It requests nothing, unless it must in order to pass a LimitRange."""
    spec = remote.manifest()["spec"]
    for container in (each for part in _PARTS for each in spec[part]):
        given = container.get("resources", {}) if with_requests else {}
        nothing = {} if with_requests else dict.fromkeys(_CHARGED, "0")
        container["resources"] = {
            side: nothing | only(given.get(side, {}), _CHARGED) for side in ("requests", "limits")
        }
        container["securityContext"] = _RESTRICTED_CONTAINER
    spec |= {
        "nodeName": node_name(worker),
        "schedulerName": keys.WORKER_SCHEDULER,
        "tolerations": [{"operator": "Exists"}],
        "automountServiceAccountToken": False,
        "securityContext": _RESTRICTED_POD,
    }
    notes = {keys.ATTEMPT: remote.attempt, keys.REMOTE_UID: remote.meta.uid}
    pod = new_object(PODS, remote.meta.name, remote.meta.namespace, spec=spec)
    pod["metadata"] |= {
        "labels": _labels(remote, job) | {keys.STAND_IN: "true"},
        "annotations": only(dict(remote.meta.annotations), _ANNOTATIONS) | notes,
        "ownerReferences": [owned_by(job.kind.resource, job.meta)],
    }
    return pod


def _labels(remote: PodOutline, job: Job) -> Json:
    """Some are as the job's template has them, since the job's selector or its author's tools ask for those.

    They are the ones that each cluster generates, and the queue's, which Airflow puts on a Job and its pods alike.
    """
    labels = {key: value for key, value in remote.meta.labels.items() if key.partition("/")[0] not in _QUEUEING}
    for role in job.kind.roles(job.manifest()):
        labels |= only(find(role.template, "metadata.labels", {}), (*job.kind.local_pod_labels, *_OF_A_JOB))
    return labels
