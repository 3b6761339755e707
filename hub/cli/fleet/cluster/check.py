"""`hub cluster check`. It reads with the user's own rights."""

from typing import Annotated

import typer

from hub.cli.options import ConfigFile, Context, Kubeconfig, Output
from hub.cli.remote import with_manager
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import Coloured, note, print_data, print_finding, shown


def check(
    name: Annotated[str | None, typer.Argument(help="Default: all workers.")] = None,
    output: Output = Format.TABLE,
    config_file: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Name whatever keeps jobs from a worker, and what to do. Exits with 1 if there is an error."""
    from hub import config
    from hub.install.finding import Level
    from hub.install.membership.inspection import inspect

    settings = config.load(config_file)[0]
    found = with_manager(kubeconfig, context, lambda manager: inspect(manager, settings, name))
    ok = {worker: all(each.level is not Level.ERROR for each in listed) for worker, listed in found.items()}
    data = [
        {"name": worker, "ok": ok[worker], "findings": [each.to_json() for each in found[worker]]} for worker in found
    ]
    if not print_data({"workers": data}, output):
        for worker, listed in found.items():
            for each in listed:
                print_finding(worker, each)
            if not listed:
                typer.echo(f"{shown(worker)}: {shown(Coloured('ok', 'green'))}")
    if not found:
        note("there are no workers; add one with `hub cluster add`")
    if not (found and all(ok.values())):
        raise typer.Exit(1)
