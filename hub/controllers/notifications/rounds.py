"""Work that must not end the term. What a failed round has left undone is still in Postgres for the next."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import structlog

from hub import clock
from hub.errors import HubError, LeaseLostError

log = structlog.get_logger()

STATEMENT_SECONDS = 25

_SECONDS_AFTER_AN_ERROR = 5


@contextmanager
def contained() -> Iterator[None]:
    try:
        yield
    except LeaseLostError:
        raise
    except Exception as error:
        log.warning("notifications fall behind", error=str(error), exc_info=not isinstance(error, HubError))


async def repeat(seconds: float, work: Callable[[], Awaitable[bool | None]]) -> NoReturn:
    """`work` says whether it has more to do. It then gets half of the time, and otherwise a fifth at most."""
    while True:
        began, pause = clock.monotonic(), float(_SECONDS_AFTER_AN_ERROR)
        with contained():
            has_more = await work()
            took = clock.monotonic() - began
            pause = took if has_more else max(seconds, 4 * took)
        await asyncio.sleep(pause)
