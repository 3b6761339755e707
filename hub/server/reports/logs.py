"""One container's log, passed on from its worker, or from what was kept."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from hub.api.model import Json
from hub.api.resources import POD_LOGS
from hub.errors import ClusterError, NotFoundError
from hub.lifecycle.objects.containers import Container
from hub.server.aggregated import failure
from hub.server.reports.attempt_pods import AttemptPods, problem_with
from hub.server.reports.lookup import Lookup
from hub.server.user_request import STATEMENT_SECONDS, UserRequest
from hub.server.user_shares import Shares
from hub.store.db.database import Database
from hub.store.rollups import containers

_HEADERS = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
_LOOK_SECONDS = 2
LOGS_PER_USER = 60
_LOGS_IN_ALL = 400


class Logs:
    def __init__(self, database: Database, lookup: Lookup, pods: AttemptPods) -> None:
        self._database = database
        self._lookup = lookup
        self._pods = pods
        self._shares = Shares("logs open", LOGS_PER_USER, _LOGS_IN_ALL)

    async def log(self, request: UserRequest) -> web.StreamResponse:
        with self._shares.one_of(request.viewer.name):
            async with request.viewer.turn():
                await request.viewer.require("get", POD_LOGS, request.namespace)
                workload, attempt = await self._lookup.subject(request)
            if attempt is None:
                raise failure(web.HTTPNotFound, "the job has not run yet")
            return await self._log(request, workload, attempt)

    async def _log(self, request: UserRequest, workload: Json, attempt: Json) -> web.StreamResponse:
        lines = request.number("tail", 0, 10**9)
        options = {flag: "true" for flag in ("follow", "previous", "timestamps") if request.flag(flag)}
        options |= {} if lines is None else {"tailLines": str(lines)}
        if seconds := request.number("seconds", 1, 10**10):
            options["sinceSeconds"] = str(seconds)
        async with self._pods.seen(workload, attempt) as seen:
            if seen.problem and not seen.containers:
                raise failure(web.HTTPBadGateway, seen.problem)
            # Only a container of this attempt, whatever else the hub's account could read there.
            container = _named(request, seen.containers)
            try:
                chunks = await seen.pods.log(container, options) if seen.pods else None
            except NotFoundError:
                container, chunks = _named(request, await self._pods.kept(attempt)), None
            except ClusterError as error:
                raise failure(web.HTTPBadGateway, problem_with(attempt["worker"], error)) from None
            if chunks:
                return await relayed_log(request.http, chunks)
        return web.Response(body=(await self._kept(request, attempt, container, lines)).encode(), headers=_HEADERS)

    async def _kept(self, request: UserRequest, attempt: Json, container: Container, lines: int | None) -> str:
        if request.flag("previous"):
            raise failure(web.HTTPNotFound, "only the log of a container's last run is kept")
        if not container.has_log:
            raise failure(web.HTTPNotFound, container.message or "the container never started")
        async with self._database.aside(STATEMENT_SECONDS) as transaction:
            tail = await containers.tail(transaction, attempt["id"], container)
        if lines is None:
            return tail
        return "".join(f"{line}\n" for line in tail.removesuffix("\n").split("\n")[-lines:]) if lines and tail else ""


def _named(request: UserRequest, listed: list[Container]) -> Container:
    pod, name = request.text("pod"), request.text("container")
    if found := [each for each in listed if (each.pod, each.name) == (pod, name)]:
        return found[0]
    raise failure(web.HTTPNotFound, f'the attempt has no container "{name}" in a pod "{pod}"')


async def relayed_log(request: web.Request, chunks: AsyncGenerator[bytes, None]) -> web.StreamResponse:
    """If the worker breaks off, so does this, or the reader would take the log for complete."""
    response = web.StreamResponse(headers=_HEADERS)

    async def copy() -> None:
        async with aclosing(chunks):
            await response.prepare(request)
            async for chunk in chunks:
                await response.write(chunk)

    copying = asyncio.create_task(copy())
    try:
        # Nothing else would say that the reader of a silent log has gone.
        while not copying.done() and request.transport and not request.transport.is_closing():
            await asyncio.wait([copying], timeout=_LOOK_SECONDS)
    finally:
        copying.cancel()
        await asyncio.wait([copying])
    if (copying.cancelled() or copying.exception()) and request.transport:
        request.transport.abort()
    return response
