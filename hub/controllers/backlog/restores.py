"""Holds a backlog that comes from a backup, since its jobs may have run, and left the manager, in the meantime.

A database that was loaded from a dump says so itself. One that has gone back in place, from a snapshot or
by a failover that lost commits, is found out by a count of its steps that is also kept on the manager.
"""

import asyncio
from typing import NoReturn

import structlog

from hub.api.meta import new_object
from hub.api.resources import CONFIG_MAPS, Key
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.lifecycle.model.backlog import GroupState
from hub.store.backlog import changing, progress
from hub.store.db.database import Transaction
from hub.store.leader.lease import Lease

log = structlog.get_logger()

MARKER = "federation-hub-backlog"
_HELD = "The database was restored, so these jobs may have run already. An operator decides: `hub backlog release`"
_MAY_HAVE_RUN = (GroupState.WAITING, GroupState.REFUSED)
_MARK_SECONDS = 1


class Restores:
    def __init__(self, manager: Cluster, namespace: str, lease: Lease) -> None:
        self._manager = manager
        self._key = Key(namespace, MARKER)
        self._lease = lease
        self._steps = 0
        self._committed = asyncio.Event()

    async def check(self) -> None:
        marker = await self._manager.get(CONFIG_MAPS, self._key) or {}
        text = (marker.get("data") or {}).get("steps", "")
        marked = int(text) if text.isascii() and text.isdecimal() else 0
        async with self._lease.transaction() as transaction:
            self._steps = await progress.steps(transaction)
            if await progress.has_moved(transaction) or marked > self._steps:
                held, _ = await changing.change_all(transaction, _MAY_HAVE_RUN, GroupState.HELD, _HELD)
                self._steps = max(marked, self._steps)
                await progress.save_steps(transaction, self._steps)
                if held:
                    log.warning("the backlog comes from a backup, and is held until `hub backlog release`", jobs=held)
        if self._steps > marked:
            self._committed.set()

    async def step(self, transaction: Transaction) -> None:
        """In each transaction whose loss could run a job twice, or after it was cancelled. Then call `stepped`."""
        await progress.save_steps(transaction, self._steps + 1)

    def stepped(self) -> None:
        self._steps += 1
        self._committed.set()

    async def run(self) -> NoReturn:
        while True:
            await self._committed.wait()
            await self._lease.confirmed()
            self._committed.clear()
            marker = new_object(CONFIG_MAPS, self._key.name, self._key.namespace, data={"steps": str(self._steps)})
            try:
                await self._manager.apply(CONFIG_MAPS, marker)
            except ClusterError as error:
                log.warning("a restore of the backlog might go unnoticed", config_map=str(self._key), error=str(error))
                self._committed.set()
                await asyncio.sleep(10 * _MARK_SECONDS)
            await asyncio.sleep(_MARK_SECONDS)
