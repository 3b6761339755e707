"""The relay between two plain sockets of the test's own."""

import asyncio
from contextlib import asynccontextmanager, closing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from kubernetes.aio.client.configuration import Configuration

from hub.api.aggregated.streams import Action
from hub.api.resources import Key
from hub.kube.client import Cluster
from hub.server.streams.relay import relay

NOT_HTTP = bytes(range(256))


@asynccontextmanager
async def relayed(worker, *headers):
    """The user's end, after it has sent its request."""

    async def handle(request):
        return await relay(request, cluster, "east", Key("team", "web"), Action.EXEC, [("command", "a b")])

    app = web.Application()
    app.router.add_post("/", handle)
    async with await asyncio.start_server(worker, "127.0.0.1", 0) as far, Server(app) as hub:
        address = f"http://127.0.0.1:{far.sockets[0].getsockname()[1]}"
        cluster = Cluster(Configuration(address), [("Authorization", "Bearer the-hubs")])
        reader, writer = await asyncio.open_connection("127.0.0.1", hub.port)
        writer.write("\r\n".join(["POST / HTTP/1.1", "Host: hub", "Connection: Upgrade", *headers, "", ""]).encode())
        try:
            yield reader, writer
        finally:
            writer.close()
            await cluster.close()


async def test_bytes_pass_both_ways_and_of_the_headers_only_the_handshake():
    heard = asyncio.get_running_loop().create_future()

    async def worker(reader, writer):
        with closing(writer):
            heard.set_result((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(b"HTTP/1.1 101 OK\r\nUpgrade: SPDY/3.1\r\nSet-Cookie: the-hubs\r\n\r\n" + NOT_HTTP)
            writer.write((await reader.readexactly(len(NOT_HTTP)))[::-1])

    secrets = ["Authorization: Bearer secret", "X-Remote-User: secret", "Impersonate-User: secret"]
    secrets += ["Sec-WebSocket-Protocol: v5, base64url.bearer.authorization.k8s.io.secret"]
    versions = ["X-Stream-Protocol-Version: v4", "X-Stream-Protocol-Version: v3"]
    async with relayed(worker, "Upgrade: SPDY/3.1", *versions, *secrets) as (reader, writer):
        assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: SPDY/3.1\r\n\r\n"
        writer.write(NOT_HTTP)
        assert await reader.read() == NOT_HTTP + NOT_HTTP[::-1]
    first, *headers = heard.result().splitlines()
    assert first == "POST /api/v1/namespaces/team/pods/web/exec?command=a+b HTTP/1.1"
    assert {*versions, "Authorization: Bearer the-hubs", "Sec-WebSocket-Protocol: v5"} <= set(headers)
    assert "secret" not in heard.result()


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (b"HTTP/1.1 400 No\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ngone\r\n0\r\n\r\n", 400, "east answered: gone"),
        (b"HTTP/1.1 302 Found\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n", 502, "HTTP status 302"),
        (b"nonsense\r\n\r\n", 502, "could not be read"),
        (b"", 502, "Worker east cannot be reached"),
    ],
)
async def test_a_worker_that_does_not_switch_gives_an_error_without_its_address(answer, status, said):
    async def worker(reader, writer):
        with closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(answer)

    async with relayed(worker, "Upgrade: SPDY/3.1") as (reader, _):
        response = (await reader.readuntil(b"}")).decode()
    assert (response.split()[1], said in response, "127.0.0.1" in response) == (str(status), True, False)
