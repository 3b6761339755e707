"""The network path from the hub to one worker, which can be cut or frozen."""

import asyncio
from contextlib import suppress

from hub.sandbox.layout import LOOPBACK, LinkMode


class Link:
    def __init__(self, port: int, target_port: int) -> None:
        self.mode = LinkMode.CUT
        self._port = port
        self._target_port = target_port
        self._server: asyncio.Server | None = None
        self._flowing = asyncio.Event()
        self._relays: set[asyncio.Task[None]] = set()

    async def set(self, mode: LinkMode) -> None:
        """What was sent into a frozen link arrives late, when it opens again."""
        self.mode = mode
        if mode is LinkMode.OPEN:
            self._flowing.set()
        else:
            self._flowing.clear()
        if mode is not LinkMode.CUT:
            self._server = self._server or await asyncio.start_server(self._accept, LOOPBACK, self._port)
        elif self._server:
            self._server.close()
            self._server = None
            for relay in self._relays:
                relay.cancel()
            await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relay = asyncio.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.close())

    async def _relay(self, from_hub: asyncio.StreamReader, to_hub: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            from_worker, to_worker = await asyncio.open_connection(LOOPBACK, self._target_port)
            await asyncio.gather(self._pump(from_hub, to_worker), self._pump(from_worker, to_hub))

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError):
                while chunk := await reader.read(2**16):
                    await self._flowing.wait()
                    writer.write(chunk)
                    await writer.drain()
        finally:
            writer.close()
