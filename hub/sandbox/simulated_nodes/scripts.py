"""What a simulated container does, read from the `echo`, `sleep` and `exit` in its command. Nothing is executed."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from hub.api.model import Json

KILLED = 137

_QUOTED = r"""'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)["]"""
_STEP = re.compile(
    rf"(?<![\w-])echo(?![^\s;])[ \t]*(?P<echo>(?:{_QUOTED}|(?!&&)[^;\n])*)"
    r"|\bsleep\s+(?P<sleep>\d+(?:\.\d+)?|infinity)(?P<unit>[smhd]?)\b"
    r"|\bexit\s+(?P<exit>\d+)",
    re.DOTALL,
)
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Line(NamedTuple):
    at: float
    """Seconds since the container started."""
    text: str


@dataclass(frozen=True)
class Script:
    seconds: float
    status: int
    echoes: tuple[Line, ...] = ()

    @classmethod
    def of(cls, container: Json) -> Self:
        seconds, echoes = 0.0, list[Line]()
        for step in _STEP.finditer(" ".join(container.get("command", []) + container.get("args", []))):
            if step["exit"]:
                return cls(seconds, int(step["exit"]) % 256, tuple(echoes))
            if step["sleep"]:
                seconds += float(step["sleep"]) * _UNITS[step["unit"]]
            else:
                echoes += [Line(seconds, text) for text in _unquoted(step["echo"].rstrip(" \t")).split("\n")]
        return cls(seconds, 0, tuple(echoes))


def _unquoted(text: str) -> str:
    """Text that does not open with a quote keeps those inside it, as markup needs."""
    if not text.startswith(("'", '"')):
        return text
    return re.sub(
        _QUOTED, lambda part: part["single"] or (part["double"] or "").replace('\\"', '"'), text, flags=re.DOTALL
    )


def lacks_image(container: Json) -> bool:
    image: str = container["image"]
    return image.partition("@")[0].endswith(":missing")


def outlives_deletion(container: Json) -> bool:
    """As on a node that has died, its pod stays Terminating."""
    image: str = container["image"]
    return image.partition("@")[0].endswith(":dead-node")
