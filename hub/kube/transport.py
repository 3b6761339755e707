"""The connections to one API server. Once `close` has returned, none of their sockets is open."""

import asyncio
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from kubernetes.aio.client.rest import RESTClientObject

# Calls are bounded where they are made. This leaves room beside them for watches, and for logs that are followed.
_MOST_CONNECTIONS = 256


class Transport(RESTClientObject):
    def _create_connector(self) -> aiohttp.TCPConnector:
        return _Connector(limit=_MOST_CONNECTIONS, ssl=self.ssl_context)


class _Connector(aiohttp.TCPConnector):
    """aiohttp forgets the connection of a cancelled call while it still waits for the server to end TLS."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._open: dict[asyncio.Future[None], asyncio.Transport] = {}

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        closed = None if connection.protocol is None else connection.protocol.closed
        if closed and connection.transport and closed not in self._open:
            self._open[closed] = connection.transport
            closed.add_done_callback(self._forget)
        return connection

    async def close(self, *, abort_ssl: bool = False) -> None:
        for transport in self._open.values():
            transport.abort()
        await super().close(abort_ssl=abort_ssl)
        if self._open:
            await asyncio.wait(self._open)

    def _forget(self, closed: asyncio.Future[None]) -> None:
        del self._open[closed]
        if not closed.cancelled():
            closed.exception()  # Whoever was using the connection has had its own error.
