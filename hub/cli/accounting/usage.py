"""`hub usage`."""

import re
import sys
from typing import Annotated

import typer

from hub.cli.accounting.period import FirstDay, LastDay, Month, days_of
from hub.cli.options import AllNamespaces, Context, Kubeconfig, Namespace
from hub.cli.terminal import money
from hub.cli.terminal.formats import Format, RowFormat
from hub.cli.terminal.output import Cell, Report, note, print_data, print_table
from hub.cli.terminal.spreadsheet import write_csv
from hub.errors import ClusterError, ConfigError

_GROUPS = ("user", "namespace", "queue", "localqueue", "flavor", "worker", "kind", "day", "month", "label:KEY")
_LABEL = re.compile("label[:=](?P<key>.+)")

Resource = Annotated[str | None, typer.Option("--resource", metavar="NAME", help="Such as gpu or cpu. Default: all.")]


def usage(
    first: FirstDay = None,
    last: LastDay = None,
    month: Month = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            "--by",
            "--group-by",
            metavar="GROUP,...",
            help=f"Any of {', '.join(_GROUPS)}. Default: namespace.",
            autocompletion=lambda: _GROUPS,
        ),
    ] = None,
    resource: Resource = None,
    cost: Annotated[bool, typer.Option("--cost", help="Add what the hours cost, at the prices of their time.")] = False,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    output: Annotated[RowFormat, typer.Option("--output", "-o")] = RowFormat.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show resource-hours: what jobs requested, times how long they ran, and what that cost. Bytes count as GiB."""
    from hub.cli.reader import Reader

    groups, label = _grouping(by or ["namespace"])
    asked = {"by": ",".join(groups), "label": label, "resource": resource, "cost": cost} | days_of(first, last, month)
    reader = Reader(kubeconfig, context, namespace)
    report = reader.report("usage", everywhere=everywhere, **asked)
    if cost and "total" not in report:
        raise ClusterError("the hub is older than this command, and knows no costs; upgrade it, or leave out --cost")
    if output is not RowFormat.CSV and print_data(report, Format(output)):
        return
    names = {key: label if label and key == "label" else key for key in (*groups, "resource")}
    if output is RowFormat.CSV:
        _print_csv(report, names)
    elif report["items"]:
        _print_table(report, names, wide=output is RowFormat.WIDE)
    if not report["items"]:
        note_nothing_used(report, None if everywhere else reader.namespace)
    elif cost:
        money.note_unpriced(report["total"])


def note_nothing_used(report: Report, namespace: str | None) -> None:
    where = f" in the namespace {namespace}; -A shows all namespaces" if namespace else ""
    what = f"no {report['resource']}" if report.get("resource") else "nothing"
    note(f"{what} was used from {report['from']} to {report['to']}{where}")


def _print_csv(report: Report, names: dict[str, str]) -> None:
    """It has no row for the total, which a spreadsheet would add in again."""

    def row(item: Report) -> list[object]:
        cells = [*(item[key] for key in names), round(item["hours"], 6), round(item["lostHours"], 6)]
        return [*cells, round(item["unpricedHours"], 6), item["cost"], item["lostCost"]] if "cost" in item else cells

    costs = ["unpriced_hours", "cost", "lost_cost"] if "total" in report else []
    write_csv([[*names.values(), "hours", "lost_hours", *costs], *map(row, report["items"])], sys.stdout)


def _print_table(report: Report, names: dict[str, str], *, wide: bool) -> None:
    hours, costs = {"hours": "hours", "lostHours": "lost hours"}, {}
    if total := report.get("total"):
        hours["unpricedHours"] = "unpriced hours"
        costs = {"cost": "cost", "lostCost": "lost cost"}

    def in_money(item: Report) -> list[Cell]:
        return [money.shown(item[key], exact=wide) for key in costs]

    rows = [
        [*(item[key] for key in names), *(f"{item[key]:.{6 if wide else 2}f}" for key in hours), *in_money(item)]
        for item in report["items"]
    ]
    if total:
        rows.append(["TOTAL", *[""] * (len(names) + len(hours) - 1), *in_money(total)])
    print_table([*names.values(), *hours.values(), *costs.values()], rows)


def _grouping(options: list[str]) -> tuple[list[str], str | None]:
    words = list(dict.fromkeys(word.strip() for option in options for word in option.split(",") if word.strip()))
    labels = [found["key"] for word in words if (found := _LABEL.match(word))]
    if unknown := [word for word in words if word not in _GROUPS and not _LABEL.match(word)]:
        raise ConfigError(f"--by cannot be {unknown[0]!r}; choose from {', '.join(_GROUPS)}")
    if len(labels) > 1:
        raise ConfigError("--by takes one label at a time")
    return ["label" if word.startswith("label") else word for word in words], next(iter(labels), None)
