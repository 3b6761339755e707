"""One connector for each MultiKueueCluster. Each has a task of its own, so one that hangs delays no other."""

import asyncio
from collections.abc import Iterator

from hub.api.resources import MULTIKUEUE_CLUSTERS
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged, ReceiverChanged
from hub.controllers.workers.connector import Serve, WorkerConnector
from hub.controllers.workers.credentials import Credentials, Secret
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.workers.connection import Connection
from hub.store.state import workers as stored


class Connections(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connectors: dict[str, WorkerConnector] = {}
        self._changed = asyncio.Event()
        self.credentials = Credentials(
            self._manager, self._config, self._changed.set, context.replica.connect_worker, self._secret_changed
        )
        self._context = context
        self.serve: Serve
        """What the leader does with a session for as long as it lasts. The controller that does it sets this."""
        context.loops.append(self.credentials.secrets.follow_forever)
        context.topics.config_changed.subscribe(self._config_changed)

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

    async def load(self) -> None:
        """To the cycle, a worker without a connector would be one that is not registered."""
        await self.credentials.secrets.open()
        async with self._lease.transaction() as transaction:
            states = {state.worker: state for state in await stored.load_connections(transaction)}
        for name in sorted(states.keys() | self._declared()):
            self._add(states.get(name, Connection(name)))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for connector in self:
                tasks.create_task(self._keep(connector))
            while True:
                await self._changed.wait()
                self._changed.clear()
                for connector in self:
                    connector.poked.set()
                for name in sorted(self._declared() - self._connectors.keys()):
                    tasks.create_task(self._keep(self._add(Connection(name))))

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource is MULTIKUEUE_CLUSTERS:
            self._changed.set()

    def _secret_changed(self, old: Secret | None, new: Secret | None) -> None:
        self._changed.set()
        if any(change := ReceiverChanged(old.receiver if old else None, new.receiver if new else None)):
            self._topics.receiver_changed.publish(change)

    def _declared(self) -> set[str]:
        return {worker.meta.name for worker in self._config_cache.workers}

    def _add(self, state: Connection) -> WorkerConnector:
        connector = WorkerConnector(state, self._context, self.credentials, self.serve)
        self._connectors[state.worker] = connector
        return connector

    async def _keep(self, connector: WorkerConnector) -> None:
        await connector.run()
        del self._connectors[connector.state.worker]
        self._dirty_set.worker_changed(connector.state.worker)
        self._topics.worker_changed.publish(None)
        # A cluster of the same name may have been created while this connector was closing.
        self._changed.set()
