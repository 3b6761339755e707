"""The two clusters that `add` and `remove` work on, and the options that name the worker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli import suggestions
from hub.cli.remote import connected
from hub.cli.terminal.output import shown

if TYPE_CHECKING:
    from hub.install.membership.changes import PlannedWrite, Side
    from hub.kube.client import Cluster

WorkerContext = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", help="The worker's admin context.", autocompletion=suggestions.contexts),
]
WorkerKubeconfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="The worker's admin kubeconfig. Default: the manager's.")
]


def manager_side(manager: "Cluster") -> "Side":
    from hub.install.membership.changes import Side

    return Side("manager", manager, _report)


@asynccontextmanager
async def worker_side(kubeconfig: str | None, context: str | None) -> AsyncIterator["Side"]:
    from hub.install.membership.changes import Side

    async with connected(kubeconfig, context) as cluster:
        yield Side("worker", cluster, _report)


def _report(role: str, change: "PlannedWrite") -> None:
    typer.echo(shown(f"{role}: {change} {change.verb}"))
