"""`hub ui`."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli.options import AllNamespaces, Context, Kubeconfig, Namespace
from hub.cli.remote import with_manager

if TYPE_CHECKING:
    from hub.kube.client import Cluster


def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On loopback. 0 takes any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Open a web page of the fleet. It reads and acts through your kubeconfig, and runs until you stop it."""
    import asyncio
    import signal

    from hub.cli.page.serving import open_in_browser, serving
    from hub.kube.credentials.user_config import user_config

    namespace = None if everywhere else namespace
    settings = {"namespace": namespace, "home": namespace or user_config(kubeconfig, context).namespace}

    async def run(manager: "Cluster") -> None:
        stopped = asyncio.Event()
        for signum in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signum, stopped.set)
        async with serving(manager, port, settings) as url:
            typer.echo(f"The page is at {url}")
            typer.echo("If no browser opens it, paste that address. Keep it to yourself: it carries your access.")
            typer.echo("Ctrl-C stops.")
            with open_in_browser(url) if browser else nullcontext():
                await stopped.wait()

    with_manager(kubeconfig, context, run)
