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

_POLL_SECONDS = 2


class OptionalInformers:
    def __init__(
        self, cluster: Cluster, informers: Iterable[Informer[Any]], on_late: Callable[[Resource], None] = lambda r: None
    ) -> None:
        """`on_late` hears of a kind that could not be read at first, once it can."""
        self._cluster = cluster
        self._informers = {informer.resource: informer for informer in informers}
        self._on_late = on_late
        self._watched: set[Resource] = set()
        self._emptied: set[Resource] = set()
        self.unknown: dict[Resource, str] = {}
        """Why a kind has never been read, so that its empty cache says nothing."""

    async def open(self) -> None:
        for resource, presence in (await confirmed_presences(self._cluster, self._informers)).items():
            if trouble := await self._open(resource, presence):
                self.unknown[resource] = trouble

    async def follow(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            for resource in self._watched:
                tasks.create_task(self._follow(resource))
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                with suppress(ClusterError):
                    for resource, presence in (await self._news()).items():
                        if not await self._open(resource, presence) and resource in self.unknown:
                            del self.unknown[resource]
                            self._on_late(resource)
                        if resource in self._watched:
                            tasks.create_task(self._follow(resource))

    async def _news(self) -> dict[Resource, Presence]:
        found = await presences(self._cluster, self._informers.keys() - self._watched)
        gone = [r for r, presence in found.items() if presence is Presence.ABSENT and r not in self._emptied]
        served = {r: presence for r, presence in found.items() if presence is Presence.SERVED}
        return served | await confirmed_presences(self._cluster, gone)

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
            await self._informers[resource].open()
        except ClusterError as error:
            if self.unknown.get(resource) != str(error):
                log.warning("cannot read a kind", kind=resource.kind, error=str(error))
            return str(error)
        self._watched.add(resource)
        return None

    async def _follow(self, resource: Resource) -> None:
        try:
            await self._informers[resource].follow()
        except ClusterError as error:
            log.warning("watch broke", resource=resource.plural, error=str(error))
        self._watched.discard(resource)
