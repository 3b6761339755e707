"""Reading a manifest that is still on its way into a cluster, and so may lack any field."""

import re
from collections.abc import Iterable

from hub.api.model import Json

BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def label(manifest: Json, key: str) -> str | None:
    value: str | None = (manifest["metadata"].get("labels") or {}).get(key)
    return value


def annotation(manifest: Json, key: str) -> str | None:
    value: str | None = (manifest["metadata"].get("annotations") or {}).get(key)
    return value


def only(entry: Json, fields: Iterable[str]) -> Json:
    """Those of the fields that it has."""
    return {field: entry[field] for field in fields if field in entry}


def positive_integer(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\+?[0-9]{1,10}", text) and 0 < int(text) < 2**31 else None
