"""CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from hub.api.text import spelt_out

# A spreadsheet that takes semicolons or tabs to separate cells overlooks the quotes, and so begins a row at a line end.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=(?:[^\S\t\n]|")*+[-=+@\uff0b\uff0d\uff1d\uff20])""")


def write_csv(rows: Iterable[Iterable[object]], stream: TextIO) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that begins like a formula."""
    return _FORMULA.sub(r"\1'", spelt_out(cell)) if isinstance(cell, str) else cell
