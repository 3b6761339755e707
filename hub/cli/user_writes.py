"""How commands write jobs on the manager in the user's name."""

import uuid

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import ConflictError
from hub.jobs.manifest import annotation
from hub.jobs.paths import descend
from hub.kube.client import Cluster

AS_THE_USER = {"fieldManager": "hub-run"}
"""Not the hub's own, with which an admin's job would skip the webhooks, and the user's fields pass for the hub's."""


async def create_job(manager: Cluster, resource: Resource, key: Key, manifest: Json, *, strict: bool = False) -> Json:
    """A `ConflictError` is about another job. `call` repeats a POST whose answer was lost, which meets its own."""
    descend(manifest, "metadata.annotations")[keys.CREATION_ID] = creation_id = str(uuid.uuid4())
    query = AS_THE_USER | ({"fieldValidation": "Strict"} if strict else {})
    try:
        return await manager.call("POST", resource.path(key.namespace), manifest, query=query)
    except ConflictError:
        found = await manager.get(resource, key)
        if found is None or annotation(found, keys.CREATION_ID) != creation_id:
            raise
        return found
