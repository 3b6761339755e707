"""JSON to and from bytes."""

import re
from typing import Any

import orjson

# orjson writes no more than 255 levels and reads no more than 1,024. The API server stores 10,000.
_DEEPEST = 200
_STRUCTURE = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|$)|[\[\]{}]')


def encode(value: object) -> bytes:
    """Equal values give equal bytes. The copy drops orjson's spare buffer, since caches keep thousands of these."""
    return memoryview(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).tobytes()


def decode(content: bytes) -> Any:
    """One absurdly nested object must not make a whole list unreadable, so its depths are cut off."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return orjson.loads(shallow(content))


def shallow(content: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRUCTURE.finditer(content):
        if token[0] in b"[{":
            depth += 1
            if depth == _DEEPEST:
                kept.append(content[start : token.start()] + b"null")
        elif token[0] in b"]}":
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, content[start:]])
