"""From the bytes of a file that someone wrote, in YAML or JSON, to its documents.

libyaml reads UTF-8 and UTF-16, with Windows' line ends, and JSON that is indented with tabs.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

# It takes tabs inside JSON's braces, and not around them, where an indented here-document puts some.
_OUTER_TABS = re.compile(rb"\A[ \t]+(?=\{)|(?<=\})[ \r\n]*\t\s*\Z")


def events_in(content: bytes) -> Iterator[yaml.Event]:
    """For looking at its size before any document is built."""
    return yaml.parse(_OUTER_TABS.sub(b"", content), yaml.CSafeLoader)


def documents_in(content: bytes, loader: type[yaml.CSafeLoader] = yaml.CSafeLoader) -> list[Any]:
    """Without the empty ones. A tag such as !!bool makes the parser raise errors of any type."""
    return [document for document in yaml.load_all(_OUTER_TABS.sub(b"", content), loader) if document is not None]
