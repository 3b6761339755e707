"""The one clock that the leader reads. Its waits are the event loop's.

It is the system's, unless a task was started under another, as in the fault simulation.
"""

import time
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Protocol


class Clock(Protocol):
    def now(self) -> datetime: ...

    def monotonic(self) -> float: ...


SOURCE: ContextVar[Clock | None] = ContextVar("clock", default=None)


def now() -> datetime:
    return source.now() if (source := SOURCE.get()) else datetime.now(UTC)


def monotonic() -> float:
    """For spans. Unlike uvloop's own time, it moves on within one turn of the event loop."""
    return source.monotonic() if (source := SOURCE.get()) else time.monotonic()
