"""Text that a worker or a user wrote, made safe to store and to show."""

import re

# Control characters, and those that reorder or break a line in a terminal.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")
LONGEST_MESSAGE = 1000


def one_line(value: object, longest: int = LONGEST_MESSAGE) -> str:
    return _UNSAFE.sub(" ", value[:longest]).strip() if isinstance(value, str) else ""
