"""Which version of a kind a cluster serves."""

from dataclasses import replace

from hub.api.resources import Resource
from hub.kube.client import Cluster


async def served(cluster: Cluster, resource: Resource, *older: str) -> Resource | None:
    """The resource itself, or else in the first of the `older` versions that is served."""
    for version in (resource.version, *older):
        if await cluster.serves(candidate := replace(resource, version=version)):
            return candidate
    return None
