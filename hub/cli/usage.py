"""`hub usage`."""

import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

from hub.cli.options import DAY_HELP, AllNamespaces, Context, Format, Kubeconfig, Namespace, day_of
from hub.cli.terminal.output import note, print_data, print_table
from hub.cli.terminal.spreadsheet import write_csv
from hub.errors import ConfigError

_GROUPS = ("user", "namespace", "queue", "localqueue", "flavor", "worker", "kind", "day", "label:KEY")


class UsageFormat(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


def usage(
    first: Annotated[str | None, typer.Option("--from", metavar="DAY", help=f"{DAY_HELP} Default: 30 days.")] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DAY", help="It counts too. Default: today.")] = None,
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
    resource: Annotated[str | None, typer.Option(metavar="NAME", help="Such as gpu or cpu. Default: all.")] = None,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    output: Annotated[UsageFormat, typer.Option("--output", "-o")] = UsageFormat.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show resource-hours: what jobs requested, times how long they ran. Bytes count as GiB."""
    from hub.cli.reader import Reader

    groups, label = _grouping(by or ["namespace"])
    days = {"from": day_of("--from", first), "to": day_of("--to", last)}
    reader = Reader(kubeconfig, context, namespace)
    report = reader.report("usage", everywhere=everywhere, by=",".join(groups), label=label, resource=resource, **days)
    if output is not UsageFormat.CSV and print_data(report, Format(output)):
        return
    keys, items = [*groups, "resource"], report["items"]
    names = [label if label and key == "label" else key for key in keys]
    if output is UsageFormat.CSV:
        rows = [[*(item[key] for key in keys), round(item["hours"], 6), round(item["lostHours"], 6)] for item in items]
        write_csv([[*names, "hours", "lost_hours"], *rows], sys.stdout)
    elif items:
        places = 6 if output is UsageFormat.WIDE else 2
        rows = [
            [*(item[k] for k in keys), *(f"{item[k]:.{places}f}" for k in ("hours", "lostHours"))] for item in items
        ]
        print_table([*names, "hours", "lost hours"], rows)
    if not items:
        where = "" if everywhere else f" in the namespace {reader.namespace}; -A shows all namespaces"
        what = f"no {report['resource']}" if report.get("resource") else "nothing"
        note(f"{what} was used from {report['from']} to {report['to']}{where}")


def _grouping(options: list[str]) -> tuple[list[str], str | None]:
    words = list(dict.fromkeys(word.strip() for option in options for word in option.split(",") if word.strip()))
    labels = [word[6:] for word in words if re.match("label[:=].", word)]
    if unknown := [word for word in words if word not in _GROUPS and not re.match("label[:=].", word)]:
        raise ConfigError(f"--by cannot be {unknown[0]!r}; choose from {', '.join(_GROUPS)}")
    if len(labels) > 1:
        raise ConfigError("--by takes one label at a time")
    return ["label" if word.startswith("label") else word for word in words], next(iter(labels), None)
