"""Connections that leave HTTP for WebSocket or SPDY, as plain bytes.

aiohttp does not know SPDY, and would read its frames as further HTTP messages. So the connection is taken from it
before the other side can have sent any.
"""

import asyncio
import http.client
import io
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

from hub.errors import ClusterError
from hub.kube.http.answers import refusal_in

CHUNK = 2**16
_CLOSE_SECONDS = 5


class _Protocol(asyncio.StreamReaderProtocol):
    """aiohttp's protocol still hears of the connection's end, since it keeps count of those that are open."""

    def __init__(self, reader: asyncio.StreamReader, former: asyncio.BaseProtocol) -> None:
        super().__init__(reader)
        self._former = former

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # Given the error, the reader would drop what it has not handed out yet.
        self._former.connection_lost(None)


class RawConnection:
    def __init__(self, transport: asyncio.Transport) -> None:
        self.reader = asyncio.StreamReader(CHUNK)
        protocol = _Protocol(self.reader, transport.get_protocol())
        transport.set_protocol(protocol)
        # If a socket ends while its reader is paused, uvloop drops what it has not decrypted yet, which would be the
        # end of a command's output. With these limits it reads no further until that is handed on.
        if limit_undecrypted := getattr(transport, "set_read_buffer_limits", None):
            limit_undecrypted(high=1, low=0)
        protocol.connection_made(transport)
        self._writer = asyncio.StreamWriter(transport, protocol, self.reader, asyncio.get_running_loop())

    async def write(self, data: bytes) -> None:
        """Waits while the other side is behind."""
        if self._writer.is_closing():
            raise ConnectionResetError("the connection is closed")
        self._writer.write(data)
        await self._writer.drain()

    async def write_head(self, first_line: str, headers: Mapping[str, str]) -> None:
        lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
        if any("\r" in line or "\n" in line for line in lines):
            raise ClusterError("a header has a line break in it")
        await self.write("\r\n".join([*lines, "", ""]).encode(errors="surrogateescape"))

    async def close(self) -> None:
        """What was written is still sent."""
        self._writer.close()
        with suppress(OSError):  # Also a time-out.
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.shield(self._writer.wait_closed())

    def abort(self) -> None:
        self._writer.transport.abort()


async def switched(connection: RawConnection) -> list[tuple[str, str]]:
    """The headers with which the server agrees to an upgrade. Any other answer is raised."""
    try:
        first_line, _, rest = (await connection.reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
        status, headers = int(first_line.split()[1]), http.client.parse_headers(io.BytesIO(rest))
        if status != HTTPStatus.SWITCHING_PROTOCOLS:
            raise refusal_in(status, await _start_of_body(connection.reader, headers))
    except asyncio.IncompleteReadError:
        raise ConnectionResetError("connection closed") from None
    except (asyncio.LimitOverrunError, http.client.HTTPException, IndexError, ValueError):
        raise ClusterError("the server's answer could not be read") from None
    return headers.items()


async def _start_of_body(reader: asyncio.StreamReader, headers: http.client.HTTPMessage) -> bytes:
    if headers.get("Transfer-Encoding", "").lower() == "chunked":
        return await reader.readexactly(min(int(await reader.readline(), 16), CHUNK))
    if length := headers.get("Content-Length"):
        return await reader.readexactly(min(int(length), CHUNK))
    return await reader.read(CHUNK)
