"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, cast

import typer

from hub.api.text import escaped
from hub.cli import completion, cordons, explain, logs, offers, operations, sandbox, status, ui, usage
from hub.cli.arguments import in_typers_order
from hub.cli.backlog import commands as backlog
from hub.cli.backlog.submit import submit
from hub.cli.log_lines import LogLevel, configure_logs
from hub.cli.options import ConfigFile, Context, Kubeconfig
from hub.errors import ConfigError, HubError, first_of

app = typer.Typer(
    help="Queue batch jobs on one Kubernetes cluster and run them on many.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
app.add_typer(sandbox.app, name="sandbox")
app.add_typer(operations.cluster, name="cluster")
app.add_typer(operations.brake, name="brake")
app.add_typer(offers.app, name="offer")
app.add_typer(backlog.app, name="backlog")
app.command()(submit)
app.command()(operations.gc)
app.command()(completion.completion)
for report in (status.status, explain.explain, logs.logs, explain.history, usage.usage, ui.ui):
    app.command(rich_help_panel="Seeing the fleet")(cast("Callable[..., None]", report))
operations.cluster.command("list")(status.list_workers)
for command in (cordons.cordon, cordons.uncordon, cordons.drain):
    operations.cluster.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("federation-hub"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def install(
    url: Annotated[
        str | None,
        typer.Option(metavar="https://HOST:PORT", help="Where the API server reaches a hub outside the cluster."),
    ] = None,
    config_file: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put the CRDs, webhooks and certificate on the manager. Safe to repeat."""
    import asyncio

    from hub import config
    from hub.install import apply
    from hub.install.endpoint import Endpoint
    from hub.jobs.registry import JobKinds
    from hub.kube.kubeconfig import connect_manager

    settings, _ = config.load(config_file)
    endpoint, kinds = Endpoint.of(settings.namespace, url), JobKinds(settings)

    async def run() -> None:
        manager = await connect_manager(kubeconfig, context)
        try:
            async for applied in apply.install(manager, endpoint, kinds):
                typer.echo(f"applied {applied}")
        finally:
            await manager.close()

    asyncio.run(run())


@app.command()
def serve(
    config_file: ConfigFile = None,
    https_address: Annotated[str, typer.Option(metavar="HOST:PORT", help="For the API server's calls.")] = ":9443",
    http_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For /healthz, /readyz and /metrics.")
    ] = ":8080",
    kubeconfig: Kubeconfig = None,
    database_url: Annotated[
        str | None, typer.Option(envvar="HUB_DATABASE_URL", metavar="URL", help="A postgresql:// URL.")
    ] = None,
    log_level: Annotated[LogLevel, typer.Option(help="debug also logs each transition.")] = LogLevel.INFO,
) -> None:
    """Migrate the database and run the hub."""
    import structlog
    import uvloop

    from hub import config
    from hub.jobs.registry import JobKinds
    from hub.server import serve as server
    from hub.server.listeners import Address

    configure_logs(log_level)
    settings, warnings = config.load(config_file)
    for warning in (*warnings, *JobKinds(settings).warnings):
        structlog.get_logger().warning(warning)
    if not database_url:
        raise ConfigError("no database is given; set HUB_DATABASE_URL or pass --database-url")
    https, http = Address.of("--https-address", https_address), Address.of("--http-address", http_address)
    uvloop.run(server.serve(server.Options(settings, kubeconfig, database_url, https, http)))


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


@app.command()
def simulate(
    queues: Annotated[
        list[Path],
        typer.Option("--filename", "-f", metavar="FILE", help="Queues, flavors and cohorts. Can be repeated."),
    ],
    load: Annotated[Path, typer.Option(metavar="FILE", help="The workloads; see docs/scheduling.md.")],
    config_file: ConfigFile = None,
    output: Annotated[Output, typer.Option("--output", "-o")] = Output.TABLE,
) -> None:
    """Run the scheduler on a virtual clock, and report waits, usage and preemptions per queue."""
    from hub.cli.simulate import simulate as run

    run(queues, load, config_file, as_json=output is Output.JSON)


def main() -> None:
    is_plugin = Path(sys.argv[0]).name == "kubectl-hub"
    try:
        app(
            in_typers_order(sys.argv[1:], [str(group.name) for group in app.registered_groups]),
            prog_name="kubectl hub" if is_plugin else "hub",
        )
    except* BrokenPipeError:
        pass  # Whoever read the output, such as head, has had enough.
    except* HubError as errors:
        typer.echo(f"error: {escaped(str(first_of(errors)))}", err=True)
    else:
        return
    sys.exit(1)
