"""Printing. Whatever a user or a worker wrote stays text, and there is colour only on a terminal."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from hub.api.text import one_line
from hub.cli.terminal.formats import Format

if TYPE_CHECKING:
    from hub.install.finding import Finding

Report = dict[str, Any]
"""An answer of the reports' API."""


class Coloured(NamedTuple):
    text: str
    colour: str | None


Cell = str | int | Coloured | None
_LONGEST_LINE = 20_000


def shown(cell: Cell) -> str:
    """`typer.echo` drops the colour again unless it writes to a terminal."""
    colour = cell.colour if isinstance(cell, Coloured) and not os.environ.get("NO_COLOR") else None
    return typer.style(_text(cell), fg=colour) if colour else _text(cell)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Cell]], indent: str = "") -> None:
    lines: list[Sequence[Cell]] = [[name.upper() for name in columns], *rows]
    cells = [[(shown(cell), _width(cell)) for cell in line] for line in lines]
    widths = [max(width for _, width in column) for column in zip(*cells, strict=True)]
    padded = ((text + " " * (most - width) for (text, width), most in zip(line, widths, strict=True)) for line in cells)
    typer.echo("\n".join(indent + "  ".join(line).rstrip() for line in padded))


def print_data(data: object, output: Format) -> bool:
    """False if the format is for people, and so left to the caller. Both writers escape all but plain ASCII."""
    if output is Format.JSON:
        import json

        typer.echo(json.dumps(data, indent=2))
    elif output is Format.YAML:
        import yaml

        typer.echo(yaml.safe_dump(data, sort_keys=False), nl=False)
    return output in (Format.JSON, Format.YAML)


def print_finding(subject: str, finding: "Finding") -> None:
    level = shown(Coloured(finding.level, {"error": "red", "warning": "yellow"}.get(finding.level)))
    typer.echo(f"{shown(subject)}: {level}: {shown(finding.problem).rstrip('.')}. {shown(finding.advice)}.")


def note(text: str) -> None:
    typer.echo(f"note: {shown(text)}", err=True)


def warn(text: str) -> None:
    typer.echo(f"warning: {shown(text)}", err=True)


def print_error(text: str) -> None:
    """For one after which the command goes on."""
    typer.echo(f"error: {shown(text)}", err=True)


def _text(cell: Cell) -> str:
    if cell is None:
        return "-"
    return one_line(cell.text if isinstance(cell, Coloured) else str(cell), _LONGEST_LINE)


def _width(cell: Cell) -> int:
    text = _text(cell)
    return len(text) if text.isascii() else sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
