"""Creating the sandbox's objects, and waiting until they are ready."""

import asyncio

from hub.api import conditions, resources
from hub.api.resources import Key
from hub.errors import SandboxError
from hub.kube.client import Cluster
from hub.sandbox import fleet_objects

_SETTLE_SECONDS = 90


async def create_all(cluster: Cluster, objects: fleet_objects.Objects) -> None:
    for resource, manifest in objects:
        await cluster.create(resource, manifest)


async def until_ready(cluster: Cluster, resource: resources.Resource, key: Key, condition: str | None = None) -> None:
    for _ in range(_SETTLE_SECONDS * 10):
        found = await cluster.get(resource, key)
        if found and (not condition or conditions.is_true(found.get("status", {}).get("conditions", ()), condition)):
            return
        await asyncio.sleep(0.1)
    raise SandboxError(f"{resource.kind} {key} was not ready after {_SETTLE_SECONDS} seconds")
