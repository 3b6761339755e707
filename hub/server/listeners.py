"""The hub's two listening sockets."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, Self

from aiohttp import web

from hub.errors import ConfigError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, flag: str, text: str) -> Self:
        host, colon, port = text.rpartition(":")
        if not (colon and port.isdecimal() and 0 < int(port) < 2**16):
            raise ConfigError(f"{flag} must have the form HOST:PORT or :PORT, not {text!r}")
        return cls(host.strip("[]"), int(port))


@asynccontextmanager
async def listening(app: web.Application, address: Address, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            raise ConfigError(f"cannot listen on {address.host}:{address.port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
