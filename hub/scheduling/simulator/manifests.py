"""The objects among a user's manifests that a simulation acts on. Of two with one name, the later counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import orjson

from hub.api import keys, resources
from hub.api.crds.conversion import STORED, convert
from hub.api.declared import Declared, declared
from hub.api.meta import Meta
from hub.api.model import Json, Model
from hub.api.resources import Key
from hub.errors import ConfigError
from hub.scheduling.simulator.load import time_of

M = TypeVar("M", bound=Model)

_KINDS = (
    resources.CLUSTER_QUEUES,
    resources.LOCAL_QUEUES,
    resources.RESOURCE_FLAVORS,
    resources.COHORTS,
    resources.TOPOLOGIES,
    resources.ADMISSION_CHECKS,
    resources.MULTIKUEUE_CONFIGS,
    resources.MULTIKUEUE_CLUSTERS,
    resources.RESERVATIONS,
)
_GROUPS = {each.kind: each.group for each in _KINDS}
_NOT_CREATED_YET = "2199-01-01T00:00:00Z"
"""So that a new Reservation is judged after those that exist."""


class Manifests:
    def __init__(self, documents: Iterable[Any]) -> None:
        self._by_kind: dict[str, dict[Key, Json]] = defaultdict(dict)
        for manifest in _objects(documents):
            metadata = manifest["metadata"]
            self._by_kind[manifest["kind"]][Key(metadata["namespace"], metadata["name"])] = manifest

    def metas(self, resource: resources.Resource) -> dict[str, Meta]:
        return {key.name: Meta.of(manifest) for key, manifest in self._by_kind[resource.kind].items()}

    def declared(self, resource: resources.Resource, model: type[M]) -> list[Declared[M]]:
        found = [declared(model, manifest) for manifest in self._by_kind[resource.kind].values()]
        if invalid := next((each for each in found if each.problem), None):
            raise ConfigError(f"{resource.kind} {invalid.meta.name}: {invalid.problem}")
        return found


def _objects(documents: Iterable[Any]) -> Iterator[Json]:
    for document in documents:
        if not isinstance(document, dict) or not isinstance(document.get("kind"), str):
            raise ConfigError("a document in the queue manifests is not a Kubernetes object")
        kind = document["kind"]
        if kind.endswith("List"):
            items = document.get("items") or []
            yield from _objects(items if isinstance(items, list) else [None])
        elif kind in _GROUPS and str(document.get("apiVersion")).startswith(f"{_GROUPS[kind]}/"):
            try:
                yield _as_stored(document)
            except (AttributeError, KeyError, TypeError, ValueError):
                raise ConfigError(f"a {kind} has no metadata.name, or is malformed") from None


def _as_stored(document: Json) -> Json:
    """Without a status, which is that of another time."""
    stored = convert(document, STORED) if document["apiVersion"].startswith(keys.KUEUE) else _as_json(document)
    given = stored["metadata"]
    metadata = {
        "name": str(given["name"]),
        "namespace": str(given.get("namespace", "default")) if document["kind"] == "LocalQueue" else "",
        "uid": str(given["name"]),
        "creationTimestamp": time_of(given.get("creationTimestamp") or _NOT_CREATED_YET).isoformat(),
        "labels": _texts(given.get("labels")),
        "annotations": _texts(given.get("annotations")),
    }
    return {"kind": document["kind"], "metadata": metadata, "spec": stored.get("spec")}


def _as_json(document: Json) -> Json:
    """Times that YAML has read become text again."""
    copy: Json = orjson.loads(orjson.dumps(document))
    return copy


def _texts(values: Json | None) -> dict[str, str]:
    """An unquoted true or 3600 means the same as a quoted one."""
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in (values or {}).items()}
