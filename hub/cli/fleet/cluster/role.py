"""`hub cluster role`."""

from typing import Annotated

import typer

from hub.cli.options import ConfigFile


def role(
    allow_exec: Annotated[bool, typer.Option("--allow-exec", help="Also exec, attach and port-forward.")] = False,
    config_file: ConfigFile = None,
) -> None:
    """Print the ClusterRole that the hub's account needs on a worker, for the configured kinds of job."""
    from hub import config
    from hub.install.worker_role import dumped, worker_role
    from hub.jobs.registry import JobKinds

    typer.echo(dumped(worker_role(JobKinds(config.load(config_file)[0]), allows_exec=allow_exec)), nl=False)
