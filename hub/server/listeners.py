"""The hub's listening sockets."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, Self

from aiohttp import web
from aiohttp.typedefs import Handler

from hub.errors import ConfigError

_QUIET_SECONDS = 0.25
_DRAIN_SECONDS = 5


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, flag: str, text: str) -> Self:
        host, colon, port = text.rpartition(":")
        if not (colon and port.isdecimal() and 0 < int(port) < 2**16):
            raise ConfigError(f"{flag} must have the form HOST:PORT or :PORT, not {text!r}")
        return cls(host.strip("[]"), int(port))


class _Drain:
    """Lets callers leave their open connections before the server closes them.

    The API server goes on using a connection after its pod has left the Service, and does not repeat a webhook call
    that is cut off. So each last answer tells it to close the connection, and its next call goes to another replica.
    """

    def __init__(self) -> None:
        self._has_begun = False
        self._last_call = float("-inf")

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._last_call = time.monotonic()
        response = await handler(request)
        self._last_call = time.monotonic()
        if self._has_begun:
            response.force_close()
        return response

    async def run(self, runner: web.AppRunner, delay: float) -> None:
        """Returns when no connection is left, or after `delay` when those that are left are not in use.

        A busy API server can pause between two calls, so a moment of quiet alone does not prove that it has left.
        """
        self._has_begun = True
        for site in runner.sites:
            await site.stop()
        earliest = time.monotonic() + delay
        deadline = earliest + _DRAIN_SECONDS
        while runner.server and runner.server.connections:
            if time.monotonic() > max(earliest, min(deadline, self._last_call + _QUIET_SECONDS)):
                return
            await asyncio.sleep(0.02)


@asynccontextmanager
async def listening(
    app: web.Application, address: Address, tls: ssl.SSLContext | None = None, shutdown_delay: float = 0
) -> AsyncIterator[None]:
    drain = _Drain()
    app.middlewares.append(drain.middleware)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            raise ConfigError(f"cannot listen on {address.host}:{address.port}: {error.strerror}") from None
        yield
    finally:
        try:
            await drain.run(runner, shutdown_delay)
        finally:
            await runner.cleanup()
