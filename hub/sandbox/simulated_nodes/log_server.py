"""The kubelet's /containerLogs for one cluster's simulated nodes. Only an API server's certificate gets in."""

import asyncio
import ssl
import sys
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from aiohttp import web

from hub.api.resources import Key
from hub.sandbox.layout import LOOPBACK, Sandbox
from hub.sandbox.simulated_nodes import logs
from hub.sandbox.simulated_nodes.nodes import Kubelet, Life
from hub.sandbox.simulated_nodes.scripts import Line, Script, lacks_image

_CHUNK_BYTES = 2**15


@dataclass(frozen=True)
class _Options:
    follow: bool
    timestamps: bool
    tail: int | None
    limit: int
    since: float

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        """The API server has validated them."""
        since = datetime.fromisoformat(query["sinceTime"]).timestamp() if "sinceTime" in query else 0
        return cls(
            follow=query.get("follow") == "true",
            timestamps=query.get("timestamps") == "true",
            tail=int(query["tailLines"]) if "tailLines" in query else None,
            limit=int(query.get("limitBytes", sys.maxsize)),
            since=time.time() - int(query["sinceSeconds"]) if "sinceSeconds" in query else since,
        )


@asynccontextmanager
async def serving_logs(sandbox: Sandbox, worker: str, kubelet: Kubelet) -> AsyncIterator[None]:
    async def answer(request: web.Request) -> web.StreamResponse:
        return await _answer(request, kubelet)

    pki = sandbox.authority.parent
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pki / "server.crt", pki / "server.key")
    tls.load_verify_locations(sandbox.authority)
    tls.verify_mode = ssl.CERT_REQUIRED
    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", answer)
    app.router.add_route("*", "/{stream:exec|attach|portForward}/{pod:.+}", _refuse_stream)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, sandbox.kubelet_port(worker), ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


async def _refuse_stream(request: web.Request) -> web.StreamResponse:
    """In place of a 404, which would leave a user to wonder what is missing."""
    raise web.HTTPBadRequest(text="a simulated pod has no process to reach; start the sandbox with --real-nodes")


async def _answer(request: web.Request, kubelet: Kubelet) -> web.StreamResponse:
    """The refusals are in a real kubelet's words."""
    namespace, pod, name = (request.match_info[part] for part in ("namespace", "pod", "container"))
    life = kubelet.life_of(Key(namespace, pod))
    if not life:
        raise web.HTTPNotFound(text=f'pod "{pod}" does not exist')
    which = f'container "{name}" in pod "{pod}"'
    container = next((each for each in life.containers if each["name"] == name), None)
    if not container:
        raise web.HTTPBadRequest(text=f"{which} is not available")
    if request.query.get("previous") == "true":
        raise web.HTTPBadRequest(text=f"previous terminated {which} not found")
    if not life.can_start:
        why = "trying and failing to pull image" if lacks_image(container) else "ContainerCreating"
        raise web.HTTPBadRequest(text=f"{which} is waiting to start: {why}")
    options = _Options.of(request.query)
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    with suppress(ConnectionError):
        await response.prepare(request)
        room = options.limit
        async for chunk in _chunks(life, Script.of(container), f"{pod}/{name}", options):
            await response.write(chunk[:room])
            if (room := room - len(chunk)) <= 0:
                break
    return response


async def _chunks(life: Life, script: Script, seed: str, options: _Options) -> AsyncIterator[bytes]:
    chunk, age = b"", life.age()
    for line in logs.lines(script, seed, age, options.tail):
        if line.at > age:
            yield chunk
            chunk = b""
            if not options.follow or not await life.reaches(line.at):
                return
            age = life.age()
        if life.started + line.at >= options.since:
            chunk += _printed(line, life.started if options.timestamps else None)
        if len(chunk) > _CHUNK_BYTES:
            yield chunk
            chunk = b""
            await asyncio.sleep(0)  # A long log must not hold up the pods and links.
    yield chunk
    if options.follow:
        await life.reaches(script.seconds)


def _printed(line: Line, started: float | None) -> bytes:
    stamp = f"{datetime.fromtimestamp(started + line.at, UTC):%Y-%m-%dT%H:%M:%S.%f}000Z " if started else ""
    return f"{stamp}{line.text}\n".encode()
