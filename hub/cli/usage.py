"""`hub usage`."""

import re
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated

import typer

from hub.api.text import one_line
from hub.cli.options import AllNamespaces, Context, Format, Kubeconfig, Namespace
from hub.cli.terminal.output import note, print_data, print_table
from hub.errors import ConfigError

_GROUPS = ("user", "namespace", "queue", "localqueue", "flavor", "worker", "kind", "day", "label:KEY")
_DAY_HELP = "A day in UTC, such as 2026-01-31, or 7d for seven days ago."


class UsageFormat(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"


def usage(
    first: Annotated[str | None, typer.Option("--from", metavar="DAY", help=f"{_DAY_HELP} Default: 30 days.")] = None,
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
    resource: Annotated[str | None, typer.Option(metavar="NAME", help="Such as nvidia.com/gpu. Default: all.")] = None,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    output: Annotated[UsageFormat, typer.Option("--output", "-o")] = UsageFormat.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show resource-hours: what jobs requested, times how long they ran. Bytes count as GiB."""
    from hub.cli.reader import Reader

    groups, label = _grouping(by or ["namespace"])
    days = {"from": _day("--from", first), "to": _day("--to", last)}
    reader = Reader(kubeconfig, context, namespace)
    report = reader.report("usage", everywhere=everywhere, by=",".join(groups), label=label, resource=resource, **days)
    if output is not UsageFormat.CSV and print_data(report, Format(output)):
        return
    keys, items = [*groups, "resource"], report["items"]
    names = [label if label and key == "label" else key for key in keys]
    if output is UsageFormat.CSV:
        rows = [[*(item[key] for key in keys), round(item["hours"], 6), round(item["lostHours"], 6)] for item in items]
        _print_csv([[*names, "hours", "lost_hours"], *rows])
    elif items:
        places = 6 if output is UsageFormat.WIDE else 2
        rows = [
            [*(item[k] for k in keys), *(f"{item[k]:.{places}f}" for k in ("hours", "lostHours"))] for item in items
        ]
        print_table([*names, "hours", "lost hours"], rows)
    if not items:
        where = "" if everywhere else f" in the namespace {reader.namespace}; -A shows all namespaces"
        note(f"nothing was used from {report['from']} to {report['to']}{where}")


def _grouping(options: list[str]) -> tuple[list[str], str | None]:
    words = list(dict.fromkeys(word.strip() for option in options for word in option.split(",") if word.strip()))
    labels = [word[6:] for word in words if re.match("label[:=].", word)]
    if unknown := [word for word in words if word not in _GROUPS and not re.match("label[:=].", word)]:
        raise ConfigError(f"--by cannot be {unknown[0]!r}; choose from {', '.join(_GROUPS)}")
    if len(labels) > 1:
        raise ConfigError("--by takes one label at a time")
    return ["label" if word.startswith("label") else word for word in words], next(iter(labels), None)


def _day(flag: str, text: str | None) -> date | None:
    try:
        if text and re.fullmatch(r"[0-9]{1,5}d", text):
            return date.fromordinal(datetime.now(UTC).toordinal() - int(text[:-1]))
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise ConfigError(f"{flag} must be a day, such as 2026-01-31 or 7d, not {text!r}") from None


def _print_csv(rows: list[list[object]]) -> None:
    import csv
    import sys

    csv.writer(sys.stdout, lineterminator="\n").writerows([map(_as_text, row) for row in rows])


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that begins like a formula, and some begin a cell at a semicolon."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r"""(^|;)(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])""", r"\1'", one_line(cell))
