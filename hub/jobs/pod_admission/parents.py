"""Deployments, StatefulSets and LeaderWorkerSets. Their controllers run on the manager, and their Pods are queued."""

import hashlib
from dataclasses import dataclass

import orjson

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.model import Json
from hub.api.resources import LEADER_WORKER_SETS, STATEFUL_SETS, Resource
from hub.errors import InvalidObjectError
from hub.jobs.kind import Role
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import descend, find
from hub.jobs.pod_groups import subdomain
from hub.jobs.pod_groups.member import LONE_ROLE
from hub.jobs.registry import framework_of

_LWS = "leaderworkerset.sigs.k8s.io"
SET_NAME = f"{_LWS}/name"
"""A label on the StatefulSets and Pods of a LeaderWorkerSet."""
EXCLUSIVE_TOPOLOGY = f"{_LWS}/exclusive-topology"
_GROUP_INDEX, _LEADER_NAME = f"{_LWS}/group-index", f"{_LWS}/leader-name"

_LABELS = (keys.QUEUE_NAME, keys.PRIORITY_CLASS)
_SETTINGS = (keys.ON_WORKER_LOST, keys.NOTIFY, keys.NOTIFY_ON, *(setting.key for setting in annotations.ON_JOBS))


@dataclass(frozen=True)
class Parent:
    resource: Resource
    manifest: Json

    @property
    def framework(self) -> str:
        return framework_of(self.resource)

    @property
    def replicas(self) -> int:
        return int(find(self.manifest, "spec.replicas", 1))

    @property
    def group_size(self) -> int:
        if self.resource is LEADER_WORKER_SETS:
            return int(find(self.manifest, "spec.leaderWorkerTemplate.size", 1))
        return self.replicas if self.resource is STATEFUL_SETS else 1

    @property
    def templates(self) -> dict[str, tuple[str, Json]]:
        """By the name that Kueue gives the pod set: where the template is, and the manifest's own dictionary."""
        paths = {LONE_ROLE: "spec.template"}
        if self.resource is LEADER_WORKER_SETS:
            leader, worker = (f"spec.leaderWorkerTemplate.{name}Template" for name in ("leader", "worker"))
            paths = {"leader": leader, "worker": worker} if find(self.manifest, leader) else {LONE_ROLE: worker}
        return {name: (path, find(self.manifest, path, {})) for name, path in paths.items()}

    @property
    def roles(self) -> list[Role]:
        size = self.group_size
        counts = {LONE_ROLE: size, "leader": 1, "worker": size - 1}
        return [Role(name, counts[name], template) for name, (_, template) in self.templates.items()]

    @property
    def is_queued(self) -> bool:
        marks = (
            find(each, "metadata.annotations", {}).get(keys.SUSPENDING_PARENT) for _, each in self.templates.values()
        )
        return self.framework in marks

    @property
    def is_part_of_a_set(self) -> bool:
        return self.resource is STATEFUL_SETS and label(self.manifest, SET_NAME) is not None

    def mark_templates(self) -> None:
        """By these marks the API server knows to create none of its Pods without asking the hub."""
        given = {key: value for key in _LABELS if (value := label(self.manifest, key))}
        for _, template in self.templates.values():
            descend(template, "metadata.annotations")[keys.SUSPENDING_PARENT] = self.framework
            descend(template, "metadata.labels").update(given)

    def adopt(self, pod: Json) -> None:
        """Edits a new Pod of its own. That may be from an older template, so the parent's labels count."""
        labels, notes = descend(pod, "metadata.labels"), descend(pod, "metadata.annotations")
        labels |= {key: value for key in _LABELS if (value := label(self.manifest, key))}
        for key in _SETTINGS:
            if (value := annotation(self.manifest, key)) is not None:
                notes.setdefault(key, value)
        if self.resource is STATEFUL_SETS:
            first = find(self.manifest, "spec.ordinals.start", 0)
            self._join(pod, self._group_name(""), LONE_ROLE, _ordinal(pod) - first)
            # Its controller may make each Pod only once the one before is ready.
            notes[keys.POD_GROUP_FAST_ADMISSION] = "true"
        elif self.resource is LEADER_WORKER_SETS:
            self._join_replica(pod)

    def _join_replica(self, pod: Json) -> None:
        """The set's own webhook may not have had its turn, so this reads none of the labels that it adds."""
        is_leader, ordinal = annotation(pod, _LEADER_NAME) is None, _ordinal(pod)
        replica = str(ordinal if is_leader else label(pod, _GROUP_INDEX))
        group = self._group_name(f"-{replica}")
        pod["metadata"]["annotations"][keys.SUBDOMAIN_SERVICE] = self._service_of(replica)
        if LONE_ROLE in self.templates:
            self._join(pod, group, LONE_ROLE, 0 if is_leader else ordinal)
        else:
            self._join(pod, group, *(("leader", 0) if is_leader else ("worker", ordinal - 1)))
        waits = find(self.manifest, "spec.startupPolicy") == "LeaderReady"
        if is_leader and self.group_size > 1 and (waits or annotation(self.manifest, EXCLUSIVE_TOPOLOGY)):
            workers = self.roles[-1]
            awaited = [{"name": workers.name, "count": workers.pods, "template": workers.template}]
            pod["metadata"]["annotations"][keys.AWAITED_PODS] = orjson.dumps(awaited).decode()

    def _service_of(self, replica: str) -> str:
        name = self.manifest["metadata"]["name"]
        if find(self.manifest, "spec.networkConfig.subdomainPolicy") == "UniquePerReplica":
            return subdomain.note_of_a_set(f"{name}-{replica}", {SET_NAME: name, _GROUP_INDEX: replica})
        return subdomain.note_of_a_set(name, {SET_NAME: name})

    def _join(self, pod: Json, group: str, role: str, rank: int) -> None:
        pod["metadata"]["labels"] |= {keys.POD_GROUP_NAME: group, keys.POD_GROUP_INDEX: str(max(rank, 0))}
        notes = pod["metadata"]["annotations"]
        notes.pop(keys.POD_GROUP_NAME, None)
        notes |= {keys.POD_GROUP_COUNT: str(max(self.group_size, 1)), keys.POD_GROUP_SERVING: "true"}
        notes[keys.ROLE_HASH] = role

    def _group_name(self, suffix: str) -> str:
        """Its Workload's name too. It is the one that Kueue would give, unless that is too long for a label."""
        metadata, resource = self.manifest["metadata"], self.resource
        name = f"{metadata['name']}{suffix}"
        identity = "\n".join((resource.kind, resource.group, name, metadata["uid"]))
        digest = hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()
        start = f"{resource.kind.lower()}-{metadata['name']}"[: 57 - len(suffix)].rstrip(".")
        return f"{start}{suffix}-{digest[:5]}"


def _ordinal(pod: Json) -> int:
    digits = pod["metadata"].get("name", "").rpartition("-")[2]
    if not (digits.isascii() and digits.isdigit()):
        raise InvalidObjectError("its owner is a StatefulSet, but its name does not end in a number")
    return int(digits)
