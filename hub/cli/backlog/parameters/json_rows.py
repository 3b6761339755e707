"""JSON Lines, or one JSON list. Values are taken as they are written, so that 1e-3 does not become 0.001."""

import json
from collections import Counter
from collections.abc import Iterable

import msgspec

from hub.cli.backlog.parameters.table import LONGEST_NAME, Table
from hub.errors import ConfigError

_ROW = msgspec.json.Decoder(dict[str, msgspec.Raw])
_TEXT = msgspec.json.Decoder(str)
# msgspec keeps only the last value of a key.
_PAIRS = json.JSONDecoder(object_pairs_hook=list, parse_int=str, parse_float=str)


def read_json(text: str) -> Table:
    if not text.lstrip().startswith("["):
        return _table(((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()), "line")
    try:
        return _table(enumerate(msgspec.json.decode(text, type=list[msgspec.Raw]), 1), "item")
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"it must have a JSON object on each line, or be one list of them: {error}") from None


def _table(objects: Iterable[tuple[int, str | msgspec.Raw]], unit: str) -> Table:
    table: Table | None = None
    for place, encoded in objects:
        try:
            row = {name: _as_text(value) for name, value in _ROW.decode(encoded).items()}
            pairs = _PAIRS.decode(encoded if isinstance(encoded, str) else bytes(encoded).decode())
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise ConfigError(f"{unit} {place} must be one whole JSON object: {error}") from None
        if len(pairs) > len(row):
            ((name, count),) = Counter(name for name, _ in pairs).most_common(1)
            raise ConfigError(f"{unit} {place} has the key {name[:LONGEST_NAME]!r} {count} times; give it one value")
        if table is None:
            table, names = Table(tuple(row), unit=unit), row.keys()
        if row.keys() != names:
            name = min(row.keys() ^ names)
            differs = f"has {name!r}, which the first lacks" if name in row else f"lacks {name!r}, which the first has"
            raise ConfigError(f"{unit} {place} {differs}. All rows need the same keys; null gives an empty text")
        table.add([row[name] for name in table.columns], place)
    if table is None:
        raise ConfigError("it is empty")
    return table


def _as_text(value: msgspec.Raw) -> str:
    written = bytes(value)
    if written.startswith(b'"'):
        return _TEXT.decode(written)
    return "" if written == b"null" else written.decode()
