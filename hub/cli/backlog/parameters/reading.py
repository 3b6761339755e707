"""From the file that a user names to its rows. All of it is read before the first job is sent."""

import io
import re
import sys
from pathlib import Path

from hub.cli.backlog.files import File
from hub.cli.backlog.parameters.csv_rows import read_csv
from hub.cli.backlog.parameters.json_rows import read_json
from hub.cli.backlog.parameters.table import Table
from hub.errors import ConfigError

LARGEST_FILE = 256 * 2**20
# How .xlsx and .ods begin, and how .xls does.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# An object or a list. A header may begin with a name in brackets, such as [lr].
_JSON = re.compile(r"\s*+(\{|\[(?![^\W\d]))")
_NOT_UTF_8 = "Save it as CSV UTF-8, or name its encoding, as in --params-encoding utf-16 or windows-1252"


def read_parameter_file(name: str) -> File:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as stream:
            file = File("stdin" if name == "-" else name, stream.read(LARGEST_FILE + 1))
    except OSError as error:
        raise ConfigError(f"{name}: cannot read it: {error.strerror}") from None
    if len(file.content) > LARGEST_FILE:
        raise ConfigError(f"{file.name}: it is larger than {LARGEST_FILE // 2**20} MiB; submit it in parts")
    return file


def table_in(file: File, encoding: str = "utf-8") -> Table:
    try:
        text = _text(file.content, encoding)
        is_json = Path(file.name).suffix.lower() in (".json", ".jsonl", ".ndjson") or _JSON.match(text)
        table = read_json(text) if is_json else read_csv(text)
        if not table.rows:
            raise ConfigError("it has a header and no rows")
    except ConfigError as error:
        raise ConfigError(f"{file.name}: {error}") from None
    return table


def _text(content: bytes, encoding: str) -> str:
    """Whichever way its lines end, they then end in \\n."""
    if content.startswith(_WORKBOOKS):
        raise ConfigError("it is a workbook, such as .xlsx, or an archive. Save the sheet as CSV UTF-8")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError:
        raise ConfigError(f"--params-encoding: there is no encoding {encoding!r}") from None
    except UnicodeError:
        raise ConfigError(f"it is not {encoding.upper()} text. {_NOT_UTF_8}") from None
    if "\0" in text:
        raise ConfigError(f"it has NUL characters, as UTF-16 has if it is read as {encoding.upper()}. {_NOT_UTF_8}")
    return text
