"""A job for each row of parameters.

The manifest is parsed first, and a value goes into one of its texts, escaped. So it cannot change the structure, and
is never searched for markers itself.
"""

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import orjson

from hub.cli.backlog.manifests import Manifest, as_json, numbered_template
from hub.cli.backlog.parameters.table import INDEX, Table
from hub.cli.backlog.yaml_reader import values_in
from hub.errors import ConfigError

# With a decimal comma, or with its thousands set apart.
_FORMATTED_NUMBER = re.compile(r"-?[0-9][0-9.]*+(?:,[0-9]|\s[0-9]{3})[0-9.,\s]*+(?:[eE][-+]?[0-9]+)?")


class Sweep:
    def __init__(self, manifests: Iterator[Manifest], table: Table, source: str) -> None:
        self._template, self._place = numbered_template(manifests, "--params")
        self._table = table
        self._source = source
        positions = {_escaped(name): position for position, name in enumerate((*table.columns, INDEX))}
        # To Kubernetes, $$ is a dollar sign that begins no variable.
        self._marker = re.compile(rb"\$\$|\$\((%b)\)|%%" % b"|".join(map(re.escape, positions)))
        encoded = as_json(self._template)
        self._format = self._marker.sub(lambda found: b"%b" if found[1] else found[0].replace(b"%", b"%%"), encoded)
        self._used = [positions[name] for name in self._marker.findall(encoded) if name]
        self._refuse_columns_in_keys(self._template)
        if self._used in ([], [len(table.columns)]):  # That one is in the name.
            raise ConfigError(
                f"{self._place} uses no column of {source}, so all jobs would be the same. Write $(NAME) for a column, "
                "with the same capitals. The first row must name them, and has "
                + ", ".join(map(repr, table.columns[:10]))
            )

    def __iter__(self) -> Iterator[Manifest]:
        table, count, in_order = self._table, len(self._table.rows), itemgetter(*self._used)
        place = f"{self._place} with {self._source}, {table.unit}"
        for index, row in enumerate(table.rows):
            content = orjson.loads(self._format % in_order([*map(_escaped, row), b"%d" % index]))
            parameters = orjson.dumps(dict(zip(table.columns, row, strict=True)))
            yield Manifest(content, f"{place} {table.places[index]}", (index + 1) / count, self._template, parameters)

    def warnings(self) -> Iterator[str]:
        table = self._table
        for position, name in enumerate(table.columns):
            if position not in self._used:
                yield f"the manifest has no $({name}), so that column of {self._source} changes no job"
            elif table.is_csv:
                yield from self._doubts_about(name, list(map(itemgetter(position), table.rows)))

    def _doubts_about(self, column: str, values: list[str]) -> Iterator[str]:
        def place_of(value: str) -> str:
            return f"{self._source}, line {self._table.places[values.index(value)]}"

        if "" in values:
            yield f"{place_of('')}: {column} is empty, and the row makes a job all the same"
        if number := next(filter(_FORMATTED_NUMBER.fullmatch, values), None):
            yield f"{place_of(number)}: {column} is {number}, and the job gets it so, not in a form like 1000.5"

    def _refuse_columns_in_keys(self, value: Any) -> None:
        for key in value if isinstance(value, dict) else ():
            if set(self._marker.findall(_escaped(key))) - {b"", INDEX.encode()}:
                raise ConfigError(f"{self._place}: the key {key!r} names a column. Parameters can go only into values")
        for inner in values_in(value):
            self._refuse_columns_in_keys(inner)


def _escaped(text: str) -> bytes:
    """As it stands between the quotes in JSON."""
    return orjson.dumps(text)[1:-1]
