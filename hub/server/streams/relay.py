"""Passing an upgraded connection on to a pod's API server, byte for byte.

The two ends agree on the protocol between themselves, so this serves WebSocket and SPDY in every version.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from hub.api.aggregated.streams import Action
from hub.api.resources import PODS, Key
from hub.errors import ClusterError, ForbiddenError, NotFoundError
from hub.kube.client import Cluster
from hub.kube.http.upgrades import CHUNK, RawConnection
from hub.lifecycle.model.records import MANAGER
from hub.server.aggregated import failure
from hub.server.reports.attempt_pods import problem_with

_PROTOCOLS = "sec-websocket-protocol"
# No others pass in either direction, so neither side learns of the other's credentials.
_HANDSHAKE = {
    "connection",
    "upgrade",
    "sec-websocket-key",
    "sec-websocket-version",
    "sec-websocket-accept",
    _PROTOCOLS,
    "x-stream-protocol-version",
}
# How a browser, which cannot set headers on a WebSocket, sends its token.
_TOKEN_AS_PROTOCOL = "base64url.bearer.authorization.k8s.io."
_LAST_WORDS_SECONDS = 10


def require_upgrade(request: web.Request) -> None:
    protocol = request.headers.get("Upgrade", "").lower()
    if protocol not in ("websocket", "spdy/3.1") or "upgrade" not in request.headers.get("Connection", "").lower():
        raise failure(web.HTTPBadRequest, "this call must upgrade its connection to WebSocket or SPDY/3.1")


async def relay(
    request: web.Request, cluster: Cluster, worker: str, pod: Key, action: Action, query: Sequence[tuple[str, str]]
) -> web.StreamResponse:
    """Returns once either side has hung up. The caller has checked whose pod it is, and recorded the use."""
    require_upgrade(request)
    method = "GET" if request.headers["Upgrade"].lower() == "websocket" else "POST"
    try:
        async with cluster.upgraded(method, PODS.path(*pod, action), query, _handshake(request)) as (far, agreed):
            if request.transport and not request.transport.is_closing():
                await _join(RawConnection(request.transport), far, agreed)
    except ClusterError as error:
        raise _refusal(worker, action, error) from None
    # aiohttp wants a response. It finds the connection closed, and sends nothing.
    return web.Response()


def _handshake(request: web.Request) -> list[tuple[str, str]]:
    kept = [(name, value) for name, value in request.headers.items() if name.lower() in _HANDSHAKE - {_PROTOCOLS}]
    offered = [each.strip() for value in request.headers.getall(_PROTOCOLS, ()) for each in value.split(",")]
    protocols = ", ".join(each for each in offered if not each.startswith(_TOKEN_AS_PROTOCOL))
    return [*kept, ("Sec-WebSocket-Protocol", protocols)] if protocols else kept


async def _join(near: RawConnection, far: RawConnection, agreed: list[tuple[str, str]]) -> None:
    headers = CIMultiDict((name, value) for name, value in agreed if name.lower() in _HANDSHAKE)
    copies: list[asyncio.Task[None]] = []
    try:
        with suppress(OSError):
            await near.write_head("HTTP/1.1 101 Switching Protocols", headers)
            copies = [asyncio.create_task(_copy(near, far)), asyncio.create_task(_copy(far, near))]
            await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for copy in copies:
            copy.cancel()
        await asyncio.gather(near.close(), far.close())


async def _copy(source: RawConnection, target: RawConnection) -> None:
    with suppress(OSError):
        while chunk := await source.reader.read(CHUNK):
            try:
                await target.write(chunk)
            except OSError:
                # What the target sent before it hung up, such as an exit status, is still on its way back.
                await asyncio.sleep(_LAST_WORDS_SECONDS)
                return


def _refusal(worker: str, action: Action, error: ClusterError) -> web.HTTPError:
    if isinstance(error, ForbiddenError):
        remedy = (
            "An admin grants it by upgrading the hub's chart"
            if worker == MANAGER
            else f"An admin grants it by running `hub cluster add {worker}` again, with --allow-exec"
        )
        where = "The manager" if worker == MANAGER else f"Worker {worker}"
        why = f"{where} does not let the hub use {action.resource.plural}. {remedy}. It answered: {error}"
        return failure(web.HTTPForbidden, why)
    if isinstance(error, NotFoundError):
        return failure(web.HTTPNotFound, problem_with(worker, error))
    return failure(web.HTTPBadRequest if error.status == 400 else web.HTTPBadGateway, problem_with(worker, error))
