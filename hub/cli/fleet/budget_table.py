"""The table of `hub status` about budgets."""

import math

import typer

from hub.api import quantity
from hub.api.wording import budget_figure
from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Coloured, Report, print_table

_MOST_BUDGETS = 20
_COLUMNS = ("budget of", "for", "spent/budget", "state", "when spent", "runs out", "renews")
_COLOURS = {"within": "green", "nearly_spent": "yellow", "spent": "red"}


def print_budgets(budgets: list[Report], *, wide: bool) -> None:
    """Of many, those of which the largest part is spent."""
    listed = budgets
    if len(budgets) > _MOST_BUDGETS and not wide:
        listed = sorted(budgets, key=_part_spent, reverse=True)[:_MOST_BUDGETS]
    names = figures.short_names(each["measure"] for each in budgets)
    columns = (*_COLUMNS, "per hour") if wide else _COLUMNS
    print_table(columns, (_row(each, names[each["measure"]], wide=wide) for each in listed))
    if len(listed) < len(budgets):
        typer.echo(f"and {len(budgets) - len(listed)} more, with a smaller part spent; see them with -o wide")


def _row(budget: Report, short_name: str, *, wide: bool) -> list[Cell]:
    measure, state = budget["measure"], budget["state"]
    queue = "/".join(filter(None, (budget["namespace"], budget["queue"])))
    when = figures.moment if wide else figures.from_now
    without_an_end = None if state == "spent" else "lasts"
    cells: list[Cell] = [
        f"{budget['kind']} {queue}",
        f"{measure if wide else short_name}{_unit_of(measure)} a {budget['period']}",
        f"{budget_figure(budget['spent'])}/{budget_figure(budget['budget'])}",
        Coloured(state.replace("_", " "), _COLOURS.get(state)),
        budget["action"],
        when(budget["runsOutAt"]) if budget["runsOutAt"] else without_an_end,
        when(budget["renewsAt"]),
    ]
    return [*cells, budget_figure(budget["perHour"])] if wide else cells


def _unit_of(measure: str) -> str:
    if measure == "cost":
        return ""
    return " GiB-hours" if quantity.counts_bytes(measure) else " hours"


def _part_spent(budget: Report) -> float:
    return float(budget["spent"] / budget["budget"]) if budget["budget"] else math.inf
