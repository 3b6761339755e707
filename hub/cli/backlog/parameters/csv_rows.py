"""CSV as spreadsheets save it, and as people type it."""

import csv
import re
from collections.abc import Iterator

from hub.api.wording import counted
from hub.cli.backlog.parameters.table import Table
from hub.errors import ConfigError

_DECLARED = re.compile(r'"?sep=(?P<separator>[^"\w\n])"?[,;\t ]*\n', re.IGNORECASE)
_FIRST_ROW = re.compile(r'[\s,;]*+(?P<row>(?:"[^"]*+"|[^\n])*+)')
_QUOTED = re.compile(r'"[^"]*+"')


def read_csv(text: str) -> Table:
    """The text's lines end in \\n."""
    if declared := _DECLARED.match(text):
        separator, text = declared["separator"], text[declared.end() - 1 :]
    else:
        separator = _separator_in_header(text)
    records = _records(_without_padding_of_quotes(text, separator), separator)
    header_line, header = next(records, (1, []))
    names = [name.strip() for name in header]
    named = [position for position, name in enumerate(names) if name]
    if not named:
        raise ConfigError("it is empty")
    table = Table(tuple(filter(None, names)), is_csv=True)
    is_plain = len(named) == len(names)
    for line, cells in records:
        if cells == header:
            raise ConfigError(f"line {line} repeats the header")
        if not is_plain or len(cells) != len(names):
            _check_width(cells, names, named[-1] + 1, line, header_line)
            table.add([cells[position] for position in named], line)
        else:
            table.add(cells, line)
    return table


def _separator_in_header(text: str) -> str:
    first = _FIRST_ROW.match(text)
    assert first
    unquoted = _QUOTED.sub("", first["row"])
    # A tab beside another separator only lines the columns up.
    found = [each for each in ",;" if each in unquoted] or ["\t" if "\t" in unquoted else ","]
    if len(found) > 1:
        raise ConfigError(
            "its header has both commas and semicolons; say which it means with a first line such as sep=;"
        )
    is_tabbed = any("\t" in name.strip() for name in unquoted.split(found[0]))
    return "\t" if is_tabbed else found[0]


def _without_padding_of_quotes(text: str, separator: str) -> str:
    """After a tab, `csv` would take the quotes for part of the value."""
    between = re.escape(separator)
    padding = rf"[^\S\n{between}]*+"
    quoted_cell = rf'(?<![^\n{between}]){padding}("(?:[^"]++|"")*+")(?:{padding}(?![^\n{between}]))?'
    return re.sub(quoted_cell, r"\1", text) if '"' in text else text


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with its first line. Spaces around a value count only inside quotes."""
    lines = [f"{line}\n" for line in text.split("\n")]
    reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True), 0
    try:
        for cells in reader:
            if (stripped := [cell.strip() for cell in cells]) != cells:
                written = "".join(lines[done : reader.line_num])
                stripped = [cell if _quoted(cell) in written else cell.strip() for cell in cells]
            if any(stripped):
                yield done + 1, stripped
            done = reader.line_num
    except csv.Error as error:
        advice = 'A value in quotes must end with its closing quote, and a quote inside it is written as ""'
        raise ConfigError(f"line {done + 1}: not valid CSV: {error}. {advice}") from None


def _quoted(value: str) -> str:
    return '"' + value.replace('"', '""') + '"'


def _check_width(cells: list[str], names: list[str], width: int, line: int, header_line: int) -> None:
    """Empty columns may follow. The first may lack a name, since pandas and R put the row's number there."""
    if len(cells) < width or any(cells[len(names) :]):
        values = counted(len(cells), "value")
        raise ConfigError(
            f"line {line} has {values}, and the header on line {header_line} has {width}. "
            "The header must be the first row, and a value that holds the separator needs quotes"
        )
    for position, (name, cell) in enumerate(zip(names, cells, strict=False)):
        if position and cell and not name:
            raise ConfigError(
                f"line {line} has a value in column {position + 1}, which the header on line {header_line} "
                "does not name. The header must be the first row"
            )
