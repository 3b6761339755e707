"""From the bytes of a file that someone wrote, in YAML or JSON, to its documents."""

import json
from contextlib import suppress
from typing import Any

import yaml


def documents_in(content: bytes, loader: "type[yaml.SafeLoader | yaml.CSafeLoader]") -> list[Any]:
    """Without the empty ones. A tag such as !!bool makes the parser raise errors of any type."""
    text: bytes | str = content
    # JSON is YAML, except that it may be indented with tabs.
    if b"\t" in content:
        with suppress(ValueError, RecursionError):
            json.loads(content)
            text = content.decode(json.detect_encoding(content)).replace("\t", " ")
    return [document for document in yaml.load_all(text, loader) if document is not None]
