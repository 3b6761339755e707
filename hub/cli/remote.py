"""The connection of a command that changes something on the manager."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from hub.errors import ClusterError, NotFoundError

if TYPE_CHECKING:
    from hub.kube.client import Cluster

T = TypeVar("T")


def with_manager(kubeconfig: str | None, context: str | None, work: Callable[["Cluster"], Awaitable[T]]) -> T:
    import asyncio

    from hub.kube.kubeconfig import connect_manager

    async def run() -> T:
        manager = await connect_manager(kubeconfig, context)
        try:
            return await work(manager)
        except NotFoundError:
            raise ClusterError(f"{manager.server} has no hub; check the kubeconfig, or run `hub install`") from None
        finally:
            await manager.close()

    return asyncio.run(run())
