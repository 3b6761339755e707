"""One connector for each MultiKueueCluster. Each has a task of its own, so one that hangs delays no other."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NoReturn

from hub.api.resources import MULTIKUEUE_CLUSTERS
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged, ReceiverChanged
from hub.controllers.workers.connector import Serve, WorkerConnector
from hub.controllers.workers.credentials import Credentials, Secret, profile_of, secret_of
from hub.controllers.workers.pacer import Pacer
from hub.controllers.workers.roster import Roster
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.workers.connection import Connection
from hub.store.state import workers as stored


class Connections(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connectors: dict[str, WorkerConnector] = {}
        self._roster = Roster(context.lease, context.topics.worker_changed)
        self._pacer = Pacer()
        self._newcomers: asyncio.Queue[str] = asyncio.Queue()
        """Names that may need a connector."""
        self._readers: dict[str, set[str]] = defaultdict(set)
        """By the name of a Secret or a ClusterProfile: the workers that have named it in this term."""
        self.credentials = Credentials(
            self._manager, self._config, self._poke_readers, context.replica.connect_worker, self._secret_changed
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

    def names_of(self, worker: str) -> Sequence[str]:
        """All under which its cluster is registered, sorted."""
        connector = self._connectors.get(worker)
        return self._roster.names.get(connector.state.identity if connector else None) or [worker]

    @property
    def without_session(self) -> set[str]:
        return self._roster.without_session

    def __len__(self) -> int:
        return len(self._connectors)

    def __iter__(self) -> Iterator[WorkerConnector]:
        return iter(list(self._connectors.values()))

    async def load(self) -> None:
        """To the cycle, a worker without a connector would be one that is not registered."""
        await self.credentials.secrets.open()
        async with self._lease.transaction() as transaction:
            states = {state.worker: state for state in await stored.load_connections(transaction)}
        for name in sorted(states.keys() | {worker.meta.name for worker in self._config_cache.workers}):
            self._add(states.get(name, Connection(name)))

    async def run(self) -> NoReturn:
        in_use = self._workload_cache.workers_in_use()
        async with asyncio.TaskGroup() as tasks:
            # They connect in this order. Those that were failing may take long to fail again.
            for connector in sorted(self, key=lambda each: (each.state.worker not in in_use, not each.state.active)):
                tasks.create_task(self._keep(connector))
            while True:
                name = await self._newcomers.get()
                if name not in self._connectors and self._config_cache.workers.named(name):
                    tasks.create_task(self._keep(self._add(Connection(name))))

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource is not MULTIKUEUE_CLUSTERS:
            return
        if connector := self._connectors.get(change.meta.name):
            self._note_source(change.meta.name)
            connector.poked.set()
        else:
            self._newcomers.put_nowait(change.meta.name)

    def _secret_changed(self, old: Secret | None, new: Secret | None) -> None:
        if secret := new or old:
            self._poke_readers(secret.name)
        if any(change := ReceiverChanged(old.receiver if old else None, new.receiver if new else None)):
            self._topics.receiver_changed.publish(change)

    def _note_source(self, worker: str) -> None:
        declared = self._config_cache.workers.named(worker)
        if declared and (source := secret_of(declared) or profile_of(declared)):
            self._readers[source].add(worker)

    def _poke_readers(self, source: str) -> None:
        for worker in sorted(self._readers.get(source, ())):
            if connector := self._connectors.get(worker):
                connector.poked.set()

    def _add(self, state: Connection) -> WorkerConnector:
        connector = WorkerConnector(state, self._context, self.credentials, self._roster, self._pacer, self.serve)
        self._connectors[state.worker] = connector
        self._note_source(state.worker)
        self._roster.follow(None, state)
        return connector

    async def _keep(self, connector: WorkerConnector) -> None:
        await connector.run()
        del self._connectors[name := connector.state.worker]
        self._roster.follow(connector.state, None)
        self._dirty_set.worker_changed(name)
        self._topics.worker_changed.publish(name)
        # A cluster of the same name may have been created while this connector was closing.
        self._newcomers.put_nowait(name)
