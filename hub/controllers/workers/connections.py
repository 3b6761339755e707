"""One link for each MultiKueueCluster. Each has a task of its own, so one that hangs delays no other."""

import asyncio
from collections.abc import Iterator

from hub.controllers.workers.connector import Link, LinkContext
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.workers.connection import Connection
from hub.store.state import workers as stored


class Connections:
    def __init__(self) -> None:
        self._links: dict[str, Link] = {}
        self._changed = asyncio.Event()

    def link(self, worker: str) -> Link | None:
        return self._links.get(worker)

    def session(self, worker: str) -> WorkerSession | None:
        link = self._links.get(worker)
        return link.session if link else None

    def aliases(self, worker: str) -> list[str]:
        """The other names under which its cluster is registered."""
        identity = link.state.identity if (link := self._links.get(worker)) else None
        return sorted(
            n for n, other in self._links.items() if identity and other.state.identity == identity and n != worker
        )

    def __iter__(self) -> Iterator[Link]:
        return iter(list(self._links.values()))

    def poke(self) -> None:
        """A MultiKueueCluster or a Secret has changed."""
        self._changed.set()

    async def load(self, context: LinkContext) -> None:
        """Before the first cycle, to which a worker without a link would be one that is not registered."""
        async with context.lease.transaction() as transaction:
            states = {state.worker: state for state in await stored.load_connections(transaction)}
        for name in states.keys() | {worker.meta.name for worker in context.catalog.workers}:
            self._links[name] = Link(states.get(name, Connection(name)), context)

    async def run(self, context: LinkContext) -> None:
        async with asyncio.TaskGroup() as tasks:
            for link in self:
                tasks.create_task(self._keep(link, context))
            while True:
                await self._changed.wait()
                self._changed.clear()
                for link in self:
                    link.poked.set()
                for name in {worker.meta.name for worker in context.catalog.workers} - self._links.keys():
                    self._links[name] = Link(Connection(name), context)
                    tasks.create_task(self._keep(self._links[name], context))

    async def _keep(self, link: Link, context: LinkContext) -> None:
        await link.run()
        del self._links[link.state.worker]
        context.inbox.worker_changed(link.state.worker)
        context.on_state()
        # A cluster of the same name may have been created while this link was closing.
        self.poke()
