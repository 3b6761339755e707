"""Trying a call again at once, where the trouble is likely to have passed."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec

import aiohttp
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt

from hub.api.model import Json
from hub.errors import ClusterError

P = ParamSpec("P")

# A call that is asked to wait longer fails, and its caller decides whether to wait.
_LONGEST_PAUSE_SECONDS = 2


def _is_passing(error: BaseException) -> bool:
    """Overload, or a kept-alive connection that the server had closed. Time-outs are not retried."""
    if not isinstance(error, ClusterError):
        return False
    dropped = isinstance(error.__cause__, aiohttp.ServerDisconnectedError | ConnectionResetError)
    return (dropped or error.status in (429, 500, 503)) and error.retry_after <= _LONGEST_PAUSE_SECONDS


def pause_for(state: RetryCallState) -> float:
    """For tenacity, after a `ClusterError`."""
    error = state.outcome and state.outcome.exception()
    return pause_after(error) if isinstance(error, ClusterError) else 0


def pause_after(error: ClusterError) -> float:
    return error.retry_after + 0.15


def with_retries(call: Callable[P, Coroutine[Any, Any, Json]]) -> Callable[P, Coroutine[Any, Any, Json]]:
    """Three tries. The first is made without tenacity, which would add a third to the cost of every call."""
    again = retry(retry=retry_if_exception(_is_passing), stop=stop_after_attempt(2), wait=pause_for, reraise=True)

    async def patient(*arguments: P.args, **options: P.kwargs) -> Json:
        try:
            return await call(*arguments, **options)
        except ClusterError as error:
            if not _is_passing(error):
                raise
            pause = pause_after(error)
        await asyncio.sleep(pause)
        return await again(call)(*arguments, **options)

    return patient
