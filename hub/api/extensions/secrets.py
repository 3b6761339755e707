"""The settings that an admin keeps in a Secret. No error here repeats a value."""

import base64
from collections.abc import Container

from hub.api.model import Json


def texts_in(secret: Json, keys: Container[str]) -> dict[str, str]:
    """The values of those keys. One that was made from a file usually ends with a line break, which is dropped."""
    return {key: _text(key, encoded) for key, encoded in (secret.get("data") or {}).items() if key in keys}


def _text(key: str, encoded: str) -> str:
    try:
        return base64.b64decode(encoded).decode("utf-8-sig").strip()
    except ValueError:
        raise ValueError(f"{key} is not text in UTF-8") from None
