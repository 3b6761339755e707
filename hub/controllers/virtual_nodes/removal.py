"""Taking stand-ins and virtual Nodes off the manager, without touching anything that runs on a worker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog

from hub.api import keys
from hub.api.meta import Meta, key_of
from hub.api.model import Json
from hub.api.resources import ADMISSION_POLICIES, NODES, PODS, Key
from hub.controllers.virtual_nodes.guard import GUARD, policies
from hub.controllers.virtual_nodes.node import is_virtual
from hub.errors import ClusterError, ConflictError, ForbiddenError, NotFoundError
from hub.kube.client import Cluster
from hub.turns import in_batches

log = structlog.get_logger()

_RETRY_SECONDS = 30
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


async def withdraw(manager: Cluster, stand_in: Meta) -> None:
    """It first ceases to name its remote pod, so that no leader can take its deletion for a user's."""
    if keys.REMOTE_UID in stand_in.annotations:
        with suppress(NotFoundError, ConflictError):
            await manager.patch(
                PODS, stand_in, {"metadata": {"annotations": {keys.REMOTE_UID: None}}}, if_unchanged=False
            )
    await manager.delete(PODS, stand_in, grace_seconds=0)


async def virtual_nodes_of(manager: Cluster) -> list[Meta]:
    listed = await manager.listed(NODES, "", {"labelSelector": keys.VIRTUAL_NODE})
    return [meta for meta in map(Meta.of, listed) if is_virtual(meta.name)]


async def remove_nodes(manager: Cluster) -> AsyncIterator[str]:
    """With their stand-ins. Yields what it has done."""
    stand_ins = [Meta.of(pod) async for pod in _on_virtual_nodes(manager, {"labelSelector": keys.STAND_IN})]
    await in_batches(partial(withdraw, manager, each) for each in stand_ins)
    if stand_ins:
        yield f"deleted {len(stand_ins)} stand-in pods"
    for node in await virtual_nodes_of(manager):
        await manager.delete(NODES, node)
        yield f"deleted Node {node.name}"


async def remove_guard(manager: Cluster) -> bool:
    """False while a queued Pod still needs it: with its Node gone, the manager would fail that Pod."""
    queued = {"labelSelector": keys.MANAGED, "fieldSelector": _UNFINISHED}
    if [pod["metadata"]["uid"] async for pod in _on_virtual_nodes(manager, queued)]:
        return False
    for resource, manifest in reversed(policies()):
        if found := await manager.metadata(resource, key_of(manifest)):
            await manager.delete(resource, found)
    return True


async def clear_away(manager: Cluster, confirm_lease: Callable[[], Awaitable[None]]) -> None:
    """With the feature off. Where there is nothing, this costs two reads in a term."""
    while True:
        try:
            if not await _has_leftovers(manager):
                return
            await confirm_lease()
            async for step in remove_nodes(manager):
                log.info(f"virtual nodes are off: {step}")
            if await remove_guard(manager):
                return
        except ClusterError as error:
            if error.refused:
                hint = "upgrade the chart once with virtualNodes.keepRights"
                log.warning("cannot remove the virtual nodes", error=str(error), hint=hint)
                return
        await asyncio.sleep(_RETRY_SECONDS)


async def _has_leftovers(manager: Cluster) -> bool:
    with suppress(ForbiddenError):
        if await manager.metadata(ADMISSION_POLICIES, Key("", GUARD)):
            return True
    with suppress(ForbiddenError, NotFoundError):
        return bool(await virtual_nodes_of(manager))
    return False


async def _on_virtual_nodes(manager: Cluster, selectors: dict[str, str]) -> AsyncIterator[Json]:
    async for pod in manager.each(PODS, "", selectors):
        if is_virtual(pod["spec"].get("nodeName")):
            yield pod
