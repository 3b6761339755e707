"""What the commands that talk to the manager share: the connection, and tables that are safe to print."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import typer

from hub.api.text import one_line
from hub.errors import ClusterError, NotFoundError

if TYPE_CHECKING:
    from hub.kube.client import Cluster

T = TypeVar("T")


def with_manager(kubeconfig: str | None, work: Callable[["Cluster"], Awaitable[T]]) -> T:
    import asyncio

    from hub.kube.kubeconfig import connect_manager

    async def run() -> T:
        manager = await connect_manager(kubeconfig)
        try:
            return await work(manager)
        except NotFoundError:
            raise ClusterError(f"{manager.server} has no hub; check the kubeconfig, or run `hub install`") from None
        finally:
            await manager.close()

    return asyncio.run(run())


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [[name.upper() for name in columns], *sorted([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
