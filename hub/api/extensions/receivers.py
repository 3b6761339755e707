"""A receiver of notifications, as an admin declares it in a Secret.

Its address and headers are credentials. They are in no repr, and no error here repeats a value.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hub.api import keys
from hub.api.extensions.secrets import texts_in
from hub.api.extensions.syntax import (
    is_ascii_word,
    is_http_url,
)
from hub.api.model import Json
from hub.api.text import is_dns_label

_KEYS = ("url", "format", "headers", "ca.crt", "namespaces")
_HEADER = re.compile(r"([-!#$%&'*+.^_`|~0-9A-Za-z]+):[ \t]*([\t -~]*)")


class Format(StrEnum):
    JSON = "json"
    SLACK = "slack"


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    format: Format = Format.JSON
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    authority: str | None = field(default=None, repr=False)
    """Certificates in PEM, which replace the system's."""


@dataclass(frozen=True, slots=True)
class Receiver:
    name: str
    version: str
    """Of its Secret. A new one cuts a backoff short."""
    address: Address | None
    problem: str | None = None
    """Why it has no address."""
    namespaces: tuple[str, ...] | None = None
    """Those whose jobs and LocalQueues may choose it. None for all."""
    test: str | None = None
    """An admin changes this to have it tried."""

    def allows(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces


class Answer(NamedTuple):
    """What came of posting to a receiver."""

    status: int | None
    """None if it gave no answer."""
    summary: str
    """In the hub's own words, so that it can be stored and shown."""
    retry_after: float = 0


def receiver_in(secret: Json) -> Receiver | None:
    if secret.get("type") != keys.RECEIVER:
        return None
    metadata = secret["metadata"]
    name, version = metadata["name"], metadata["resourceVersion"]
    test = (metadata.get("annotations") or {}).get(keys.TEST)
    try:
        values = _values(secret)
        return Receiver(name, version, _address(values), None, _namespaces(values.get("namespaces")), test)
    except ValueError as error:
        return Receiver(name, version, None, f"Its Secret cannot be used: {error}", test=test)


def _values(secret: Json) -> dict[str, str]:
    # A misspelt "namespaces" would otherwise open the receiver to all.
    if unknown := [key for key in secret.get("data") or () if key not in _KEYS]:
        raise ValueError(f"it has the key {unknown[0]}, and may have {', '.join(_KEYS)}")
    return texts_in(secret, _KEYS)


def _address(values: Mapping[str, str]) -> Address:
    url = values.get("url", "")
    if not (is_http_url(url) and is_ascii_word(url)):
        raise ValueError("it needs a url that begins with https:// or http://, in ASCII and without spaces")
    if (form := values.get("format", Format.JSON).lower()) not in tuple(Format):
        raise ValueError(f"format must be {' or '.join(Format)}")
    lines = [_HEADER.fullmatch(line) for line in map(str.strip, values.get("headers", "").splitlines()) if line]
    if not all(lines):
        raise ValueError("headers must have one on each line, in ASCII, as in Authorization: Bearer TOKEN")
    return Address(url, Format(form), tuple((line[1], line[2]) for line in lines if line), values.get("ca.crt"))


def _namespaces(text: str | None) -> tuple[str, ...] | None:
    if text is None:
        return None
    names = sorted(set(text.replace(",", " ").split()))
    if not all(map(is_dns_label, names)):
        raise ValueError("namespaces must be a comma-separated list of names; without the key, all may choose it")
    return tuple(names)
