"""Kubernetes' record of who has written which field of an object."""

from contextlib import suppress

from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import ConflictError
from hub.kube.client import Cluster

_TRIES = 3


async def disown(cluster: Cluster, resource: Resource, key: Key) -> Json | None:
    """Gives up the fields that the hub has written, so that a server-side apply of them meets no conflict."""
    for _ in range(_TRIES):
        if (manifest := await cluster.get(resource, key)) is None:
            break
        entries = manifest["metadata"].get("managedFields") or []
        others = [entry for entry in entries if entry.get("manager") != keys.FIELD_MANAGER or entry.get("subresource")]
        with suppress(ConflictError):
            return await cluster.patch(resource, Meta.of(manifest), {"metadata": {"managedFields": others}})
    return None
