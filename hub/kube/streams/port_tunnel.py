"""Connections to a pod's ports, over one WebSocket that carries SPDY/3.1, as kubectl's does.

This is the little of SPDY that the protocol uses: each connection is a stream for its data, and one for its error.
Kubernetes has no flow control in it, so a reader that falls behind holds up the other connections of its tunnel.
"""

import asyncio
import struct
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count

from hub.api.text import LONGEST_MESSAGE, one_line
from hub.errors import ClusterError
from hub.kube.streams.websocket import WebSocket

PROTOCOL = "SPDY/3.1+portforward.k8s.io"
_HEAD = struct.Struct(">II")
_CONTROL, _VERSION = 1 << 31, 3 << 16
_FIN = 1
_CANCEL = 5
_CHUNK = 2**15
_ANSWER_SECONDS = 15


class _Frame(IntEnum):
    SYN_STREAM = 1
    SYN_REPLY = 2
    RST_STREAM = 3
    PING = 6
    GOAWAY = 7


@dataclass
class _Stream:
    number: int
    deliver: Callable[[bytes], Awaitable[None]]
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def end(self) -> None:
        self.answered.set()
        self.ended.set()


class PortTunnel:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._streams: dict[int, _Stream] = {}
        self._numbers = count(1, 2)
        # A reader of zlib uses SPDY's dictionary only if the stream asks for it. The answers' headers are not read.
        self._compressor = zlib.compressobj()
        self._opening = asyncio.Lock()
        self.has_ended = False

    async def run(self) -> None:
        """Hands out what arrives, until the tunnel ends."""
        buffer = bytearray()
        try:
            async for message in self._socket.messages():
                buffer += message
                while len(buffer) >= _HEAD.size:
                    first, second = _HEAD.unpack_from(buffer)
                    flags, end = second >> 24, _HEAD.size + (second & 0xFFFFFF)
                    if len(buffer) < end:
                        break
                    body = bytes(buffer[_HEAD.size : end])
                    del buffer[:end]
                    if first == _CONTROL | _VERSION | _Frame.GOAWAY:
                        return
                    await self._received(first, flags, body)
        finally:
            self.has_ended = True
            for stream in self._streams.values():
                stream.end()

    async def forward(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One connection, until the pod's side has ended. Raises if that had an error."""
        said = bytearray()

        async def note_error(chunk: bytes) -> None:
            said.extend(chunk[: LONGEST_MESSAGE - len(said)])

        async def pass_on(chunk: bytes) -> None:
            try:
                writer.write(chunk)
                await writer.drain()
            except OSError:
                abandon()

        def abandon() -> None:
            data.end()
            errors.end()

        async def send() -> None:
            await data.answered.wait()  # The other side drops what it gets for a stream before it has answered.
            try:
                while chunk := await reader.read(_CHUNK):
                    await self._send(data.number, 0, chunk)
            except OSError:
                abandon()
            await self._send(data.number, _FIN, b"")

        async with self._opening:  # The streams' numbers, and their compressed headers, must go out in order.
            errors = await self._open(note_error, port, "error")
            data = await self._open(pass_on, port, "data", errors.number)
        sending = asyncio.create_task(send())
        try:
            await asyncio.wait_for(data.answered.wait(), _ANSWER_SECONDS)
            await data.ended.wait()
            await errors.ended.wait()
        except TimeoutError:
            raise ClusterError(f"the pod's node did not answer within {_ANSWER_SECONDS} s") from None
        finally:
            sending.cancel()
            for stream in (data, errors):
                del self._streams[stream.number]
        for stream in (data, errors):
            await self._send(_CONTROL | _VERSION | _Frame.RST_STREAM, 0, _HEAD.pack(stream.number, _CANCEL))
        if said:
            raise ClusterError(one_line(said.decode(errors="replace")))

    async def _open(
        self, deliver: Callable[[bytes], Awaitable[None]], port: int, purpose: str, pair: int | None = None
    ) -> _Stream:
        stream = _Stream(next(self._numbers), deliver)
        self._streams[stream.number] = stream
        if self.has_ended:
            stream.end()
        headers = {"streamtype": purpose, "port": str(port), "requestid": str(pair or stream.number)}
        block = struct.pack(">I", len(headers))
        block += b"".join(struct.pack(">I", len(text)) + text.encode() for each in headers.items() for text in each)
        block = self._compressor.compress(block) + self._compressor.flush(zlib.Z_SYNC_FLUSH)
        await self._send(_CONTROL | _VERSION | _Frame.SYN_STREAM, 0, struct.pack(">IIH", stream.number, 0, 0) + block)
        return stream

    async def _send(self, first: int, flags: int, body: bytes) -> None:
        await self._socket.send(_HEAD.pack(first, flags << 24 | len(body)) + body)

    async def _received(self, first: int, flags: int, body: bytes) -> None:
        kind = first & 0xFFFF if first & _CONTROL else None
        if kind == _Frame.PING:
            await self._send(first, 0, body)
        if kind not in (None, _Frame.SYN_REPLY, _Frame.RST_STREAM):
            return
        stream = self._streams.get(first if kind is None else int.from_bytes(body[:4]))
        if stream is None or stream.ended.is_set():
            return
        stream.answered.set()
        if kind is None and body:
            await stream.deliver(body)
        if kind == _Frame.RST_STREAM or flags & _FIN:
            stream.end()
