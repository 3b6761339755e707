"""From the files that a user names to the manifests in them, each with where it stands."""

import codecs
import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from hub.cli.backlog.yaml_reader import YamlReader
from hub.errors import ConfigError, InvalidObjectError

INDEX = "$(INDEX)"
_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")


class File(NamedTuple):
    name: str
    content: bytes


class Manifest(NamedTuple):
    content: dict[str, Any]
    place: str
    progress: float
    """The part of the submission that has been read with it."""


def read_files(names: Iterable[str]) -> list[File]:
    files = []
    try:
        for name in names:
            if name == "-":
                files.append(File("stdin", sys.stdin.buffer.read()))
                continue
            path = Path(name)
            paths = sorted(each for each in path.iterdir() if each.suffix in _SUFFIXES) if path.is_dir() else [path]
            files += [File(str(each), each.read_bytes()) for each in paths]
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot read it: {error.strerror}") from None
    return files


def fingerprint(files: Iterable[File], *settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        digest.update(hashlib.sha256(file.content).digest())
    return digest.hexdigest()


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
    found = list(islice(manifests, 2))
    if len(found) != 1:
        raise ConfigError(f"--count takes one manifest, and there are {'more' if found else 'none'}")
    template, place, _ = found[0]
    name = template["metadata"].get("name")
    if isinstance(name, str) and INDEX not in name:
        template["metadata"]["name"] = f"{name}-{INDEX}"
    try:
        pieces = as_json(template).split(INDEX.encode())
    except InvalidObjectError as error:
        raise InvalidObjectError(f"{place}: {error}") from None
    for index in range(count):
        yield Manifest(orjson.loads((b"%d" % index).join(pieces)), f"{place}, index {index}", (index + 1) / count)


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
    return iter(YamlReader(content))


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
        yield from [Manifest(_object(document, ""), place, progress)] if document is not None else ()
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
