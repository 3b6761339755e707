"""Serving the web page on loopback."""

import html
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from aiohttp import web

from hub.cli.page.actions import ACTIONS, Actions
from hub.cli.page.guard import LOOPBACK, add_headers, errors_as_refusals, guard, refusal
from hub.cli.page.reports import Reports
from hub.errors import ConfigError
from hub.kube.client import Cluster

_FILES = Path(__file__).parent.with_name("web")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@asynccontextmanager
async def serving(manager: Cluster, port: int, settings: Mapping[str, str | None]) -> AsyncIterator[str]:
    """Yields the address. The secret is in its fragment, which a browser sends nowhere."""
    secret = secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ConfigError(f"cannot listen on {LOOPBACK}:{port}: {os.strerror(error.errno or 0)}") from None
    runner = web.AppRunner(_app(manager, secret, settings), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/#key={secret}"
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

    async def file(request: web.Request) -> web.Response:
        if (found := contents.get(request.match_info["name"] or "index.html")) is None:
            return refusal(404, "there is no such file")
        return web.Response(body=found[0], content_type=found[1], charset="utf-8")

    async def read_settings(request: web.Request) -> web.Response:
        return web.json_response({**settings, "server": manager.server})

    reports = Reports(manager)
    app = web.Application(middlewares=[guard(secret), errors_as_refusals])
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/api/settings", read_settings)
    app.router.add_get("/api/reports/{name:[a-z]+}", reports.report)
    app.router.add_get("/api/jobs/{name}/{part:log}", reports.log)
    app.router.add_get("/api/jobs/{name}/{part:[a-z]+}", reports.report)
    app.router.add_post(f"/api/actions/{{action:{'|'.join(ACTIONS)}}}", Actions(manager).act)
    app.router.add_get("/{name:.*}", file)
    return app
