"""From files to the manifests in them, each with where it stands."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import orjson

from hub.cli.backlog.files import File
from hub.cli.backlog.leniency import tidied
from hub.cli.backlog.yaml_reader import YamlReader
from hub.errors import ConfigError, InvalidObjectError

INDEX = "$(INDEX)"
_SPACE = re.compile(r"\s*")


class Manifest(NamedTuple):
    content: dict[str, Any]
    place: str
    progress: float
    """The part of the submission that has been read with it."""
    template: dict[str, Any] | None = None
    """What it is a copy of."""
    parameters: bytes = b""
    """A JSON object."""


def manifests_in(files: Sequence[File]) -> Iterator[Manifest]:
    whole, done = sum(len(file.content) for file in files) or 1, 0
    for file in files:
        number = 1
        try:
            for document, position in _documents(file.content):
                yield from _unpacked(document, f"{file.name}, document {number}", (done + position) / whole)
                number += document is not None
        except InvalidObjectError as error:
            raise InvalidObjectError(f"{file.name}, document {number}: {error}") from None
        done += len(file.content)


def repeated(manifests: Iterator[Manifest], count: int) -> Iterator[Manifest]:
    """Copies of the one manifest, each with its index in place of the marker, and in its name."""
    template, place = numbered_template(manifests, "--count")
    pieces = as_json(template).split(INDEX.encode())
    for index in range(count):
        content = orjson.loads((b"%d" % index).join(pieces))
        yield Manifest(content, f"{place}, index {index}", (index + 1) / count, template)


def numbered_template(manifests: Iterator[Manifest], flag: str) -> tuple[dict[str, Any], str]:
    """The one manifest that `flag` takes, with the marker in its name, and where it stands."""
    found = list(islice(manifests, 2))
    if len(found) != 1:
        raise ConfigError(f"{flag} takes one manifest, and there are {'more' if found else 'none'}")
    try:
        as_json(found[0].content)
    except InvalidObjectError as error:
        raise InvalidObjectError(f"{found[0].place}: {error}") from None
    template = tidied(found[0].content)
    name = template["metadata"].get("name")
    if isinstance(name, str) and INDEX not in name:
        template["metadata"]["name"] = f"{name}-{INDEX}"
    return template, found[0].place


def as_json(content: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(content)
    except orjson.JSONEncodeError as error:
        raise InvalidObjectError(f"it cannot be sent as JSON: {error}") from None


def _documents(content: bytes) -> Iterator[tuple[Any, int]]:
    """JSON, whole or one object to a line, is read much faster than the YAML that it also is."""
    text = content.removeprefix(codecs.BOM_UTF8)
    if text.lstrip()[:1] in (b"{", b"["):
        with suppress(orjson.JSONDecodeError):
            return iter([(orjson.loads(text), len(text))])
        with suppress(orjson.JSONDecodeError):
            first, _, rest = text.lstrip().partition(b"\n")
            if orjson.loads(first) and rest.lstrip().startswith(b"{"):
                return _lines(text)
        with suppress(ValueError, RecursionError):
            return iter(list(_one_after_another(text.decode())))
    return iter(YamlReader(content))


def _one_after_another(text: str) -> Iterator[tuple[Any, int]]:
    """As jq prints several."""
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        yield document, position


def _lines(text: bytes) -> Iterator[tuple[Any, int]]:
    position = 0
    for number, line in enumerate(text.splitlines(keepends=True), 1):
        position += len(line)
        try:
            yield orjson.loads(line) if line.strip() else None, position
        except orjson.JSONDecodeError as error:
            raise InvalidObjectError(f"line {number}: not valid JSON: {error.msg}") from None


def _unpacked(document: Any, place: str, progress: float) -> Iterator[Manifest]:
    is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document
    items = document["items"] or [] if is_list else document
    if not isinstance(items, list):
        if document is not None:
            yield Manifest(_object(document, ""), place, progress)
        return
    for number, item in enumerate(items, 1):
        yield Manifest(_object(item, f"item {number}: "), f"{place}, item {number}", progress * number / len(items))


def _object(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidObjectError(f"{where}it is not a Kubernetes object")
    for field, kind in (("apiVersion", str), ("kind", str), ("metadata", dict)):
        if not isinstance(value.get(field), kind):
            raise InvalidObjectError(f"{where}it has no {field}")
    return value
