"""Which version of a kind a cluster serves."""

from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto
from urllib.parse import quote

from hub.api.model import Json
from hub.api.resources import Resource
from hub.errors import ClusterError
from hub.kube.client import Cluster

_MOST_VERSIONS = 10


async def served(cluster: Cluster, resource: Resource, *older: str) -> Resource | None:
    """The resource itself, or else in the first of the `older` versions that is served."""
    for version in (resource.version, *older):
        if await cluster.serves(candidate := replace(resource, version=version)):
            return candidate
    return None


class Presence(Enum):
    SERVED = auto()
    OTHER_VERSIONS = auto()
    """Its objects may exist, but cannot be read in the version that the hub knows."""
    ABSENT = auto()


async def api_groups(cluster: Cluster) -> list[Json]:
    return (await cluster.call("GET", "/apis")).get("groups") or []


async def presences(cluster: Cluster, resources: Collection[Resource]) -> dict[Resource, Presence]:
    return await presences_in(await api_groups(cluster), cluster, resources) if resources else {}


async def presences_in(
    groups: list[Json], cluster: Cluster, resources: Collection[Resource]
) -> dict[Resource, Presence]:
    """With one call for each version of their groups that the cluster has."""
    found = dict.fromkeys(resources, Presence.ABSENT)
    for group in groups:
        wanted = [resource for resource in resources if resource.group == group["name"]]
        for version in (entry["version"] for entry in group["versions"][:_MOST_VERSIONS] if wanted):
            plurals = await cluster.plurals(replace(wanted[0], version=quote(version, "")))
            for resource in (r for r in wanted if r.plural in plurals and found[r] is not Presence.SERVED):
                found[resource] = Presence.SERVED if version == resource.version else Presence.OTHER_VERSIONS
    return found


async def confirmed_presences(cluster: Cluster, resources: Collection[Resource]) -> dict[Resource, Presence]:
    """Discovery lags behind an API server's start, and a kind that seems absent makes its objects look deleted."""
    found = await presences(cluster, resources)
    for resource in (resource for resource in resources if found[resource] is Presence.ABSENT):
        try:
            await cluster.call("GET", resource.path(), query={"limit": "1"})
        except ClusterError as error:
            if not error.refused:
                raise
        else:
            found[resource] = Presence.SERVED
    return found


async def is_listable(cluster: Cluster, resource: Resource) -> bool:
    """From the API server's cache, on which a watch depends."""
    try:
        await cluster.call_once("GET", resource.path(), query={"resourceVersion": "0", "labelSelector": "none-such"})
    except ClusterError:
        return False
    return True
