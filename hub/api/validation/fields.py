"""Checks of single fields. Each yields the problems that it finds."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple, get_args

from hub.api import keys, quantity
from hub.api.extensions.annotations import InvalidSettingError, Setting
from hub.api.extensions.syntax import (
    is_dns_subdomain,
)
from hub.api.model import QUALIFIED_NAME, Json
from hub.config import OnWorkerLost
from hub.errors import InvalidObjectError

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_LARGEST_ANNOTATIONS = 256 * 1024


class Problem(NamedTuple):
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


Problems = Iterator[Problem]


def each(parent: Json, field: str, path: str) -> Iterator[tuple[Json, str]]:
    """The items of a list that may be absent, each with its path."""
    return ((item, f"{path}.{field}[{index}]") for index, item in enumerate(parent.get(field) or ()))


def subdomain(name: str, path: str) -> Problems:
    if not is_dns_subdomain(name):
        yield Problem(path, f"{name!r} must be a DNS subdomain: lower-case letters, digits, '-' and '.'")


def qualified_name(name: str, path: str) -> Problems:
    prefix, _, rest = name.rpartition("/")
    if len(prefix) > 253 or len(rest) > 63 or not re.fullmatch(QUALIFIED_NAME, name):
        yield Problem(path, f"{name!r} must be a name of at most 63 characters, with an optional DNS prefix and '/'")


def label_value(value: object, path: str) -> Problems:
    if not isinstance(value, str) or not _LABEL_VALUE.fullmatch(value):
        yield Problem(path, f"{value!r} must be at most 63 letters, digits, '-', '_' and '.'")


def labels(entries: Json | None, path: str) -> Problems:
    for key, value in (entries or {}).items():
        yield from qualified_name(key, path)
        yield from label_value(value, f"{path}[{key}]")


def annotations(entries: Json | None, path: str) -> Problems:
    for key in entries or {}:
        yield from qualified_name(key.lower(), path)
    if sum(len(key) + len(value) for key, value in (entries or {}).items()) > _LARGEST_ANNOTATIONS:
        yield Problem(path, "must be at most 256 KiB in all")


def tolerations(parent: Json, path: str) -> Problems:
    for toleration, at in each(parent, "tolerations", path):
        if toleration.get("key"):
            yield from qualified_name(toleration["key"], f"{at}.key")
        yield from label_value(toleration.get("value", ""), f"{at}.value")


def selector(label_selector: Json, path: str) -> Problems:
    yield from labels(label_selector.get("matchLabels"), f"{path}.matchLabels")
    for expression, at in each(label_selector, "matchExpressions", path):
        operator, values = expression["operator"], expression.get("values") or []
        yield from qualified_name(expression["key"], f"{at}.key")
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            yield Problem(f"{at}.operator", "must be In, NotIn, Exists or DoesNotExist")
        elif bool(values) != (operator in ("In", "NotIn")):
            yield Problem(f"{at}.values", f"must be {'empty' if values else 'given'} with the operator {operator}")
        for value in values:
            yield from label_value(value, f"{at}.values")


def value_of(text: str | int | None) -> Fraction | None:
    """None for what `non_negative` reports as no quantity."""
    try:
        return None if text is None else quantity.parse(text)
    except InvalidObjectError:
        return None


def non_negative(text: str | int, path: str) -> Problems:
    try:
        if quantity.parse(text) < 0:
            yield Problem(path, "must not be negative")
    except InvalidObjectError as error:
        yield Problem(path, str(error))


def repeats(entries: Iterable[tuple[object, str]], message: str) -> Problems:
    """Each value, given with its path, that has come before."""
    seen = set()
    for value, path in entries:
        if value in seen:
            yield Problem(path, message)
        seen.add(value)


def on_worker_lost(manifest: Json) -> Problems:
    policy = (manifest["metadata"].get("annotations") or {}).get(keys.ON_WORKER_LOST)
    if policy not in (None, *get_args(OnWorkerLost)):
        yield Problem(f"metadata.annotations[{keys.ON_WORKER_LOST}]", f"{policy!r} must be Requeue or Wait")


def settings(manifest: Json, allowed: Iterable[Setting[Any]]) -> Problems:
    for setting in allowed:
        try:
            setting.of(manifest["metadata"].get("annotations") or {})
        except InvalidSettingError as error:
            yield Problem(error.path, error.problem)
