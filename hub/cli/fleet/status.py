"""`hub status` and `hub cluster list`."""

from collections import Counter, defaultdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli import suggestions
from hub.cli.fleet import status_check
from hub.cli.fleet.budget_table import print_budgets
from hub.cli.fleet.capacity_tables import print_maintenance, print_reservations, print_workers
from hub.cli.fleet.queue_tables import print_own_queues, print_queues, print_teams
from hub.cli.options import AllNamespaces, Context, Kubeconfig, Output
from hub.cli.terminal import figures
from hub.cli.terminal.formats import Format
from hub.cli.terminal.output import Report, note, print_data, print_table, shown
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.cli.reader import Reader

_KEPT_BACK = {
    "OnHold": "on hold",
    "MaxRunning": "capped",
    **dict.fromkeys(
        ("AwaitingDependencies", "DependencyFailed", "DependencyNotFound", "DependencyCycle"), "waiting for other jobs"
    ),
}


def status(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Whose workloads to count. Default: all if you may, else the context's.",
            autocompletion=suggestions.namespaces,
        ),
    ] = None,
    everywhere: AllNamespaces = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit with 3 if there are warnings, 4 if there are errors, and 1 if it could not check."
        ),
    ] = False,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show your queues and their quota, budgets, workers, reservations and trouble on one screen."""
    from hub.cli.reader import Reader

    ask = partial(_report, Reader(kubeconfig, context, namespace), namespace, everywhere=everywhere)
    report = status_check.complete_report(ask) if check else ask()
    if not print_data(report, output):
        _print_status(report, wide=output is Format.WIDE)
    if check:
        raise typer.Exit(status_check.exit_status(report))


def _report(reader: "Reader", namespace: str | None, *, everywhere: bool) -> Report:
    try:
        return reader.report(
            "status", everywhere=everywhere or not namespace, otherwise=not everywhere and reader.namespace
        )
    except ClusterError as error:
        if error.status != 403 or everywhere or namespace:
            raise
        return reader.report("status", everywhere=False)  # Their role may be bound in one namespace only.


def _print_status(report: Report, *, wide: bool) -> None:
    _print_tables(report, wide=wide)
    where = f"in {report['namespace']}" if report["namespace"] else "in all namespaces"
    if report["workloads"] is not None:
        typer.echo(shown(f"Workloads {where}: {_counts(report['workloads']) or 'none waits or runs'}."))
    if report["trouble"]:
        typer.echo()
        rows = ([figures.state(each["severity"]), each["subject"], each["message"]] for each in report["trouble"])
        print_table(("trouble", "with", "message"), rows)
    else:
        typer.echo("No trouble.")
    hidden = {"workers": "workers", "queues": "other ClusterQueues" if report.get("localQueues") else "ClusterQueues"}
    hidden["workloads"] = f"jobs {where}"
    if withheld := [what for part, what in hidden.items() if report[part] is None]:
        note(f"left out, since you may not list them: {', '.join(withheld)}")
    if report.get("workersChecked") is False:
        note("the hub has not finished checking the workers; ask again, or run `hub cluster check`")
    if report["workers"] == []:
        note("there are no workers; add one with `hub cluster add`")


def _print_tables(report: Report, *, wide: bool) -> None:
    """A hub of an earlier release sends only the first two."""
    teams = [team for team in report.get("teams") or () if team["waitingSince"]]
    for rows, print_rows in (
        (report["workers"], partial(print_workers, wide=wide)),
        (report["queues"], partial(print_queues, wide=wide)),
        (None if report["namespace"] else teams, partial(print_teams, wide=wide)),
        (report.get("localQueues"), print_own_queues),
        (report.get("budgets"), partial(print_budgets, wide=wide)),
        (report.get("reservations"), partial(print_reservations, wide=wide)),
        (report.get("maintenance"), print_maintenance),
    ):
        if rows:
            print_rows(rows)
            typer.echo()


def _counts(groups: list[Report]) -> str:
    """Such as "9 pending (6 capped), 2 running"."""
    counts, kept_back = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for group in groups:
        counts[group["state"]] += group["count"]
        if words := _KEPT_BACK.get(group["reason"]):
            kept_back[group["state"]][words] += group["count"]
    details = {state: f" ({', '.join(f'{n} {words}' for words, n in why.items())})" for state, why in kept_back.items()}
    return ", ".join(f"{count} {state}{details.get(state, '')}" for state, count in counts.most_common())


def list_workers(output: Output = Format.TABLE, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Show each worker, its connection, and how much of it the hub uses."""
    from hub.cli.reader import Reader

    report = Reader(kubeconfig, context).report("workers", everywhere=True)
    if print_data(report, output):
        return
    if report["items"]:
        print_workers(report["items"], wide=output is Format.WIDE)
    else:
        note("there are no workers; add one with `hub cluster add`")
