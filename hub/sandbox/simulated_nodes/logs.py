"""A simulated container's log. It follows from the script and a seed, so nothing is stored."""

import heapq
import itertools
import math
import zlib
from collections import deque
from collections.abc import Iterator

from hub.sandbox.simulated_nodes.scripts import KILLED, Line, Script

NOTICE = "This log is simulated: nothing was executed."


def lines(script: Script, seed: str, now: float = 0, tail: int | None = None) -> Iterator[Line]:
    """All that it ever prints, in order. With `tail`, only that many of the lines up to `now`, and all later ones."""
    if tail is None:
        return _lines(script, seed, 1)
    # There is a progress line each second, so older ones cannot be in the tail.
    first = max(1, int(min(now, script.seconds)) - tail)
    past = deque(itertools.takewhile(lambda line: line.at <= now, _lines(script, seed, first)), tail)
    return itertools.chain(past, itertools.dropwhile(lambda line: line.at <= now, _lines(script, seed, first)))


def _lines(script: Script, seed: str, first_second: int) -> Iterator[Line]:
    said = [Line(0, NOTICE), *script.echoes]
    if script.status:
        cause = "out of memory, killed" if script.status == KILLED else "failed"
        said.append(Line(script.seconds, f"ERROR: {cause} with exit status {script.status}"))
    seconds = itertools.takewhile(lambda second: second <= script.seconds, itertools.count(first_second))
    progress = (Line(second, _progress(seed, second)) for second in seconds)
    return heapq.merge(progress, said, key=lambda line: line.at)


def _progress(seed: str, second: int) -> str:
    scale, noise = _fraction(seed), _fraction(f"{second} {seed} {second**3}") - 0.5
    loss = (0.4 + (3 + 2 * scale) / math.sqrt(1 + second / 4)) * (1 + 0.04 * noise)
    rate = (900 + 1500 * scale) * (1 - 0.06 * noise)
    return f"step {10 * second:>5}  loss {loss:.4f}  lr {3e-4 / math.sqrt(1 + second / 30):.2e}  {rate:.0f} samples/s"


def _fraction(text: str) -> float:
    return zlib.crc32(text.encode()) / 2**32
