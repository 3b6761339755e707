"""Calls and streams to one API server, with the caller's credentials. Every failure becomes a `ClusterError`."""

import asyncio
import email.utils
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from urllib.parse import urlencode
from weakref import WeakSet

import aiohttp
from kubernetes.aio.client.configuration import Configuration
from multidict import CIMultiDict
from yarl import URL

from hub.api.keys import FIELD_MANAGER
from hub.api.model import Json
from hub.errors import ClusterError
from hub.kube.http.answers import object_in, refusal_in, too_large
from hub.kube.http.proxies import proxy_for
from hub.kube.http.retries import with_retries
from hub.kube.http.throttling import Throttling
from hub.kube.http.transport import HttpTransport, Transport
from hub.kube.http.upgrades import RawConnection, switched

CALL_SECONDS = 15
LARGEST_ANSWER = 64 * 2**20
# The hub makes several calls of its own before it answers.
_HANDSHAKE_SECONDS = 60


async def _refuse_redirects(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A worker must not be able to point the hub at another host."""
    response = await handler(request)
    if 300 <= response.status < 400:
        response.close()
        raise ClusterError("the server answered with a redirect", response.status)
    return response


async def _raise_refusals(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp's own error for a refused WebSocket leaves out what the server said."""
    response = await handler(request)
    if response.status >= 400:
        with closing(response):
            raise refusal_in(response.status, await _content(response))
    return response


class ApiConnection:
    def __init__(
        self, configuration: Configuration, headers: Sequence[tuple[str, str]] = (), transport: Transport | None = None
    ) -> None:
        self._headers = headers
        self.server = configuration.host
        configuration.proxy = configuration.proxy or proxy_for(self.server)
        # With trust_env, aiohttp looks up the proxy and ~/.netrc in a thread for every request.
        configuration.client_session_kwargs = {
            "trust_env": False,
            "read_bufsize": 2**16,
            "middlewares": (_refuse_redirects,),
        }
        self._configuration = configuration
        self._transport = transport or HttpTransport(configuration)
        self._throttling = Throttling()
        self._closed = False
        self.on_warning: Callable[[str], None] | None = None
        """Hears what the server warns of, as a webhook does when a job is created."""
        # A generator that was never started runs no `finally`, and a cancelled call reads no further.
        self._answers: WeakSet[aiohttp.ClientResponse] = WeakSet()

    async def close(self) -> None:
        self._closed = True
        for response in list(self._answers):
            response.close()
        await self._transport.close()

    async def check_ready(self) -> None:
        with self._translated():
            await (await self._send("GET", "/readyz", None, CALL_SECONDS)).read()

    async def call_once(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        seconds: float | None = None,
        accept: str = "application/json",
    ) -> Json:
        with self._translated():
            response = await self._send(method, path, query, seconds or CALL_SECONDS, body, content_type, accept)
            return object_in(await _content(response))

    call = with_retries(call_once)

    async def stream(self, path: str, query: Mapping[str, str]) -> AsyncGenerator[bytes, None]:
        """Returns once the answer has begun. It then takes as long as it takes, so the caller must close it."""
        with self._translated():
            async with asyncio.timeout(CALL_SECONDS):
                response = await self._send("GET", path, query, None, accept="application/json, */*")
        return self._chunks(response)

    @asynccontextmanager
    async def upgraded(
        self, method: str, path: str, query: Sequence[tuple[str, str]], handshake: Sequence[tuple[str, str]]
    ) -> AsyncIterator[tuple[RawConnection, list[tuple[str, str]]]]:
        """A connection that has switched to the protocol that `handshake` asks for, and the server's headers."""
        assert isinstance(self._transport, HttpTransport)
        async with AsyncExitStack() as stack:
            with self._translated():
                async with asyncio.timeout(CALL_SECONDS):
                    url = URL(self.server)
                    headers = await self._signed({"Host": url.host_port_subcomponent or ""})
                    headers.extend(handshake)
                    connection = await stack.enter_async_context(self._transport.raw_connection(url))
                    target = f"{url.raw_path.rstrip('/')}{path}?{urlencode(query)}"
                    await connection.write_head(f"{method} {target} HTTP/1.1", headers)
                    agreed = await switched(connection)
            yield connection, agreed

    @asynccontextmanager
    async def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        assert isinstance(self._transport, HttpTransport)
        url, middlewares = f"{self.server}{path}?{urlencode(query)}", (_refuse_redirects, _raise_refusals)
        async with AsyncExitStack() as stack:
            with self._translated():
                async with asyncio.timeout(_HANDSHAKE_SECONDS):
                    opening = self._transport.websocket(url, await self._signed({}), protocol, middlewares)
                    connection = await stack.enter_async_context(opening)
            if connection.protocol != protocol:
                raise ClusterError(f"the pod's cluster does not speak {protocol}, as Kubernetes has since 1.31")
            yield connection

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
        with self._translated(), closing(response):
            async for chunk in response.content.iter_any():
                yield chunk

    async def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        seconds: float | None,
        body: Json | bytes | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> aiohttp.ClientResponse:
        if self._closed:
            raise ClusterError(f"the connection to {self.server} is closed")
        self._throttling.check(method, path)
        headers = await self._signed({"Accept": accept, "Content-Type": content_type})
        url = f"{self.server}{path}?{urlencode(query)}" if query else f"{self.server}{path}"
        timeout = aiohttp.ClientTimeout(total=seconds, connect=CALL_SECONDS)
        response = await self._transport.send(method, url, headers, body, timeout)
        self._answers.add(response)
        if self.on_warning:
            for header in response.headers.getall("Warning", ()):  # Such as: 299 - "text"
                self.on_warning(email.utils.unquote(header.split(" ", 2)[-1]))
        if response.status >= 400:
            error = refusal_in(response.status, await _content(response))
            self._throttling.note(method, path, error, response.headers.get("Retry-After", ""))
            raise error
        return response

    async def _signed(self, own: Mapping[str, str]) -> CIMultiDict[str]:
        headers = CIMultiDict({**own, "User-Agent": FIELD_MANAGER})
        headers.extend(self._headers)
        if token := await self._configuration.get_api_key_with_prefix("BearerToken"):
            headers["Authorization"] = token
        return headers

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise ClusterError(f"{self.server} did not answer in time") from error
        except aiohttp.InvalidURL:
            raise ClusterError(f"cannot reach {self.server}: its URL or its proxy's is not valid") from None
        except aiohttp.ClientResponseError as error:
            # Like the one above, its text includes the proxy's URL, which may hold a password.
            raise ClusterError(f"cannot reach {self.server}: {error.message}") from error
        except (aiohttp.ClientError, ssl.SSLError, OSError) as error:
            cause = getattr(error, "certificate_error", None) or getattr(error, "os_error", None) or error
            raise ClusterError(f"cannot reach {self.server}: {str(cause) or 'connection closed'}") from error


async def _content(response: aiohttp.ClientResponse) -> bytes:
    chunks, size = [], 0
    async for chunk in response.content.iter_any():
        chunks.append(chunk)
        if (size := size + len(chunk)) > LARGEST_ANSWER:
            response.close()
            raise too_large("an answer", LARGEST_ANSWER)
    return b"".join(chunks)
