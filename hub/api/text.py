"""Text that a worker or a user wrote, made safe to store and to show."""

import re

# Control characters, and those that reorder or break a line in a terminal.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")
_UNSAFE_IN_LINES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
LONGEST_MESSAGE = 1000


def one_line(value: object, longest: int = LONGEST_MESSAGE) -> str:
    return _UNSAFE.sub(" ", value[:longest]).strip() if isinstance(value, str) else ""


def escaped(lines: str) -> str:
    """With control characters spelt out. A carriage return, as in a progress bar, begins a new line."""
    return spelt_out(lines.replace("\r\n", "\n").replace("\r", "\n"))


def spelt_out(text: str) -> str:
    """All of it, with an escape such as \\x1b for each control character but tabs and line feeds."""
    return _UNSAFE_IN_LINES.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def is_dns_label(text: str) -> bool:
    """As the name of a namespace must be."""
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text) is not None
