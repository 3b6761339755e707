"""A worker's real API server behind a proxy, which a test can make misbehave."""

import asyncio
import json
import ssl
import threading
import time
from collections import Counter
from contextlib import suppress

import aiohttp
import yaml
from aiohttp import web

from hub.sandbox.control import free_ports


class Proxy:
    def __init__(self, sandbox, worker, identity=None):
        """By default it has the worker's own certificate."""
        self._identity = identity
        self.on_create = self.on_object = lambda manifest: None
        """Each may edit a Job in place: one on its way to the worker, or one on its way back."""
        self.job_watches = "relay"
        """Or: "stall" for ever, "expire" or "end" at once, or "flood" with an object that never ends."""
        self.job_lists = 0
        self.log_delay = 0
        self.delay = 0
        """Of every call."""
        self.retry_after = 0
        """Unless it is 0, every read of Jobs gets a 429 with this header."""
        self.throttled_at = []
        self.failures = Counter()
        """How many more calls on Jobs get a 502, by method. A PATCH lands all the same."""
        self._sandbox, self._worker = sandbox, worker
        (self.port,) = free_ports(1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._watches = set()
        self._watchers = []

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def kubeconfig(self):
        document = yaml.safe_load(self._sandbox.hub_kubeconfig(self._worker).read_text())
        document["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self.port}"
        return yaml.safe_dump(document)

    def end_watches(self):
        async def end():
            for upstream in self._watches:
                upstream.close()

        self._run(end())

    def cut_watches(self):
        """As a load balancer does: the connections close in the middle of their answers."""

        async def cut():
            while self._watchers:
                self._watchers.pop().abort()

        self._run(cut())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        pki = self._sandbox.authority.parent
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(pki / "server.crt", pki / "server.key")
        if self._identity:
            (own := self._sandbox.directory / "proxy.pem").write_bytes(self._identity.certificate + self._identity.key)
            serving.load_cert_chain(own)
        trust = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self._sandbox.authority))
        self._session = aiohttp.ClientSession(self._sandbox.server(self._worker), connector=trust)
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=serving).start()

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()
        await asyncio.sleep(0.25)  # aiohttp closes TLS connections in the background.

    async def _handle(self, request):
        body, is_jobs, is_watch = await request.read(), "/batch/v1/" in request.path, "watch" in request.query
        await asyncio.sleep(self.delay)
        if is_jobs and self.retry_after and request.path.endswith("/jobs") and request.method == "GET":
            self.throttled_at.append(time.monotonic())
            return web.Response(status=429, headers={"Retry-After": str(self.retry_after)})
        if is_jobs and request.method == "POST":
            self.on_create(manifest := json.loads(body))
            body = json.dumps(manifest)
        self.job_lists += is_jobs and "limit" in request.query
        if fails := is_jobs and self.failures[request.method] > 0:
            self.failures[request.method] -= 1
            if request.method != "PATCH":
                return web.Response(status=502)
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        if is_log := request.path.endswith("/log"):
            await asyncio.sleep(self.log_delay)
        async with self._session.request(request.method, request.path_qs, data=body, headers=headers) as upstream:
            if is_log:
                return await _relayed(request, upstream)
            if is_watch:
                return await self._watch(request, upstream, is_jobs)
            answer = await upstream.json(content_type=None) if upstream.content_type == "application/json" else {}
        for job in answer.get("items", [answer]) if is_jobs and upstream.ok else ():
            self.on_object(job)
        return web.json_response(answer, status=502 if fails else upstream.status)

    async def _watch(self, request, upstream, is_jobs):
        response = web.StreamResponse(status=upstream.status)
        self._watches.add(upstream)
        self._watchers += filter(None, [request.transport])
        with suppress(aiohttp.ClientError, ConnectionError):
            await response.prepare(request)
            mode = self.job_watches if is_jobs else "relay"
            if mode == "expire":
                self.job_watches = "relay"
                await response.write(b'{"type": "ERROR", "object": {"code": 410}}\n')
            while mode == "flood":
                await response.write(b"x" * 2**20)
            if mode == "stall":
                await asyncio.Future()
            while mode == "relay" and (line := await upstream.content.readline()):
                event = json.loads(line)
                if is_jobs:
                    self.on_object(event["object"])
                if not is_jobs or self.job_watches == "relay":
                    await response.write(json.dumps(event).encode() + b"\n")
        return response


async def _relayed(request, upstream):
    response = web.StreamResponse(status=upstream.status)
    with suppress(aiohttp.ClientError, ConnectionError):
        await response.prepare(request)
        async for chunk in upstream.content.iter_any():
            await response.write(chunk)
    return response
