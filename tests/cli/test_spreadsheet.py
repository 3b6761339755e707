"""What a cell of CSV comes back as."""

import csv
import io

import pytest

from hub.cli.terminal.spreadsheet import write_csv

CELLS = {
    "long": ("x" * 65_536, "x" * 65_536),
    "tabs, lines and spaces": (' a\tb\n"c" ', ' a\tb\n"c" '),
    "many empty lines": ("\n" * 65_536, "\n" * 65_536),
    "control characters": ("\x1b[2J\r\u202e", r"\x1b[2J\r\u202e"),
    "a formula": (' "=1', "' \"=1"),
    "formulas where a cell may begin": ("a;=1\t+1\n\n @x", "a;'=1\t'+1\n\n' @x"),
}


@pytest.mark.parametrize(("cell", "expected"), CELLS.values(), ids=CELLS)
def test_a_cell_is_whole_and_stays_text(cell, expected):
    write_csv([["name", cell]], stream := io.StringIO())
    assert list(csv.reader(io.StringIO(stream.getvalue()))) == [["name", expected]]
