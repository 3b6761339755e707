"""Places in a manifest, written as `spec.groups[0].template`."""

import re
from functools import lru_cache
from typing import Any

from hub.api.model import Json
from hub.errors import InvalidObjectError

_STEP = re.compile(r"\[([0-9]{1,9})\]|([^.\[\]]+)")


@lru_cache(maxsize=1024)
def _steps(path: str) -> tuple[str | int, ...]:
    return tuple(int(index) if index else field for index, field in _STEP.findall(path))


def find(value: Any, path: str, default: Any = None) -> Any:
    """The manifest's own value, not a copy."""
    for step in _steps(path):
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return default if value is None else value


def descend(manifest: Json, path: str) -> Json:
    """The object at `path`, which is created if it is missing."""
    for step in filter(None, path.split(".")):
        if manifest.get(step) is None:
            manifest[step] = {}
        manifest = manifest[step]
        if not isinstance(manifest, dict):
            raise InvalidObjectError(f"{step} in {path} is not a mapping")
    return manifest


def put(manifest: Json, path: str, value: object) -> Json:
    parent, _, field = path.rpartition(".")
    descend(manifest, parent)[field] = value
    return manifest


def drop(manifest: Json, *paths: str) -> None:
    for parent, _, field in (path.rpartition(".") for path in paths):
        if isinstance(holder := find(manifest, parent), dict):
            holder.pop(field, None)
