"""Calls to one API server, as raw JSON.

Every failure becomes a `ClusterError`. Every update and delete carries the UID of the object
that the caller saw, so it can never hit another object that has since taken the name.
"""

import asyncio
import email.utils
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from typing import Any, Literal, ParamSpec
from urllib.parse import urlencode
from weakref import WeakSet

import aiohttp
from kubernetes.aio.client.configuration import Configuration
from multidict import CIMultiDict
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt
from yarl import URL

from hub.api.keys import FIELD_MANAGER
from hub.api.meta import Meta, key_of, new_object
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import ClusterError, ConflictError, NotFoundError, TooLargeError, WatchCutError
from hub.kube.http.answers import object_in, refusal, refusal_in, too_large
from hub.kube.http.proxies import proxy_for
from hub.kube.http.throttling import Throttling
from hub.kube.http.transport import HttpTransport, Transport
from hub.kube.http.upgrades import RawConnection, switched

P = ParamSpec("P")

CALL_SECONDS = 15
WATCH_SECONDS = 120
# The hub makes several calls of its own before it answers.
_HANDSHAKE_SECONDS = 60
_PAGE_SIZE = 500
# A call that is asked to wait longer fails, and its caller decides whether to wait.
_LONGEST_PAUSE_SECONDS = 2
LARGEST_ANSWER = 64 * 2**20
# An API server takes no object above 3 MiB, although escapes can make its JSON longer.
LARGEST_EVENT = 8 * 2**20
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_WRITER = {"fieldManager": FIELD_MANAGER}


def _is_passing(error: BaseException) -> bool:
    """Overload, or a kept-alive connection that the server had closed. Time-outs are not retried."""
    if not isinstance(error, ClusterError):
        return False
    dropped = isinstance(error.__cause__, aiohttp.ServerDisconnectedError | ConnectionResetError)
    return (dropped or error.status in (429, 500, 503)) and error.retry_after <= _LONGEST_PAUSE_SECONDS


def pause_for(state: RetryCallState) -> float:
    """For tenacity, after a `ClusterError`."""
    error = state.outcome and state.outcome.exception()
    return pause_after(error) if isinstance(error, ClusterError) else 0


def pause_after(error: ClusterError) -> float:
    return error.retry_after + 0.15


def _with_retries(call: Callable[P, Coroutine[Any, Any, Json]]) -> Callable[P, Coroutine[Any, Any, Json]]:
    """Three tries. The first is made without tenacity, which would add a third to the cost of every call."""
    again = retry(retry=retry_if_exception(_is_passing), stop=stop_after_attempt(2), wait=pause_for, reraise=True)

    async def patient(*arguments: P.args, **options: P.kwargs) -> Json:
        try:
            return await call(*arguments, **options)
        except ClusterError as error:
            if not _is_passing(error):
                raise
            pause = pause_after(error)
        await asyncio.sleep(pause)
        return await again(call)(*arguments, **options)

    return patient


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


class Cluster:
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

    def twin(self) -> "Cluster":
        """With connections of its own."""
        return Cluster(self._configuration, self._headers)

    async def get(self, resource: Resource, key: Key) -> Json | None:
        try:
            return await self.call("GET", resource.path(*key))
        except NotFoundError:
            return None

    async def metadata(self, resource: Resource, key: Key) -> Meta | None:
        """The server leaves out all else, such as a Secret's data."""
        try:
            return Meta.of(await self.call("GET", resource.path(*key), accept=_METADATA_ONLY))
        except NotFoundError:
            return None
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ClusterError("the server's answer is not a Kubernetes object") from None

    async def pages(
        self, resource: Resource, namespace: str = "", selectors: Mapping[str, str] | None = None
    ) -> AsyncIterator[Json]:
        """A consistent list, one page at a time. The server works on the next while the caller reads this one."""
        query, size = dict(selectors or {}), _PAGE_SIZE

        async def fetch() -> Json:
            nonlocal size
            try:
                return await self.call("GET", resource.path(namespace), query=query | {"limit": str(size)})
            except TooLargeError:
                if size < _PAGE_SIZE:
                    raise
                size = LARGEST_ANSWER // LARGEST_EVENT
                return await fetch()

        page = await fetch()
        while token := page["metadata"].get("continue"):
            query["continue"] = token
            following = asyncio.create_task(fetch())
            # If the caller gives up first, nobody reads its error.
            following.add_done_callback(lambda task: task.cancelled() or task.exception())
            try:
                await asyncio.sleep(0)
                yield page
                page = await following
            finally:
                following.cancel()
        yield page

    async def each(
        self, resource: Resource, namespace: str = "", selectors: Mapping[str, str] | None = None
    ) -> AsyncIterator[Json]:
        async for page in self.pages(resource, namespace, selectors):
            for item in page["items"] or ():
                yield item

    async def listed(
        self, resource: Resource, namespace: str = "", selectors: Mapping[str, str] | None = None
    ) -> list[Json]:
        return [item async for item in self.each(resource, namespace, selectors)]

    async def create(self, resource: Resource, manifest: Json, *, strict: bool = False, dry_run: bool = False) -> Json:
        """With `strict`, an unknown field is refused and not dropped."""
        path = resource.path(manifest["metadata"].get("namespace", ""))
        query = _WRITER | ({"fieldValidation": "Strict"} if strict else {}) | ({"dryRun": "All"} if dry_run else {})
        return await self.call("POST", path, manifest, query=query)

    async def apply(self, resource: Resource, manifest: Json) -> Json:
        """Server-side apply, for objects that only the hub writes. It carries no UID."""
        return await self.call(
            "PATCH",
            resource.path(*key_of(manifest)),
            manifest,
            query=_WRITER | {"force": "true"},
            content_type="application/apply-patch+yaml",
        )

    async def patch(
        self,
        resource: Resource,
        seen: Meta,
        changes: Json,
        subresource: str = "",
        *,
        if_unchanged: bool = True,
    ) -> Json:
        """A merge patch. With `if_unchanged` it fails unless the object is still as `seen`."""
        guard = {"uid": seen.uid} | ({"resourceVersion": seen.resource_version} if if_unchanged else {})
        return await self.call(
            "PATCH",
            resource.path(*seen.key, subresource),
            changes | {"metadata": changes.get("metadata", {}) | guard},
            query=_WRITER,
            content_type="application/merge-patch+json",
        )

    async def replace_status(self, resource: Resource, seen: Meta, status: Json) -> Json:
        """Of a custom resource, if it is still as `seen`. It costs the server less than a patch."""
        manifest = new_object(resource, seen.name, seen.namespace, status=status)
        manifest["metadata"] |= {"uid": seen.uid, "resourceVersion": seen.resource_version}
        return await self.call("PUT", resource.path(*seen.key, "status"), manifest, query=_WRITER)

    async def delete(
        self,
        resource: Resource,
        seen: Meta,
        propagation: Literal["Foreground", "Background"] = "Background",
        grace_seconds: int | None = None,
        *,
        if_unchanged: bool = False,
    ) -> None:
        """Succeeds also when the object is gone already. With `if_unchanged`, one that is not as `seen` stays."""
        options = {
            "propagationPolicy": propagation,
            "preconditions": {"uid": seen.uid} | ({"resourceVersion": seen.resource_version} if if_unchanged else {}),
            "gracePeriodSeconds": grace_seconds,
        }
        try:
            await self.call("DELETE", resource.path(*seen.key), options)
        except (NotFoundError, ConflictError):
            return

    async def serves(self, resource: Resource) -> bool:
        return resource.plural in await self.plurals(resource)

    async def plurals(self, beside: Resource) -> set[str]:
        """All that its version of its group has."""
        try:
            return {entry["name"] for entry in (await self.call("GET", beside.root)).get("resources", ())}
        except NotFoundError:
            return set()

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

    call = _with_retries(call_once)

    async def watch(
        self, resource: Resource, namespace: str, selectors: Mapping[str, str], version: str
    ) -> AsyncIterator[Json]:
        """Returns once the watch is open. The server ends it in time; if it does not, that is a failure."""
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_SECONDS),
            **selectors,
        }
        with self._translated():
            response = await self._send("GET", resource.path(namespace), query, WATCH_SECONDS + CALL_SECONDS)
        return self._events(response)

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

    async def _events(self, response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
        with self._translated():
            try:
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    if len(rest) > LARGEST_EVENT:
                        raise too_large("an object", LARGEST_EVENT)
                    for line in lines:
                        event = object_in(line)
                        if event.get("type") == "ERROR":
                            raise refusal(event["object"].get("code", 500), event["object"])
                        yield event
            except (aiohttp.ClientPayloadError, aiohttp.ClientOSError, ConnectionError, ssl.SSLError) as error:
                raise WatchCutError(f"the connection to {self.server} was closed during a watch") from error
            finally:
                response.close()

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
