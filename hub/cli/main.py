"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, cast

import typer

from hub.api.text import escaped
from hub.cli import migrate, sandbox, service, suggestions, ui
from hub.cli.accounting import usage, waste
from hub.cli.arguments import in_typers_order
from hub.cli.backlog import commands as backlog
from hub.cli.backlog.submit import submit
from hub.cli.changes import commands as changes
from hub.cli.fleet import offers, operations, reservations, status
from hub.cli.fleet.cluster import commands as cluster
from hub.cli.jobs import explain, history
from hub.cli.jobs.listing.command import jobs
from hub.cli.jobs.logs.command import logs
from hub.cli.jobs.running.run import RunCommand, run
from hub.cli.jobs.running.wait import wait
from hub.cli.rerun.command import rerun
from hub.cli.simulate.command import simulate
from hub.cli.streams import commands as streams
from hub.errors import HubError, first_of

app = typer.Typer(
    help="Queue batch jobs on one Kubernetes cluster and run them on many.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
app.add_typer(sandbox.app, name="sandbox")
app.add_typer(cluster.app, name="cluster")
app.add_typer(operations.brake, name="brake")
app.add_typer(offers.app, name="offer")
app.add_typer(backlog.app, name="backlog")
app.add_typer(migrate.app, name="migrate")
for step in (service.install, service.serve, service.uninstall):
    app.command()(cast("Callable[..., None]", step))
app.command(cls=RunCommand, rich_help_panel="Running jobs")(run)
app.command(rich_help_panel="Running jobs")(wait)
app.command(rich_help_panel="Running jobs")(jobs)
app.command()(submit)
app.command()(rerun)
app.command()(reservations.reserve)
app.command()(operations.gc)
app.command("forget")(operations.forget_attempt)
app.command()(suggestions.completion)
app.command()(simulate)
for report in (status.status, explain.explain, logs, history.history, usage.usage, waste.waste, ui.ui):
    app.command(rich_help_panel="Seeing the fleet")(cast("Callable[..., None]", report))
for change in (changes.cancel, changes.hold, changes.release, changes.prioritize, changes.limit):
    app.command(rich_help_panel="Changing jobs")(cast("Callable[..., None]", change))
for name, stream in (("exec", streams.exec_command), ("cp", streams.copy), ("port-forward", streams.port_forward)):
    app.command(name, rich_help_panel="Inside a job")(cast("Callable[..., None]", stream))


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
