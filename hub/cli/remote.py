"""A command's full client, from the user's own kubeconfig."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

from hub.errors import ClusterError, NotFoundError

if TYPE_CHECKING:
    from hub.kube.client import Cluster

T = TypeVar("T")


@asynccontextmanager
async def connected(kubeconfig: str | None, context: str | None) -> AsyncIterator["Cluster"]:
    from hub.kube.credentials.own_kubeconfig import connect_trusted

    cluster = await connect_trusted(kubeconfig, context)
    try:
        yield cluster
    finally:
        await cluster.close()


def with_manager(kubeconfig: str | None, context: str | None, work: Callable[["Cluster"], Awaitable[T]]) -> T:
    import asyncio

    async def run() -> T:
        async with connected(kubeconfig, context) as manager:
            try:
                return await work(manager)
            except NotFoundError:
                raise ClusterError(f"{manager.server} has no hub; check the kubeconfig, or run `hub install`") from None

    return asyncio.run(run())
