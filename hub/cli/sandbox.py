"""`hub sandbox`."""

import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from hub.errors import SandboxError
from hub.sandbox.layout import Kubernetes, LinkMode, Sandbox, Shape, default_directory, hint
from hub.shipped import shipped

app = typer.Typer(help="A local fleet on loopback, with real API servers and Postgres.", no_args_is_help=True)

_SIMULATED_NODES = (
    "Its nodes are simulated: a pod follows the `echo`, `sleep` and `exit` in its command; nothing is executed."
)
_REAL_NODES = "Its nodes are real. They have the image `busybox`; `{}` adds others."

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


@app.callback()
def _require_its_packages() -> None:
    if find_spec("rattler") is None:
        raise SandboxError("the hub's image has no sandbox; install the package federation-hub with pip for that")


@app.command()
def up(
    directory: Directory,
    workers: Annotated[int, typer.Option(min=0, max=20, help="How many plain workers.")] = 2,
    hub_workers: Annotated[int, typer.Option(min=0, max=5, help="How many queued workers that run a hub.")] = 0,
    kueue_workers: Annotated[int, typer.Option(min=0, max=5, help="How many queued workers that run Kueue.")] = 0,
    kueue: Annotated[str | None, typer.Option(metavar="BINARY", help="Kueue's controller, for those workers.")] = None,
    kueue_manifests: Annotated[
        str | None, typer.Option(metavar="FILE", help="The manifests.yaml of the same Kueue release.")
    ] = None,
    nodes: Annotated[int, typer.Option(min=0, max=500, help="Nodes per worker.")] = 2,
    real_nodes: Annotated[
        bool, typer.Option("--real-nodes", help="Run pods for real, with kubelets and containerd.")
    ] = False,
    manager_nodes: Annotated[int, typer.Option(min=0, help="Real nodes for the manager, to run the chart on.")] = 0,
    virtual_nodes: Annotated[
        bool, typer.Option("--virtual-nodes", help="Show the workers as Nodes of the manager, with their pods.")
    ] = False,
    hub: Annotated[bool, typer.Option(help="Install and run the manager's hub, and register the workers.")] = True,
    load: Annotated[bool, typer.Option("--load", help="Keep the fleet busy with the jobs of made-up teams.")] = False,
    kubernetes: Annotated[Kubernetes, typer.Option(help="The version of every cluster.")] = Kubernetes.NEWEST,
    config_file: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="The configuration file of the manager's hub.")
    ] = None,
) -> None:
    """Start a sandbox in the background. The first run downloads about 200 MB of programs."""
    from hub import config
    from hub.sandbox import control
    from hub.sandbox.kueue_manifests import read

    settings, _ = config.load(config_file)
    if not kueue_workers and (kueue or kueue_manifests):
        raise SandboxError("--kueue and --kueue-manifests are for Kueue workers; add --kueue-workers 1")
    if kueue_manifests:
        read(Path(kueue_manifests))
    shape = Shape(
        workers=workers,
        nodes=nodes,
        hub=hub,
        hub_config=str(config_file.resolve()) if config_file else None,
        hub_workers=hub_workers,
        kueue_workers=kueue_workers,
        kueue=kueue,
        kueue_manifests=kueue_manifests,
        load=load,
        kubernetes=kubernetes,
        real_nodes=real_nodes,
        manager_nodes=manager_nodes,
        virtual_nodes=virtual_nodes or settings.virtual_nodes.enable,
    )
    _describe(control.up(directory, shape))


@app.command()
def demo() -> None:
    """Run the examples in a sandbox of their own, show what happens, and clean up."""
    os.execvpe("bash", ["bash", str(shipped("examples") / "demo.sh")], os.environ | {"HUB_PYTHON": sys.executable})


@app.command()
def status(directory: Directory) -> None:
    """Show the sandbox's processes and how to reach it. Exits with 1 unless all are running."""
    from hub.sandbox import control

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
    from hub.sandbox import control

    control.set_link(control.find(directory), worker, mode)
    typer.echo(f"The link to {worker} is {mode}.")


@app.command()
def load_image(
    archive: Annotated[Path, typer.Argument(help="A file that `docker save` wrote, or one of that format.")],
    directory: Directory,
    clusters: Annotated[
        list[str] | None, typer.Option("--cluster", metavar="NAME", help="Only into this cluster. Can be repeated.")
    ] = None,
) -> None:
    """Load an image into the real nodes, which reach no registry."""
    from hub.sandbox import control

    names = control.load_image(control.find(directory), archive, clusters or ())
    typer.echo(f"Loaded {', '.join(names)}.")


@app.command()
def down(directory: Directory) -> None:
    """Stop the sandbox and delete its data."""
    from hub.sandbox import control

    typer.echo("The sandbox is gone." if control.down(directory) else f"There is no sandbox in {directory}.")


def _describe(sandbox: Sandbox) -> None:
    notes = dict.fromkeys(sandbox.shape.hub_worker_names, " (queued by its own hub)")
    notes |= dict.fromkeys(sandbox.shape.kueue_worker_names, " (queued by Kueue)")
    workers = ", ".join(worker + notes.get(worker, "") for worker in sandbox.workers) or "none"
    lines = [
        f"The sandbox has a manager and these workers: {workers}.",
        _REAL_NODES.format(hint("load-image", sandbox.directory)) if sandbox.shape.real_nodes else _SIMULATED_NODES,
    ]
    if sandbox.shape.load:
        lines.append("Made-up teams keep submitting jobs to it.")
    lines += [
        "",
        f"  export PATH={shlex.quote(str(sandbox.tools))}:$PATH",
        f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig()))}",
        f"  export HUB_DATABASE_URL={sandbox.database_url}",
        "",
    ]
    if sandbox.shape.hub:
        lines += ["  kubectl get multikueueclusters,localqueues"]
        if sandbox.shape.virtual_nodes:
            lines += ["  kubectl get nodes,pods -o wide"]
        # The examples ask for more CPUs than a real node, which has the host's, is likely to have.
        if sandbox.workers and not sandbox.shape.real_nodes:
            lines += [f"  kubectl apply -f {shlex.quote(str(shipped('examples')))}"]
        lines += [f"  kubectl --context {worker} get jobs,pods" for worker in sandbox.workers[:1]]
        lines += ["  psql \"$HUB_DATABASE_URL\" -c 'SELECT * FROM report.worker_clusters'"]
    else:
        lines += [f"  hub install --url {sandbox.hub_url}", f"  hub serve {' '.join(sandbox.hub_flags)}"]
    typer.echo("\n".join([*lines, "", f"Stop it with: {hint('down', sandbox.directory)}"]))
