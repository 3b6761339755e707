"""Checks a submission's manifests and sends them to the hub, part by part."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_fixed

from hub.api.aggregated.backlog import PARTS
from hub.cli.backlog.manifests import Manifest, as_json
from hub.cli.reader import PATIENCE_SECONDS
from hub.errors import (
    ClusterError,
    ConfigError,
    ConflictError,
    ForbiddenError,
    HubError,
    InvalidObjectError,
    RefusalKind,
)
from hub.kube.client import Cluster
from hub.kube.schemas import Schema

_MOST_ITEMS = 1000
_MOST_BYTES = 2 * 2**20
_PARTS_AT_ONCE = 2
# The client library would encode a body again if its type said JSON.
_ENCODED = "application/octet-stream"
_ANSWER_SECONDS = 55
_PART_PATIENCE_SECONDS = 60


@dataclass
class Receipt:
    jobs: int = 0
    is_repeat: bool = False
    max_running: int | None = None
    namespaces: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)


class _Item(NamedTuple):
    manifest: Manifest
    encoded: bytes


class Upload:
    def __init__(
        self,
        manager: Cluster,
        name: str,
        fingerprint: str,
        namespace: str,
        *,
        only_there: bool,
        max_running: int | None,
    ) -> None:
        """Manifests without a namespace get this one."""
        self._manager = manager
        self._identity = {"submission": name, "namespace": namespace, "fingerprint": fingerprint}
        self._namespace = namespace
        self._only_there = only_there
        self._schemas: dict[tuple[str, str], Schema] = {}
        self._path = PARTS.path()
        self._last_form = b""
        self._receipt = Receipt(max_running=max_running)

    async def send(self, manifests: Iterator[Manifest], show: Callable[[int, float], None], count: int = 0) -> Receipt:
        """`count` is that of the manifests, if it is known."""
        try:
            status = await self._post()
        except ForbiddenError:  # Their role may be bound in one namespace only.
            self._path = PARTS.path(self._namespace)
            status = await self._post()
        if status["complete"]:
            return Receipt(status["received"], is_repeat=True, max_running=status.get("maxRunning"))
        if count - status["received"] > (room := status.get("room", count)):
            raise ConfigError(f"backlog.maxJobsPerUser leaves you room for {room:,} more jobs. Nothing was submitted")
        try:
            await self._send_all(manifests, status["received"], show)
        except (InvalidObjectError, ConfigError) as error:
            with suppress(ClusterError):  # The hub would drop it in a day, and shows none of it meanwhile.
                await self._post(abandon=True)
            raise InvalidObjectError(f"{error}. Nothing was submitted") from None
        return self._receipt

    async def _send_all(self, manifests: Iterator[Manifest], stored: int, show: Callable[[int, float], None]) -> None:
        """While this reads one part, the hub checks the one before and stores the one before that."""
        first, sending = 0, deque[asyncio.Task[None]]()
        errors: list[BaseException] = []
        try:
            async for part in self._parts(manifests):
                if first == 0:
                    await self._try_out(part[0].manifest)
                if len(sending) == _PARTS_AT_ONCE:
                    await sending[0]
                    sending.popleft()
                if first + len(part) > stored:
                    sending.append(asyncio.create_task(self._send_part(first, part, sending[-1] if sending else None)))
                first += len(part)
                show(first, part[-1].manifest.progress)
        except HubError as error:
            errors.append(error)
        # The first bad manifest is what to report. It also makes other parts fail.
        if errors := [*filter(None, await asyncio.gather(*sending, return_exceptions=True)), *errors]:
            raise min(errors, key=lambda error: not isinstance(error, InvalidObjectError))
        if first == 0:
            raise ConfigError("there is no manifest to submit")
        self._require(
            await self._post(first=first, last=True, maxRunning=self._receipt.max_running), first, is_last=True
        )
        self._receipt.jobs = first

    async def _parts(self, manifests: Iterator[Manifest]) -> AsyncIterator[list[_Item]]:
        part: list[_Item] = []
        size = 0
        for manifest in manifests:
            try:
                part.append(_Item(manifest, await self._checked(manifest.content)))
            except InvalidObjectError as error:
                raise InvalidObjectError(f"{manifest.place}: {error}") from None
            size += len(part[-1].encoded)
            if len(part) == _MOST_ITEMS or size > _MOST_BYTES:
                yield part
                part, size = [], 0
            elif len(part) % 50 == 1:
                await asyncio.sleep(0)  # Lets the part before go out.
        if part:
            yield part

    async def _checked(self, content: dict[str, Any]) -> bytes:
        kind, metadata = (content["apiVersion"], content["kind"]), content["metadata"]
        if kind not in self._schemas:
            self._schemas[kind] = await Schema.of(self._manager, *kind)
        namespace = metadata["namespace"] = str(metadata.get("namespace") or self._namespace)
        if self._only_there and namespace != self._namespace:
            raise InvalidObjectError(f"its namespace is {namespace}, and --namespace says {self._namespace}")
        self._receipt.namespaces[namespace] = None
        encoded = as_json(content)
        if len(encoded) > _MOST_BYTES:
            raise InvalidObjectError("it is larger than 1 MiB")
        # One that differs from the last only in its digits has the same fields and types.
        if (form := encoded.translate(None, b"0123456789")) != self._last_form:
            self._schemas[kind].check(content)
            self._last_form = form
        return encoded

    async def _try_out(self, manifest: Manifest) -> None:
        """The submission's one dry run, as the user, so that the manager's own policies have their say."""
        content = manifest.content
        path = self._schemas[content["apiVersion"], content["kind"]].resource.path(content["metadata"]["namespace"])
        fresh = content | {"metadata": content["metadata"] | {"resourceVersion": None, "uid": None}}
        try:
            await self._manager.call("POST", path, fresh, query={"dryRun": "All", "fieldValidation": "Strict"})
        except ClusterError as error:
            if error.kind is RefusalKind.QUOTA_EXCEEDED:
                self._receipt.warnings[f"its jobs wait for the namespace's ResourceQuota: {error}"] = None
            elif error.refused or isinstance(error, ConflictError):
                raise InvalidObjectError(f"{manifest.place}: {error}") from None
            else:
                raise

    async def _send_part(self, first: int, part: list[_Item], earlier: asyncio.Task[None] | None) -> None:
        items = [orjson.Fragment(item.encoded) for item in part]
        status = await self._post(first=first, items=items)
        if earlier and status.get("received", first) < first:  # It has overtaken that one.
            await earlier
            status = await self._post(first=first, items=items)
        if rejected := status.get("rejected"):
            raise InvalidObjectError(f"{part[rejected['number'] - first].manifest.place}: {rejected['message']}")
        self._require(status, first + len(part), is_last=False)
        self._receipt.warnings |= dict.fromkeys(status["warnings"])

    def _require(self, status: dict[str, Any], received: int, *, is_last: bool) -> None:
        if status["received"] < received or (is_last and not status["complete"]):
            raise ClusterError("the hub no longer has the earlier parts of the submission")

    async def _post(self, **spec: object) -> dict[str, Any]:
        """Every part is safe to repeat."""
        body = orjson.dumps({"apiVersion": PARTS.api_version, "kind": PARTS.kind, "spec": self._identity | spec})
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda e: isinstance(e, ClusterError) and (not e.status or e.status >= 429)),
            stop=stop_after_delay(
                _PART_PATIENCE_SECONDS if spec.get("items") or spec.get("last") else PATIENCE_SECONDS
            ),
            wait=wait_fixed(1),
            reraise=True,
        )
        answer: dict[str, Any] = await retrying(
            self._manager.call_once, "POST", self._path, body, content_type=_ENCODED, seconds=_ANSWER_SECONDS
        )
        return dict(answer["status"])
