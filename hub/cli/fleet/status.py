"""`hub status` and `hub cluster list`."""

from collections import Counter
from typing import Annotated

import typer

from hub.cli import completion
from hub.cli.options import AllNamespaces, Context, Format, Kubeconfig, Output
from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Coloured, Report, note, print_data, print_table, shown
from hub.errors import ClusterError

_PHASE_COLOURS = {"Active": "green", "AtRisk": "yellow", "Refused": "red"}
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
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show workers, queues, reservations and trouble on one screen."""
    from hub.cli.reader import Reader

    reader = Reader(kubeconfig, context, namespace)
    try:
        report = reader.report(
            "status", everywhere=everywhere or not namespace, otherwise=not everywhere and reader.namespace
        )
    except ClusterError as error:
        if error.status != 403 or everywhere or namespace:
            raise
        report = reader.report("status", everywhere=False)  # Their role may be bound in one namespace only.
    if print_data(report, output):
        return
    if report["workers"]:
        _print_workers(report["workers"], wide=output is Format.WIDE)
        typer.echo()
    if report["queues"]:
        _print_queues(report["queues"], wide=output is Format.WIDE)
        typer.echo()
    # A hub of an earlier release has neither.
    if report.get("reservations"):
        _print_reservations(report["reservations"], wide=output is Format.WIDE)
        typer.echo()
    if report.get("maintenance"):
        _print_maintenance(report["maintenance"])
        typer.echo()
    where = f"in {report['namespace']}" if report["namespace"] else "in all namespaces"
    if report["workloads"] is not None:
        counts = Counter[str]()
        for group in report["workloads"]:
            counts[group["state"]] += group["count"]
        listed = ", ".join(f"{count} {state}" for state, count in counts.most_common())
        typer.echo(shown(f"Workloads {where}: {listed or 'none waits or runs'}."))
    if report["trouble"]:
        typer.echo()
        rows = ([figures.state(each["severity"]), each["subject"], each["message"]] for each in report["trouble"])
        print_table(("trouble", "with", "message"), rows)
    else:
        typer.echo("No trouble.")
    hidden = {"workers": "workers", "queues": "ClusterQueues", "workloads": f"jobs {where}"}
    if withheld := [what for part, what in hidden.items() if report[part] is None]:
        note(f"left out, since you may not list them: {', '.join(withheld)}")
    if report["workers"] == []:
        note("there are no workers; add one with `hub cluster add`")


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
        limits = [r | {"limit": min(_known(r["allocatable"], r["offered"]), default=None)} for r in worker["resources"]]
        cells = [worker["name"], state, worker["kind"], worker["nodes"], worker["jobs"]]
        more = [figures.moment(worker["credentialExpiresAt"]), worker["closed"] or worker["message"]]
        return [*cells, figures.shares(limits, "limit", wide=wide), *more * wide]

    columns = ("worker", "state", "kind", "nodes", "jobs", "used/usable", *("credential expires", "message") * wide)
    print_table(columns, map(row, workers))


def _print_queues(queues: list[Report], *, wide: bool) -> None:
    def row(queue: Report) -> list[Cell]:
        state = Coloured("Active", "green") if queue["active"] else Coloured(queue["reason"], "red")
        cells = [queue["name"], state, queue["cohort"], queue["pending"], queue["admitted"]]
        return [*cells, figures.shares(queue["usage"], "nominalQuota", wide=wide), *[queue["message"]] * wide]

    print_table(
        ("queue", "state", "cohort", "pending", "admitted", "used/quota", *["message"] * wide), map(row, queues)
    )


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


def _known(*values: float | None) -> list[float]:
    return [value for value in values if value is not None]
