"""Passes the page's questions on to the hub's reports, as the user."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from hub.api.aggregated.reports import JOB_REPORTS, REPORTS
from hub.api.text import is_dns_label
from hub.cli.reader import explained
from hub.errors import ClusterError, ConfigError
from hub.kube.client import Cluster

_LARGEST_ANSWER = 8 * 2**20


class Reports:
    def __init__(self, manager: Cluster) -> None:
        self._manager = manager

    async def report(self, request: web.Request) -> web.Response:
        body = bytearray()
        async with aclosing(await self._open(request)) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > _LARGEST_ANSWER:
                    raise ClusterError("the answer is too large for the page; use the commands")
        return web.Response(body=bytes(body), content_type="text/plain", charset="utf-8")

    async def log(self, request: web.Request) -> web.StreamResponse:
        """Of any size. If the hub breaks off, so does this, or a download would pass for the whole log."""
        response = web.StreamResponse(headers={"Content-Type": "text/plain; charset=utf-8"})
        async with aclosing(await self._open(request)) as chunks:
            try:
                await response.prepare(request)
                async for chunk in chunks:
                    await response.write(chunk)
            except (ClusterError, ConnectionError):
                if request.transport:
                    request.transport.abort()
        return response

    async def _open(self, request: web.Request) -> AsyncGenerator[bytes, None]:
        """The path is built from its parts, so nothing else on the manager can be reached."""
        query, parts = dict(request.query), request.match_info
        query.pop("follow", None)
        if namespace := query.pop("namespace", ""):
            check_namespace(namespace)
        resource = JOB_REPORTS if "part" in parts else REPORTS
        with explained():
            return await self._manager.stream(resource.path(namespace, parts["name"], parts.get("part", "")), query)


def check_namespace(name: str) -> None:
    if not is_dns_label(name):
        rule = "which has up to 63 lower-case letters, digits and hyphens, and no hyphen at either end"
        raise ConfigError(f"“{name[:100]}” is not the name of a namespace, {rule}")
