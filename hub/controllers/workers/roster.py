"""What all connectors share: the storing of their states, and indexes that spare others a visit to each."""

import asyncio
from bisect import insort

from hub import clock
from hub.controllers.runtime.topics import Topic
from hub.lifecycle.workers.connection import Connection
from hub.store.leader.lease import Lease
from hub.store.state import workers as stored


class Roster:
    def __init__(self, lease: Lease, worker_changed: Topic[str]) -> None:
        self._lease = lease
        self._worker_changed = worker_changed
        self._unsaved: dict[str, Connection] = {}
        self._writing = asyncio.Lock()
        """When a whole fleet fails at once, the cycle and the lease must still get a connection to Postgres."""
        self.names: dict[str | None, list[str]] = {}
        """By a cluster's identity, and sorted."""
        self.without_session: set[str] = set()

    async def save(self, state: Connection) -> None:
        """Returns once it is committed. The states that come during one transaction share the next."""
        self._unsaved[state.worker] = state
        async with self._writing:
            if state.worker not in self._unsaved:
                return
            batch = list(self._unsaved.values())
            async with self._lease.transaction() as transaction:
                await stored.save_connections(transaction, batch, clock.now())
            for saved in batch:
                del self._unsaved[saved.worker]

    async def remove(self, worker: str) -> None:
        async with self._writing, self._lease.transaction() as transaction:
            await stored.remove_connection(transaction, worker, clock.now())

    def follow(self, old: Connection | None, new: Connection | None) -> None:
        """Hears of each connector that comes, goes or has another state."""
        if old and new and old.identity == new.identity:
            return
        if new and not old:
            self.without_session.add(new.worker)
        if old and not new:
            self.without_session.discard(old.worker)
        if old and old.identity:
            self.names[old.identity].remove(old.worker)
            self._names_changed(old.identity)
        if new and new.identity:
            insort(self.names.setdefault(new.identity, []), new.worker)
            self._names_changed(new.identity)

    def _names_changed(self, identity: str) -> None:
        for name in self.names[identity]:
            self._worker_changed.publish(name)
        if not self.names[identity]:
            del self.names[identity]
