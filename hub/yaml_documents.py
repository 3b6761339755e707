"""From the bytes of a file that someone wrote, in YAML or JSON, to its documents.

libyaml reads UTF-8 and UTF-16, with Windows' line ends, and JSON that is indented with tabs.
"""

from typing import Any

import yaml


def documents_in(content: bytes | str, loader: type[yaml.CSafeLoader] = yaml.CSafeLoader) -> list[Any]:
    """Without the empty ones. A tag such as !!bool makes the parser raise errors of any type."""
    return [document for document in yaml.load_all(content, loader) if document is not None]
