"""`hub status` and `hub cluster list`."""

from collections import Counter, defaultdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli import completion
from hub.cli.fleet import status_check
from hub.cli.fleet.budget_table import print_budgets
from hub.cli.fleet.queue_tables import print_own_queues, print_queues, print_teams
from hub.cli.options import AllNamespaces, Context, Format, Kubeconfig, Output
from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Coloured, Report, note, print_data, print_table, shown
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.cli.reader import Reader

_PHASE_COLOURS = {"Active": "green", "AtRisk": "yellow", "Refused": "red"}
_KEPT_BACK = {
    "OnHold": "on hold",
    "MaxRunning": "capped",
    **dict.fromkeys(
        ("AwaitingDependencies", "DependencyFailed", "DependencyNotFound", "DependencyCycle"), "waiting for other jobs"
    ),
}
_WINDOW = ("from (UTC)", "until")


def status(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Whose workloads to count. Default: all if you may, else the context's.",
            autocompletion=completion.namespaces,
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
        (report["workers"], partial(_print_workers, wide=wide)),
        (report["queues"], partial(print_queues, wide=wide)),
        (None if report["namespace"] else teams, partial(print_teams, wide=wide)),
        (report.get("localQueues"), print_own_queues),
        (report.get("budgets"), partial(print_budgets, wide=wide)),
        (report.get("reservations"), partial(_print_reservations, wide=wide)),
        (report.get("maintenance"), _print_maintenance),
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
        _print_workers(report["items"], wide=output is Format.WIDE)
    else:
        note("there are no workers; add one with `hub cluster add`")


def _print_workers(workers: list[Report], *, wide: bool) -> None:
    def row(worker: Report) -> list[Cell]:
        state = Coloured(worker["reason"], "green" if worker["active"] else "red")
        state = Coloured("Closed", "yellow") if worker["active"] and worker["closed"] else state
        limits = [{"usable": _size(each)} | each for each in worker["resources"]]
        cells = [worker["name"], state, worker["kind"], worker["nodes"], worker["jobs"]]
        more = [figures.moment(worker["credentialExpiresAt"]), worker["closed"] or worker["message"]]
        return [*cells, figures.shares(limits, "usable", wide=wide), *more * wide]

    columns = ("worker", "state", "kind", "nodes", "jobs", "used/usable", *("credential expires", "message") * wide)
    print_table(columns, map(row, workers))


def _print_reservations(reservations: list[Report], *, wide: bool) -> None:
    def row(reservation: Report) -> list[Cell]:
        phase = reservation["phase"] and Coloured(reservation["phase"], _PHASE_COLOURS.get(reservation["phase"]))
        amounts = ", ".join(f"{resource} {amount}" for resource, amount in reservation["resources"].items())
        cells = [reservation["name"], phase, reservation["clusterQueue"], reservation["flavor"], amounts]
        return [*cells, *_window(reservation), *[reservation["message"]] * wide]

    columns = ("reservation", "state", "queue", "flavor", "resources", *_WINDOW, *["message"] * wide)
    print_table(columns, map(row, reservations))


def _print_maintenance(windows: list[Report]) -> None:
    def row(window: Report) -> list[Cell]:
        state = Coloured("InProgress", "yellow") if window["inProgress"] else "Scheduled"
        return [window["worker"], state, *_window(window)]

    print_table(("maintenance of", "state", *_WINDOW), map(row, windows))


def _window(entry: Report) -> list[Cell]:
    return [figures.moment(entry["start"]), figures.moment(entry["end"])]


def _size(resource: Report) -> float | None:
    """For a hub of an earlier release, which does not say what is usable."""
    return min((resource[field] for field in ("allocatable", "offered") if resource[field] is not None), default=None)
