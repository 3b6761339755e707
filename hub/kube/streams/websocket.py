"""What both protocols need of their WebSocket."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import aiohttp

from hub.kube.client import Cluster

# Load balancers close connections that are silent for a minute or so.
_PING_SECONDS = 10


class WebSocket:
    def __init__(self, connection: aiohttp.ClientWebSocketResponse) -> None:
        self._connection = connection
        self._has_heard = False

    async def send(self, message: bytes) -> None:
        """A connection that has ended is for the reader to notice, which may still have messages to read."""
        with suppress(aiohttp.ClientError, OSError):
            await self._connection.send_bytes(message)

    async def messages(self) -> AsyncIterator[bytes]:
        """Until the connection ends, for whatever reason."""
        with suppress(aiohttp.ClientError, OSError):
            async for message in self._connection:
                if message.type is aiohttp.WSMsgType.BINARY:
                    yield message.data
                    self._has_heard = True

    async def keep_alive(self) -> None:
        """No answer is awaited, since it queues behind whatever the program in the pod has not read yet.

        It pings only in silence. A server that has sent all and closed would answer with a reset, which drops the rest.
        """
        with suppress(aiohttp.ClientError, OSError):
            while True:
                self._has_heard = False
                await asyncio.sleep(_PING_SECONDS)
                if not self._has_heard:
                    await self._connection.ping()


@asynccontextmanager
async def opened(
    cluster: Cluster, path: str, query: Sequence[tuple[str, str]], protocol: str
) -> AsyncIterator[WebSocket]:
    async with cluster.websocket(path, query, protocol) as connection:
        socket = WebSocket(connection)
        pinging = asyncio.create_task(socket.keep_alive())
        try:
            yield socket
        finally:
            pinging.cancel()
