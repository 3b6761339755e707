"""The connections to one API server. Once `close` has returned, none of their sockets is open."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, Protocol

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from python_socks import ProxyError
from python_socks.async_.asyncio import Proxy
from yarl import URL

from hub.kube.http.tls import as_lenient_as_kubectl
from hub.kube.http.upgrades import RawConnection

# Calls are bounded where they are made. This leaves room beside them for watches, and for logs that are followed.
_MOST_CONNECTIONS = 256
_GOODBYE_SECONDS = 1


class Transport(Protocol):
    """All by which a client reaches its cluster."""

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: object, limits: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse: ...

    async def close(self) -> None: ...


class HttpTransport(RESTClientObject):
    proxy: str | None

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        as_lenient_as_kubectl(self.ssl_context)
        self._socks_proxy = None
        if self.proxy and self.proxy.startswith("socks5://"):
            self._socks_proxy, self.proxy = self.proxy, None

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: object, limits: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        answer = await self.request(method, url, headers, body, _request_timeout=limits)  # type: ignore[no-untyped-call]
        response: aiohttp.ClientResponse = answer.response
        return response

    @asynccontextmanager
    async def raw_connection(self, url: URL) -> AsyncIterator[RawConnection]:
        """Through the same proxy and with the same TLS as a call, but with nothing sent on it yet."""
        request = aiohttp.ClientRequest("GET", url, loop=asyncio.get_running_loop(), **self._route())
        async with self._create_connector() as connector:
            with closing(await connector.connect(request, [], aiohttp.ClientTimeout())) as connection:
                if connection.transport is None:
                    raise ConnectionResetError("connection closed")
                # A stream can be silent for hours, and nothing else would notice that its server has vanished.
                connection.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                raw = RawConnection(connection.transport)
                try:
                    yield raw
                finally:
                    raw.abort()

    @asynccontextmanager
    async def websocket(
        self, url: str, headers: Mapping[str, str], protocol: str, middlewares: Sequence[aiohttp.ClientMiddlewareType]
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        async with aiohttp.ClientSession(connector=self._create_connector(), middlewares=middlewares) as session:
            connection = await session.ws_connect(url, headers=headers, protocols=[protocol], **self._route())
            try:
                yield connection
            finally:
                with suppress(TimeoutError):  # The goodbye queues behind whatever the other side has not read.
                    async with asyncio.timeout(_GOODBYE_SECONDS):
                        await connection.close()

    def _route(self) -> dict[str, Any]:
        proxy = URL(self.proxy) if self.proxy else None
        return {"proxy": proxy, "server_hostname": self.configuration.tls_server_name or None}

    def _create_connector(self) -> aiohttp.TCPConnector:
        if self._socks_proxy:
            return _SocksConnector(self._socks_proxy, self.ssl_context)
        return _Connector(limit=_MOST_CONNECTIONS, ssl=self.ssl_context)


class _Connector(aiohttp.TCPConnector):
    """aiohttp forgets the connection of a cancelled call while it still waits for the server to end TLS."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._open: dict[asyncio.Future[None], asyncio.Transport] = {}

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        closed = None if connection.protocol is None else connection.protocol.closed
        if closed and connection.transport and closed not in self._open:
            self._open[closed] = connection.transport
            closed.add_done_callback(self._forget)
        return connection

    async def close(self, *, abort_ssl: bool = False) -> None:
        for transport in self._open.values():
            transport.abort()
        await super().close(abort_ssl=abort_ssl)
        if self._open:
            await asyncio.wait(self._open)

    def _forget(self, closed: asyncio.Future[None]) -> None:
        del self._open[closed]
        if not closed.cancelled():
            closed.exception()  # Whoever was using the connection has had its own error.


class _SocksConnector(_Connector):
    """The proxy resolves the server's name, which may be known only behind it."""

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        super().__init__(limit=_MOST_CONNECTIONS)
        self._url = url
        self._tls = tls

    async def _create_connection(self, req: aiohttp.ClientRequest, *unused: Any, **more: Any) -> ResponseHandler:
        host, port = req.url.raw_host or "", req.url.port or 443
        try:
            tunnel = await Proxy.from_url(self._url, rdns=True).connect(host, port)
        except ProxyError as error:
            raise ConnectionError(f"its SOCKS proxy says: {error}") from None
        except ValueError:  # Its text may quote a password.
            raise ConnectionError("its proxy's URL is not of the form socks5://HOST:PORT") from None
        _, protocol = await asyncio.get_running_loop().create_connection(
            self._factory, sock=tunnel, ssl=self._tls, server_hostname=req.server_hostname or host
        )
        return protocol
