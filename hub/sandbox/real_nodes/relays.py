"""The only ways into and out of a cluster's namespaces."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from hub.sandbox.layout import LOOPBACK
from hub.sandbox.real_nodes import addresses
from hub.sandbox.real_nodes.namespaces import Namespaces

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@asynccontextmanager
async def relaying(inside: Namespaces, ports: Iterable[int], tunnel: Path) -> AsyncIterator[None]:
    """Outwards from the gateway's `ports` to the same on loopback, and inwards by HTTP CONNECT on `tunnel`."""
    relays: set[asyncio.Task[None]] = set()

    def accept(serve: Callable[[Stream], Awaitable[None]], *caller: *Stream) -> None:
        async def relay() -> None:
            with suppress(OSError, asyncio.IncompleteReadError):
                await serve(caller)

        task = asyncio.create_task(relay())
        relays.add(task)
        task.add_done_callback(relays.discard)
        task.add_done_callback(lambda _: caller[1].close())

    async with AsyncExitStack() as stack:
        stack.callback(lambda: [relay.cancel() for relay in relays])
        for port in ports:
            listener = inside.new_socket()
            listener.bind((addresses.GATEWAY, port))
            stack.callback((await asyncio.start_server(partial(accept, partial(_outwards, port)), sock=listener)).close)
        stack.callback((await asyncio.start_unix_server(partial(accept, partial(_inwards, inside)), tunnel)).close)
        yield


async def _outwards(port: int, caller: Stream) -> None:
    await _join(caller, await asyncio.open_connection(LOOPBACK, port))


async def _inwards(inside: Namespaces, caller: Stream) -> None:
    """An API server calls its kubelets and Services through here, as it would through Konnectivity."""
    reader, writer = caller
    host, _, port = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().rpartition(":")
    try:
        callee = await _connect(inside, host, int(port))
    except OSError as error:
        writer.write(f"HTTP/1.1 502 {error.strerror}\r\n\r\n".encode())
        return
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await _join(caller, callee)


async def _connect(inside: Namespaces, host: str, port: int) -> Stream:
    # An ExternalName Service leads to a hub or an operator that runs on the host.
    if host in ("localhost", LOOPBACK):
        return await asyncio.open_connection(LOOPBACK, port)
    made = inside.new_socket()
    try:
        await asyncio.get_running_loop().sock_connect(made, (host, port))
    except BaseException:
        made.close()
        raise
    return await asyncio.open_connection(sock=made)


async def _join(one: Stream, other: Stream) -> None:
    with closing(other[1]):
        await asyncio.gather(_pump(one[0], other[1]), _pump(other[0], one[1]))


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while (chunk := await reader.read(2**16)) and not writer.is_closing():
            writer.write(chunk)
            await writer.drain()
