"""A client of its own for each request that reads from a worker, so that readers take nothing from the leader."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.workers.credentials import ClientSource, Credentials
from hub.errors import ClusterError, KubeconfigError
from hub.kube.client import Cluster
from hub.kube.credentials.kubeconfig import connect_worker
from hub.lifecycle.model.records import MANAGER


class Clusters:
    def __init__(self, manager: Cluster, config_cache: ConfigCache) -> None:
        self.manager = manager
        self._config_cache = config_cache
        self._credentials = Credentials(manager, config_cache.config, lambda profile: None, connect_worker)
        self._accesses: dict[str, ClientSource] = {}

    @asynccontextmanager
    async def connected(self, worker: str) -> AsyncIterator[Cluster]:
        cluster = self.manager.twin() if worker == MANAGER else await self._connect(worker)
        try:
            yield cluster
        finally:
            await cluster.close()

    async def close(self) -> None:
        for worker in self._accesses:
            await self._credentials.release(worker)

    async def _connect(self, worker: str) -> Cluster:
        await self._config_cache.opened.wait()
        if (declared := self._config_cache.workers.named(worker)) is None:
            await self._credentials.release(worker)
            raise ClusterError("it is no longer registered")
        try:
            login = await self._credentials.read_unwatched(declared)
            # The one from before may hold a credential that its program need not make again.
            if worker not in self._accesses or self._accesses[worker].fingerprint != login.fingerprint:
                self._accesses[worker] = login
            return self._accesses[worker].connect()
        except KubeconfigError:
            raise ClusterError("the hub has no usable credentials for it") from None
