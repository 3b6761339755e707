"""What kubectl and the API server put right in a manifest without a word."""

import re
from typing import Any

# In compact JSON. A text that holds the same only costs a closer look.
_NEEDS_IT = re.compile(rb"\.0[,\]}]|:null")
_MAPS_OF_TEXT = ("labels", "annotations", "nodeSelector", "matchLabels")


def may_need_tidying(encoded: bytes) -> bool:
    return _NEEDS_IT.search(encoded) is not None


def tidied(value: Any, *, holds_text: bool = False) -> Any:
    """A copy in which 2.0 is 2, a label or annotation with no value is empty, and any other such field is left out."""
    if isinstance(value, dict):
        return {
            key: "" if inner is None else tidied(inner, holds_text=key in _MAPS_OF_TEXT)
            for key, inner in value.items()
            if inner is not None or holds_text
        }
    if isinstance(value, list):
        return list(map(tidied, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value
