"""Printing a list of jobs, once or as it changes."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import typer

from hub.cli.jobs.listing.table import Table, parameters_in
from hub.cli.terminal.formats import Format, RowFormat
from hub.cli.terminal.output import Coloured, Report, print_data, print_table, shown
from hub.cli.terminal.spreadsheet import write_csv

_WATCH_SECONDS = 1
_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_NEWS = ("state", "reason", "exitCode", "attempts")


@dataclass(frozen=True)
class Printer:
    output: RowFormat
    everywhere: bool
    of_submission: bool

    def print(self, report: Report) -> None:
        jobs, table = report["items"], self._table(report["items"])
        if self.output is RowFormat.CSV:
            write_csv([table.csv_headings(), *map(table.csv_row, jobs)], sys.stdout)
        elif not print_data(report, Format(self.output)) and jobs:
            rows = [table.cells(job) for job in jobs]
            print_table([heading for heading, _ in rows[0]], ([cell for _, cell in row] for row in rows))

    def watch(self, report: Report, fetch: Callable[[], Report]) -> NoReturn:
        """A table on a terminal is drawn again. Anything else gets a line for each job that is new or has changed."""
        is_screen = sys.stdout.isatty() and self.output.is_for_people
        show = self._redraw if is_screen else _Changes(self.output, self._table).print
        while True:
            show(report)
            sys.stdout.flush()
            time.sleep(_WATCH_SECONDS)
            report = fetch()

    def _redraw(self, report: Report) -> None:
        jobs = report["items"][: max(1, shutil.get_terminal_size().lines - 3)]
        typer.echo(_CLEAR_SCREEN, nl=False)
        self.print({"items": jobs})
        if not jobs or report["more"] or len(jobs) < len(report["items"]):
            typer.echo("There are more." if jobs else "No job matches yet.")

    def _table(self, jobs: list[Report]) -> Table:
        parameters = parameters_in(jobs) if self.of_submission else ()
        return Table(parameters, self.everywhere, self.output is RowFormat.WIDE, self.of_submission)


class _Changes:
    def __init__(self, output: RowFormat, table_for: Callable[[list[Report]], Table]) -> None:
        self._output = output
        self._table_for = table_for
        self._table: Table | None = None
        self._widths: list[int] = []
        self._seen: dict[str, list[object]] = {}

    def print(self, report: Report) -> None:
        seen = {job["id"]: [job[field] for field in _NEWS] for job in report["items"]}
        jobs = [job for job in report["items"] if seen[job["id"]] != self._seen.get(job["id"])]
        self._seen = seen
        if not jobs:
            return
        is_first, table = self._table is None, self._table or self._table_for(jobs)
        self._table = table
        if self._output is RowFormat.CSV:
            if is_first:
                write_csv([table.csv_headings()], sys.stdout)
            write_csv(map(table.csv_row, jobs), sys.stdout)
        elif self._output is RowFormat.JSON:
            typer.echo("\n".join(map(json.dumps, jobs)))
        elif self._output is RowFormat.YAML:
            print_data(jobs, Format.YAML)
        else:
            headings = [shown(heading).upper() for heading, _ in table.cells(jobs[0])]
            rows = ([shown(c.text if isinstance(c, Coloured) else c) for _, c in table.cells(job)] for job in jobs)
            self._print_lines([headings, *rows] if is_first else list(rows))

    def _print_lines(self, rows: list[list[str]]) -> None:
        """Columns only ever widen, since the lines above cannot be changed."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        self._widths = list(map(max, widths, self._widths or widths))
        for row in rows:
            typer.echo("  ".join(map(str.ljust, row, self._widths)).rstrip())
