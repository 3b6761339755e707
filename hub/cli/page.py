"""Serving the web page on loopback, and passing its requests on to the hub's reports as the user.

Other sites' pages and other users of the machine can reach the port too. So a report needs a secret that only
the printed address has, in a header that no other origin may set, under a Host that no foreign name can have.
"""

import html
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from hub.api.aggregated.reports import JOB_REPORTS, REPORTS
from hub.cli.reader import explained
from hub.errors import ClusterError, ConfigError
from hub.kube.client import Cluster

_LOOPBACK = "127.0.0.1"
_FILES = Path(__file__).with_name("web")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_LARGEST_ANSWER = 8 * 2**20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@asynccontextmanager
async def serving(manager: Cluster, port: int, settings: Mapping[str, str | None]) -> AsyncIterator[str]:
    """Yields the address. The secret is in its fragment, which a browser sends nowhere."""
    secret = secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise ConfigError(f"cannot listen on {_LOOPBACK}:{port}: {os.strerror(error.errno or 0)}") from None
    runner = web.AppRunner(_app(manager, secret, settings), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/#key={secret}"
    finally:
        await runner.cleanup()


@contextmanager
def open_in_browser(url: str) -> Iterator[None]:
    """By way of a file that only the user can read, since anyone can read the browser's command line."""
    with tempfile.NamedTemporaryFile("w", prefix="hub-ui-", suffix=".html") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        file.flush()
        if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
            threading.Thread(target=webbrowser.open, args=[Path(file.name).as_uri()], daemon=True).start()
        yield


def _app(manager: Cluster, secret: str, settings: Mapping[str, str | None]) -> web.Application:
    files = {path.relative_to(_FILES).as_posix(): path for path in _FILES.rglob("*") if path.suffix in _TYPES}
    contents = {name: (path.read_bytes(), _TYPES[path.suffix]) for name, path in files.items()}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if host.partition(":")[0] not in (_LOOPBACK, "localhost"):
            return _refusal(403, "this page answers only as 127.0.0.1 or localhost")
        if request.path.startswith("/api/"):
            if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
                return _refusal(403, "this page does not answer other sites")
            if not secrets.compare_digest(
                request.headers.get("X-Hub-Key", "").encode(errors="replace"), secret.encode()
            ):
                return _refusal(403, "this tab has no valid key; open the address that `hub ui` printed")
        return await handler(request)

    async def secure(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    async def file(request: web.Request) -> web.Response:
        if (found := contents.get(request.match_info["name"] or "index.html")) is None:
            return _refusal(404, "there is no such file")
        return web.Response(body=found[0], content_type=found[1], charset="utf-8")

    async def read_settings(request: web.Request) -> web.Response:
        return web.json_response({**settings, "server": manager.server})

    async def report(request: web.Request) -> web.Response:
        """The path is built from its parts, so nothing else on the manager can be reached."""
        query, parts = dict(request.query), request.match_info
        resource = JOB_REPORTS if "part" in parts else REPORTS
        path = resource.path(query.pop("namespace", ""), parts["name"], parts.get("part", ""))
        query.pop("follow", None)
        try:
            body = await _read(manager, path, query)
        except ClusterError as error:
            return _refusal(error.status if error.status >= 400 else 502, str(error))
        return web.Response(body=body, content_type="text/plain", charset="utf-8")

    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(secure)
    app.router.add_get("/api/settings", read_settings)
    app.router.add_get("/api/reports/{name:[a-z]+}", report)
    app.router.add_get("/api/jobs/{name}/{part:[a-z]+}", report)
    app.router.add_get("/{name:.*}", file)
    return app


async def _read(manager: Cluster, path: str, query: dict[str, str]) -> bytes:
    body = bytearray()
    with explained():
        async with aclosing(await manager.stream(path, query)) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > _LARGEST_ANSWER:
                    raise ClusterError("the answer is too large for the page; use the commands")
    return bytes(body)


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"message": message}, status=status)
