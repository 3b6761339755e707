"""The ids of workloads, attempts and leases. They are random, since a counter would repeat after a restore.

A task that was started under another source, as in the fault simulation, gets its ids from that.
"""

import uuid
from collections.abc import Callable
from contextvars import ContextVar

SOURCE: ContextVar[Callable[[], uuid.UUID]] = ContextVar("ids", default=uuid.uuid4)


def new_id() -> str:
    return str(SOURCE.get()())
