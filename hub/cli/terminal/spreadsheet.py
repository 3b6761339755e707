"""CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from hub.api.text import one_line


def write_csv(rows: Iterable[Iterable[object]], stream: TextIO) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that begins like a formula, and some begin a cell at a semicolon."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r"""(^|;)(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])""", r"\1'", one_line(cell))
