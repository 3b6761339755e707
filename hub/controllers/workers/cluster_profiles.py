"""The ClusterProfiles in the hub's namespace, watched only while some worker names one.

Their CRD is not the hub's, and may come and go. Only the manager's word that a profile or the CRD is
gone takes a worker's access away; any other failure leaves what was last seen in force.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, NoReturn, Self

import structlog

from hub.api.model import Json
from hub.config import Config
from hub.errors import ClusterError, NotFoundError, ProfileError, ProfilesDisabledError
from hub.kube.client import Cluster
from hub.kube.credentials.cluster_profile import CLUSTER_PROFILES, Entries, ProfileAccess, entries_of
from hub.kube.informer import Informer

log = structlog.get_logger()

_RETRY_SECONDS = 2
_NO_CRD = f"the manager does not serve {CLUSTER_PROFILES.api_version}; install the ClusterProfile CRD"


class _Profile(NamedTuple):
    name: str
    entries: Entries

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(manifest["metadata"]["name"], entries_of(manifest))


class _Watch:
    def __init__(self, manager: Cluster, namespace: str, on_change: Callable[[str], None]) -> None:
        self._manager = manager
        self._namespace = namespace
        self._on_change = on_change
        self._cache: Informer[_Profile] | None = None
        self._asked_for: set[str] = set()
        self._problem = ""
        self._tried = asyncio.Event()
        self._task = asyncio.create_task(self._follow())
        self._task.add_done_callback(lambda _: self._tried.set())

    async def entries(self, name: str) -> Entries:
        self._asked_for.add(name)
        await self._tried.wait()
        if self._task.done():
            self._task.result()
        if self._cache is None:
            raise ProfileError(f'cannot read ClusterProfile "{name}": {self._problem}')
        if (profile := self._cache.named(name)) is None:
            raise ProfileError(f'ClusterProfile "{name}" not found in namespace {self._namespace}')
        return profile.entries

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _follow(self) -> NoReturn:
        while True:
            informer = Informer(self._manager, CLUSTER_PROFILES, _Profile.of, self._changed, namespace=self._namespace)
            try:
                await informer.open()
                self._found(informer, "")
                await informer.follow()
            except NotFoundError:
                self._found(None, _NO_CRD)
            except ClusterError as error:
                if str(error) != self._problem:
                    log.warning("watch broke", resource=CLUSTER_PROFILES.plural, error=str(error))
                self._found(self._cache, str(error))
            await asyncio.sleep(_RETRY_SECONDS)

    def _found(self, cache: Informer[_Profile] | None, problem: str) -> None:
        if (cache, problem) != (self._cache, self._problem):
            self._cache, self._problem = cache, problem
            for name in sorted(self._asked_for):
                self._on_change(name)
        self._tried.set()

    def _changed(self, old: _Profile | None, new: _Profile | None) -> None:
        if old != new and (profile := new or old):
            self._on_change(profile.name)


class Profiles:
    def __init__(self, manager: Cluster, config: Config, on_change: Callable[[str], None]) -> None:
        """`on_change` hears the name of each profile that has changed."""
        self._manager = manager
        self._config = config
        self._on_change = on_change
        self._workers: set[str] = set()
        self._watch: _Watch | None = None

    async def access(self, worker: str, name: str) -> ProfileAccess:
        """Keeps the watch open until the worker is released."""
        if not self._config.feature_gates.cluster_profiles:
            raise ProfilesDisabledError("featureGates.MultiKueueClusterProfile is false in the hub's configuration")
        self._workers.add(worker)
        self._watch = self._watch or _Watch(self._manager, self._config.namespace, self._on_change)
        return ProfileAccess(name, await self._watch.entries(name), self._config.multi_kueue.cluster_profile.providers)

    async def release(self, worker: str) -> None:
        self._workers.discard(worker)
        if self._watch and not self._workers:
            watch, self._watch = self._watch, None
            await watch.stop()
