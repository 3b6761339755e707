"""One connector for each MultiKueueCluster. Each has a task of its own, so one that hangs delays no other."""

import asyncio
from collections.abc import Iterator

from hub.controllers.workers.connector import ConnectorContext, WorkerConnector
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.workers.connection import Connection
from hub.store.state import workers as stored


class Connections:
    def __init__(self) -> None:
        self._connectors: dict[str, WorkerConnector] = {}
        self._changed = asyncio.Event()

    def connector(self, worker: str) -> WorkerConnector | None:
        return self._connectors.get(worker)

    def session(self, worker: str) -> WorkerSession | None:
        connector = self._connectors.get(worker)
        return connector.session if connector else None

    def aliases(self, worker: str) -> list[str]:
        """The other names under which its cluster is registered."""
        identity = connector.state.identity if (connector := self._connectors.get(worker)) else None
        return sorted(
            n for n, other in self._connectors.items() if identity and other.state.identity == identity and n != worker
        )

    def __iter__(self) -> Iterator[WorkerConnector]:
        return iter(list(self._connectors.values()))

    def poke(self) -> None:
        """A MultiKueueCluster or a Secret has changed."""
        self._changed.set()

    async def load(self, context: ConnectorContext) -> None:
        """Before the first cycle, to which a worker without a connector would be one that is not registered."""
        async with context.lease.transaction() as transaction:
            states = {state.worker: state for state in await stored.load_connections(transaction)}
        for name in states.keys() | {worker.meta.name for worker in context.config_cache.workers}:
            self._connectors[name] = WorkerConnector(states.get(name, Connection(name)), context)

    async def run(self, context: ConnectorContext) -> None:
        async with asyncio.TaskGroup() as tasks:
            for connector in self:
                tasks.create_task(self._keep(connector, context))
            while True:
                await self._changed.wait()
                self._changed.clear()
                for connector in self:
                    connector.poked.set()
                for name in {worker.meta.name for worker in context.config_cache.workers} - self._connectors.keys():
                    self._connectors[name] = WorkerConnector(Connection(name), context)
                    tasks.create_task(self._keep(self._connectors[name], context))

    async def _keep(self, connector: WorkerConnector, context: ConnectorContext) -> None:
        await connector.run()
        del self._connectors[connector.state.worker]
        context.dirty_set.worker_changed(connector.state.worker)
        context.on_state()
        # A cluster of the same name may have been created while this connector was closing.
        self.poke()
