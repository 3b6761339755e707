"""Kubernetes' verbs on one API server, with objects as raw JSON.

Every update and delete carries the UID of the object that the caller saw, so it can never hit another object
that has since taken the name.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from typing import Literal

import aiohttp

from hub.api.keys import FIELD_MANAGER
from hub.api.meta import Meta, key_of, new_object
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import ClusterError, ConflictError, NotFoundError, TooLargeError, WatchCutError
from hub.kube.http.answers import object_in, refusal, too_large
from hub.kube.http.connection import CALL_SECONDS, LARGEST_ANSWER, ApiConnection

WATCH_SECONDS = 120
_PAGE_SIZE = 500
# An API server takes no object above 3 MiB, although escapes can make its JSON longer.
LARGEST_EVENT = 8 * 2**20
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_WRITER = {"fieldManager": FIELD_MANAGER}
# Otherwise the server reads each body a second time, for warnings that nobody would see.
_UPDATER = _WRITER | {"fieldValidation": "Ignore"}


class Cluster(ApiConnection):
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
            query=_UPDATER,
            content_type="application/merge-patch+json",
        )

    async def replace_status(self, resource: Resource, seen: Meta, status: Json) -> Json:
        """Of a custom resource, if it is still as `seen`. It costs the server less than a patch."""
        manifest = new_object(resource, seen.name, seen.namespace, status=status)
        manifest["metadata"] |= {"uid": seen.uid, "resourceVersion": seen.resource_version}
        return await self.call("PUT", resource.path(*seen.key, "status"), manifest, query=_UPDATER)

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
