"""The group of commands, in the order in which `--help` lists them."""

import typer

from hub.cli.fleet import operations, status
from hub.cli.fleet.cluster import add, check, cordons, remove, role

app = typer.Typer(help="Workers.", no_args_is_help=True)
app.command()(add.add)
app.command()(check.check)
app.command()(remove.remove)
app.command("forget")(operations.forget_worker)
app.command()(role.role)
app.command("list")(status.list_workers)
app.command()(cordons.cordon)
app.command()(cordons.uncordon)
app.command()(cordons.drain)
