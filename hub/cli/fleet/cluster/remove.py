"""`hub cluster remove`. It works with the user's own rights, on the manager and on the worker."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli.fleet.cluster.sides import WorkerContext, WorkerKubeconfig, manager_side, worker_side
from hub.cli.options import ConfigFile, Context, Kubeconfig
from hub.cli.remote import with_manager
from hub.cli.terminal.output import note, shown
from hub.errors import ConfigError

if TYPE_CHECKING:
    from hub.kube.client import Cluster


def remove(
    name: str,
    context: WorkerContext = None,
    worker_kubeconfig: WorkerKubeconfig = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it has jobs, which then count as lost.")] = False,
    config_file: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    manager_context: Context = None,
) -> None:
    """Take a worker that has no jobs out of the fleet. With --context, also delete its account there."""
    from hub import config
    from hub.install.membership import removal

    if not name:
        raise ConfigError("name the worker to remove")
    namespace = config.load(config_file)[0].namespace

    async def work(manager: "Cluster") -> list[str]:
        is_named = context or worker_kubeconfig
        async with worker_side(worker_kubeconfig or kubeconfig, context) if is_named else nullcontext() as worker:
            return await removal.remove(name, namespace, manager_side(manager), worker, force=force)

    notes = with_manager(kubeconfig, manager_context, work)
    typer.echo(f"Worker {shown(name)} is removed.")
    for text in notes:
        note(text)
