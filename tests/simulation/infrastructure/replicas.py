"""The hub's replicas. Each runs the real leader, and can be killed, stopped or frozen, also at a chosen point."""

import asyncio
import contextvars

from hub.controllers.leader.election import lead
from hub.controllers.runtime.controller import Replica
from hub.controllers.state.config_cache import ConfigCache
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.kube.manager import Manager
from hub.server.webhooks.job_webhook import JobWebhook
from tests.simulation.infrastructure.loop import PROCESS
from tests.simulation.infrastructure.postgres import SimulatedDatabase


class Process:
    """It stands for whoever calls a cluster or the database."""

    def __init__(self, name):
        self.name = name
        self.is_alive = True
        self.is_frozen = False
        self.put_off = []
        self.outside = contextvars.copy_context()
        """For what happens to it while it is frozen."""
        self.traps = {}
        """By point: what happens when it next passes there."""

    def passes(self, when, point):
        if self.traps and (trap := self.traps.pop(f"{when} {point}", None)):
            trap()


class HubProcess(Process):
    def __init__(self, name, world):
        super().__init__(name)
        self.term_began_at = None
        """While it believes that it leads."""
        self.was_killed = False
        self._world = world
        self.task = asyncio.create_task(self._serve())

    def kill(self):
        """Its tasks unwind, but nothing that they do reaches anyone."""
        self.is_alive, self.was_killed = False, True
        self.traps.clear()
        self._world.database.abort(self)
        self._world.loop.thaw(self)
        self.task.cancel()

    async def _serve(self):
        PROCESS.set(self)
        world = self._world
        manager = world.network.client(Manager, self, world.manager)
        config_cache = ConfigCache(manager, world.config)

        def connect_worker(kubeconfig):
            return world.network.client(Cluster, self, world.workers[kubeconfig.decode()])

        def post(*request):
            return world.receivers.post(self, *request)

        database, vet = SimulatedDatabase(world.database, self), JobWebhook(manager, config_cache).vet
        try:
            while not config_cache.opened.is_set():
                try:
                    await config_cache.open()
                except ClusterError:
                    await asyncio.sleep(1)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(config_cache.follow())
                await lead(Replica(world.config, manager, config_cache, database, connect_worker, vet, post))
        finally:
            self.is_alive = False
            await manager.close()
