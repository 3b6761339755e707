import asyncio
from contextlib import AsyncExitStack, closing

import pytest
from aiohttp import web

from hub.sandbox.control import free_ports
from hub.sandbox.layout import LOOPBACK
from hub.server import listeners
from hub.server.listeners import Address, listening

HEAD, BODY = b"POST / HTTP/1.1\r\nHost: hub\r\nContent-Length: 6\r\n\r\n", b"review"


async def echo(request):
    return web.Response(body=await request.read())


async def refuses_connections(address):
    while True:
        try:
            (await asyncio.open_connection(*address))[1].close()
        except ConnectionError:
            return


@pytest.mark.parametrize("sent_before", [b"", HEAD], ids=["idle", "half sent"])
@pytest.mark.parametrize(("quiet", "delay"), [(3600, 0), (0, 3600)], ids=["not yet quiet", "within the delay"])
async def test_a_call_on_an_open_connection_is_answered_while_the_server_stops(monkeypatch, sent_before, quiet, delay):
    for name in ("_QUIET_SECONDS", "_DRAIN_SECONDS"):
        monkeypatch.setattr(listeners, name, quiet)
    app, address = web.Application(), Address(LOOPBACK, *free_ports(1))
    app.router.add_post("/", echo)
    async with asyncio.timeout(45), AsyncExitStack() as server:
        await server.enter_async_context(listening(app, address, shutdown_delay=delay))
        reader, writer = await asyncio.open_connection(*address)
        with closing(writer):
            writer.write(HEAD + BODY + sent_before)
            assert b"Connection: close" not in await reader.readuntil(BODY)

            stopping = asyncio.create_task(server.aclose())
            await refuses_connections(address)
            writer.write((HEAD + BODY).removeprefix(sent_before))
            answer = await reader.read()
        await stopping
    assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(BODY) and b"Connection: close" in answer
