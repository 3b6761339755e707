"""`hub sandbox`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from hub.sandbox import control
from hub.sandbox.layout import LinkMode, Sandbox, Shape, default_directory

app = typer.Typer(help="A local fleet on loopback, with real API servers and Postgres.", no_args_is_help=True)

Directory = Annotated[
    Path,
    typer.Option(
        "--dir",
        envvar="HUB_SANDBOX_DIR",
        default_factory=default_directory,
        show_default="~/.local/state/federation-hub/sandbox",
        help="Where the sandbox keeps its files.",
    ),
]


@app.command()
def up(
    directory: Directory,
    workers: Annotated[int, typer.Option(min=0, max=20, help="How many worker clusters.")] = 2,
    nodes: Annotated[int, typer.Option(min=0, max=500, help="Simulated nodes per worker.")] = 2,
    hub: Annotated[bool, typer.Option(help="Install and run the hub, and register the workers.")] = True,
    config_file: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="The hub's configuration file.")
    ] = None,
) -> None:
    """Start a sandbox in the background. The first run downloads about 200 MB of programs."""
    from hub import config

    config.load(config_file)
    _describe(control.up(directory, Shape(workers, nodes, hub, str(config_file.resolve()) if config_file else None)))


@app.command()
def status(directory: Directory) -> None:
    """Show the sandbox's processes and how to reach it. Exits with 1 unless all are running."""
    sandbox = control.find(directory)
    report = control.status(sandbox)
    for name, running in report.processes.items():
        typer.echo(f"{name:28} {'running' if running else f'stopped; see {sandbox.log(name)}'}")
    for worker, mode in report.links.items():
        typer.echo(f"{f'link to {worker}':28} {mode}")
    typer.echo()
    _describe(sandbox)
    if not all(report.processes.values()):
        raise typer.Exit(1)


@app.command()
def link(worker: str, mode: LinkMode, directory: Directory) -> None:
    """Break or mend the hub's link to a worker: cut refuses connections, frozen never answers them."""
    control.set_link(control.find(directory), worker, mode)
    typer.echo(f"The link to {worker} is {mode}.")


@app.command()
def down(directory: Directory) -> None:
    """Stop the sandbox and delete its data."""
    typer.echo("The sandbox is gone." if control.down(directory) else f"There is no sandbox in {directory}.")


def _describe(sandbox: Sandbox) -> None:
    workers = ", ".join(sandbox.workers) or "none"
    lines = [
        f"The sandbox has a manager and these workers: {workers}.",
        "Its nodes are simulated: a pod follows any `sleep N` and `exit N` in its command, and nothing is executed.",
        "",
        f"  export PATH={shlex.quote(str(sandbox.tools))}:$PATH",
        f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig()))}",
        f"  export HUB_DATABASE_URL={sandbox.database_url}",
        "",
    ]
    if sandbox.shape.hub:
        lines += ["  kubectl get multikueueclusters,localqueues"]
        lines += [f"  kubectl --context {worker} get jobs,pods" for worker in sandbox.workers[:1]]
        lines += ["  psql \"$HUB_DATABASE_URL\" -c 'SELECT * FROM report.worker_clusters'"]
    else:
        lines += [f"  hub install --url {sandbox.hub_url}", f"  hub serve {' '.join(sandbox.hub_flags)}"]
    typer.echo("\n".join([*lines, "", "Stop it with: hub sandbox down"]))
