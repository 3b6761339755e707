"""YAML as kubectl reads it, from libyaml's events.

PyYAML's own loader is several times slower, and differs: it makes dates, reads 1:30 as 90, and lets the
last of two equal keys win.
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from hub.errors import InvalidObjectError

_WORDS: dict[str, object] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-fA-F]+|0b[01]+|0o[0-7]+|(?P<octal>0[0-7]+)|0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_DEEPEST = 100
_MOST_ALIASED = 100_000
_MOST_ALIASED_CHARACTERS = 32 * 2**20


@lru_cache(maxsize=4096)
def _plain(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer["octal"] else 0)
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


class YamlReader:
    def __init__(self, content: bytes) -> None:
        self._next: Any = yaml.CSafeLoader(content).get_event
        self._anchors: dict[str, Any] = {}
        self._aliased = self._aliased_characters = 0

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        """Each document, with the number of characters read so far."""
        try:
            while type(event := self._next()) is not yaml.StreamEndEvent:
                if type(event) is yaml.DocumentStartEvent:
                    self._anchors, self._aliased, self._aliased_characters = {}, 0, 0
                    yield self._value(self._next(), 0), self._next().end_mark.index
        except yaml.MarkedYAMLError as error:
            line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
            raise InvalidObjectError(f"{line}not valid YAML: {error.problem}") from None
        except yaml.YAMLError:
            raise InvalidObjectError("not valid YAML: it is not UTF-8 text") from None

    def _value(self, event: Any, depth: int) -> Any:
        kind, value = type(event), None
        if kind is yaml.ScalarEvent:
            value = event.value if event.style or event.tag in _TEXT_TAGS else _plain(event.value)
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth > _DEEPEST:
            raise _at(event, "it is nested too deeply")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(key := self._next()) is yaml.ScalarEvent:
            if key.value in mapping:
                raise _at(key, f"key {key.value!r} is given twice")
            mapping[key.value] = self._value(self._next(), depth)
        if type(key) is not yaml.MappingEndEvent:
            raise _at(key, "a key must be plain text")
        merged = mapping.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise _at(key, "<< can merge only mappings")
            mapping = base | mapping
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _at(event, f"the anchor {event.anchor} is not defined")
        waiting = [self._anchors[event.anchor]]
        while waiting:
            value = waiting.pop()
            self._aliased += 1
            if isinstance(value, str | dict):
                self._aliased_characters += len(value) if isinstance(value, str) else sum(map(len, value))
            if self._aliased > _MOST_ALIASED or self._aliased_characters > _MOST_ALIASED_CHARACTERS:
                limits = f"{_MOST_ALIASED:,} values and {_MOST_ALIASED_CHARACTERS // 2**20} MiB of text"
                raise _at(event, f"its aliases make it too large; they may stand for {limits}")
            waiting += values_in(value)
        return self._anchors[event.anchor]


def values_in(node: Any) -> Iterable[Any]:
    """Those of a mapping or a list. A scalar has none."""
    if isinstance(node, dict):
        return node.values()
    return node if isinstance(node, list) else ()


def _at(event: Any, message: str) -> InvalidObjectError:
    return InvalidObjectError(f"line {event.start_mark.line + 1}: {message}")
