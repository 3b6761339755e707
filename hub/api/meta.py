"""An object's metadata as a compact typed value, and the times that Kubernetes writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from hub.api.model import Json
from hub.api.resources import Key, Resource

# A whole second copy of the manifest, which the hub never reads.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True, slots=True)
class Owner:
    api_version: str
    kind: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Meta:
    key: Key
    uid: str
    resource_version: str
    generation: int
    created_at: datetime
    deleting: bool
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    finalizers: tuple[str, ...]
    controller: Owner | None

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def namespace(self) -> str:
        return self.key.namespace

    @classmethod
    def of(cls, manifest: Json) -> Self:
        metadata = manifest["metadata"]
        return cls(
            key=key_of(manifest),
            uid=metadata["uid"],
            resource_version=metadata.get("resourceVersion", ""),  # The answer to a dry run has none.
            generation=metadata.get("generation", 0),
            created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
            deleting="deletionTimestamp" in metadata,
            labels=metadata.get("labels", {}),
            annotations={k: v for k, v in metadata.get("annotations", {}).items() if k != _LAST_APPLIED},
            finalizers=tuple(metadata.get("finalizers", ())),
            controller=controller_of(manifest),
        )


def controller_of(manifest: Json) -> Owner | None:
    for owner in manifest["metadata"].get("ownerReferences") or ():
        if owner.get("controller"):
            return Owner(owner["apiVersion"], owner["kind"], owner["name"], owner["uid"])
    return None


def other_owners(manifest: Json) -> tuple[Json, ...]:
    return tuple(owner for owner in manifest["metadata"].get("ownerReferences") or () if not owner.get("controller"))


def owned_by(resource: Resource, owner: Meta) -> Json:
    """An entry of ownerReferences that makes `owner` the controller."""
    identity = {"apiVersion": resource.api_version, "kind": resource.kind, "name": owner.name, "uid": owner.uid}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def key_of(manifest: Json) -> Key:
    metadata = manifest["metadata"]
    return Key(metadata.get("namespace", ""), metadata["name"])


def new_object(resource: Resource, name: str, namespace: str = "", **fields: object) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def readable_time(time: datetime) -> str:
    """For messages, to the minute."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
