"""Informers on kinds whose CRDs come and go, and whose trouble must not hold up any other kind."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

import structlog

from hub.api.resources import Resource
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.kube.discovery import Presence, confirmed_presences, presences
from hub.kube.informer import Informer

log = structlog.get_logger()

BUSY_SECONDS = 5
"""How long such a kind may answer 429, as it does for good while its conversion webhook is down."""
_POLL_SECONDS = 2


class OptionalInformers:
    def __init__(
        self,
        cluster: Cluster,
        informers: Iterable[Informer[Any]],
        on_readability: Callable[[Resource], None] = lambda resource: None,
        on_late: Callable[[Resource], None] = lambda resource: None,
    ) -> None:
        """`on_readability` hears when a kind can be read again or no longer. `on_late`: at first it could not be."""
        self._cluster = cluster
        self._informers = {informer.resource: informer for informer in informers}
        self._on_readability = on_readability
        self._on_late = on_late
        self._watched: set[Resource] = set()
        self._emptied: set[Resource] = set()
        self._never_read: set[Resource] = set()
        self.unknown: dict[Resource, str] = {}
        """Why a kind cannot be read, so that its cache says nothing."""

    async def open(self) -> None:
        for resource, presence in (await confirmed_presences(self._cluster, self._informers)).items():
            self._note(resource, await self._open(resource, presence))
        self._never_read = set(self.unknown)

    async def follow(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            for resource in self._watched:
                tasks.create_task(self._follow(resource))
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                with suppress(ClusterError):
                    for resource, presence in (await self._news()).items():
                        self._note(resource, await self._open(resource, presence))
                        if resource in self._watched:
                            tasks.create_task(self._follow(resource))

    def _note(self, resource: Resource, trouble: str | None) -> None:
        if trouble == self.unknown.get(resource):
            return
        if trouble:
            log.warning("cannot read a kind", kind=resource.kind, error=trouble)
            self.unknown[resource] = trouble
        else:
            if resource in self._never_read:
                self._on_late(resource)
            del self.unknown[resource]
        self._on_readability(resource)

    async def _news(self) -> dict[Resource, Presence]:
        found = await presences(self._cluster, self._informers.keys() - self._watched)
        gone = [r for r, presence in found.items() if presence is Presence.ABSENT and r not in self._emptied]
        present = {r: presence for r, presence in found.items() if presence is not Presence.ABSENT}
        return present | await confirmed_presences(self._cluster, gone)

    async def _open(self, resource: Resource, presence: Presence) -> str | None:
        """Returns why it cannot be read. The cache then stays as it was."""
        self._emptied.discard(resource)
        if presence is Presence.OTHER_VERSIONS:
            return f"it is not served as {resource.api_version}"
        if presence is Presence.ABSENT:
            self._informers[resource].clear()
            self._emptied.add(resource)
            return None
        try:
            await self._informers[resource].open(BUSY_SECONDS)
        except ClusterError as error:
            return str(error)
        self._watched.add(resource)
        return None

    async def _follow(self, resource: Resource) -> None:
        try:
            await self._informers[resource].follow()
        except ClusterError as error:
            log.warning("watch broke", resource=resource.plural, error=str(error))
        self._watched.discard(resource)
