"""Writes that are planned first, so that all can be rehearsed before one is made.

Each holds only for the object as it was read. If someone else has written meanwhile, the plan is made again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import KUBE_SYSTEM, MULTIKUEUE_CLUSTERS, NAMESPACES, Resource
from hub.errors import ClusterError, ConflictError, NotFoundError, RefusalKind
from hub.kube.client import Cluster

T = TypeVar("T")

replanned = retry(
    retry=retry_if_exception_type(ConflictError), stop=stop_after_attempt(5), wait=wait_random(0, 0.2), reraise=True
)
_POLL_SECONDS = 0.1


class Verb(StrEnum):
    CREATE = "created"
    CONFIGURE = "configured"
    DELETE = "deleted"
    KEEP = "unchanged"


@dataclass(frozen=True)
class PlannedWrite:
    verb: Verb
    resource: Resource
    subject: Json = field(repr=False)
    """The object to create, or the one that was read."""
    patch: Json = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"{self.resource.kind} {key_of(self.subject)}"


Report = Callable[[str, PlannedWrite], None]


@dataclass(frozen=True)
class Side:
    """The manager or the worker."""

    role: str
    cluster: Cluster
    report: Report

    async def identity(self) -> str:
        try:
            return str((await self.cluster.call("GET", NAMESPACES.path(*KUBE_SYSTEM)))["metadata"]["uid"])
        except ClusterError as error:
            raise ClusterError(f"cannot identify the {self.role}: {error}. Check its context") from None

    async def rehearse(self, changes: Iterable[PlannedWrite], *, in_sequence: bool = False) -> None:
        """`in_sequence` if one may need a namespace or a role that an earlier one makes."""
        for change in changes:
            with suppress(NotFoundError) if in_sequence else nullcontext():
                await self._send(change, dry_run=True)

    async def make(self, changes: Iterable[PlannedWrite]) -> None:
        for change in changes:
            await self._send(change, dry_run=False)
            self.report(self.role, change)

    async def _send(self, change: PlannedWrite, *, dry_run: bool) -> None:
        key, metadata, call = key_of(change.subject), change.subject["metadata"], self.cluster.call
        guard = {name: metadata.get(name) for name in ("uid", "resourceVersion")}
        path, query = change.resource.path(*key), {"dryRun": "All"} if dry_run else {}
        try:
            if change.verb is Verb.CREATE:
                await call("POST", change.resource.path(key.namespace), change.subject, query=query)
            elif change.verb is Verb.CONFIGURE:
                patch = change.patch | {"metadata": change.patch.get("metadata", {}) | guard}
                await call("PATCH", path, patch, query=query, content_type="application/merge-patch+json")
            elif change.verb is Verb.DELETE:
                # The hub may write a worker's status at any time. A delete with a body takes its options from there.
                guard = {"uid": guard["uid"]} if change.resource is MULTIKUEUE_CLUSTERS else guard
                with suppress(NotFoundError):
                    await call("DELETE", path, {"preconditions": guard, "dryRun": list(query.values())})
        except ClusterError as error:
            then = "" if dry_run else ". Repeat the command to go on from here"
            if error.kind is RefusalKind.HUB_WEBHOOK_DOWN:
                then = f". Check that `hub serve` runs{then}"
            message = f"{change} cannot be {change.verb} on the {self.role}: {error}{then}"
            raise type(error)(message, error.status) from None


async def require_hub(manager: Cluster) -> None:
    if not await manager.serves(MULTIKUEUE_CLUSTERS):
        raise ClusterError(f"{manager.server} has no hub; check the manager's context, or run `hub install`")


async def polled(read: Callable[[], Awaitable[T]], is_final: Callable[[T], object], seconds: float) -> T:
    """The first value that is final, or the last one read."""
    clock = asyncio.get_running_loop().time
    began = clock()
    while True:
        value, waited = await read(), clock() - began
        if is_final(value) or waited >= seconds:
            return value
        await asyncio.sleep(_POLL_SECONDS + waited / 20)
