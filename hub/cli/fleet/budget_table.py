"""The table of `hub status` about budgets."""

import math

import typer

from hub.api import quantity
from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Coloured, Report, print_table

_MOST_BUDGETS = 20
_COLOURS = {"within": "green", "nearly_spent": "yellow", "spent": "red"}


def print_budgets(budgets: list[Report], *, wide: bool) -> None:
    """Of many, those of which the largest part is spent."""
    listed = budgets
    if len(budgets) > _MOST_BUDGETS and not wide:
        listed = sorted(budgets, key=_part_spent, reverse=True)[:_MOST_BUDGETS]
    names = figures.short_names(each["measure"] for each in budgets)
    columns = ("budget of", "for", "spent/budget", "state", "when spent", "runs out", "renews", *["per hour"] * wide)
    print_table(columns, (_row(each, names[each["measure"]], wide=wide) for each in listed))
    if len(listed) < len(budgets):
        typer.echo(f"and {len(budgets) - len(listed)} more, with a smaller part spent; see them with -o wide")


def _row(budget: Report, short_name: str, *, wide: bool) -> list[Cell]:
    measure, state, end = budget["measure"], budget["state"], budget["runsOutAt"]
    queue = "/".join(filter(None, (budget["namespace"], budget["queue"])))
    unit = "" if measure == "cost" else " GiB-hours" if quantity.counts_bytes(measure) else " hours"
    when = figures.moment if wide else figures.from_now
    return [
        f"{budget['kind']} {queue}",
        f"{measure if wide else short_name}{unit} a {budget['period']}",
        f"{_figure(budget['spent'])}/{_figure(budget['budget'])}",
        Coloured(state.replace("_", " "), _COLOURS.get(state)),
        budget["action"],
        when(end) if end else None if state == "spent" else "lasts",
        when(budget["renewsAt"]),
        *[_figure(budget["perHour"])] * wide,
    ]


def _part_spent(budget: Report) -> float:
    return float(budget["spent"] / budget["budget"]) if budget["budget"] else math.inf


def _figure(amount: float) -> str:
    return f"{amount:,.{2 if amount >= 1 else 4}f}".rstrip("0").removesuffix(".")
