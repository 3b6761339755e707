"""The clocks that say when a worker is lost.

A clock runs only in this loop, so only while a leader runs and can use its database. When it runs
out, the hub tries the worker once more, whatever its backoff, before anything is given up.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NoReturn

import structlog

from hub.controllers.state.dirty_set import Inbox
from hub.controllers.state.workload_cache import Ledger
from hub.controllers.workers.connections import Connections
from hub.lifecycle.transitions.observation import Reach
from hub.lifecycle.workers.outage import Fate, Outage, is_mass_loss
from hub.store.leader.lease import Lease
from hub.store.state import outages as stored

log = structlog.get_logger()

_TICK_SECONDS = 0.5
# A longer gap between ticks is time in which the hub itself stood still.
_LONGEST_TICK_SECONDS = 1.5
_SAVE_SECONDS = 2


class Outages:
    def __init__(
        self,
        timeout: timedelta,
        connections: Connections,
        ledger: Ledger,
        inbox: Inbox,
        lease: Lease,
        on_change: Callable[[], None],
    ) -> None:
        self._timeout = timeout.total_seconds()
        self._connections = connections
        self._ledger = ledger
        self._inbox = inbox
        self._lease = lease
        self._on_change = on_change
        self._committed: dict[str, Outage] = {}
        self._running: dict[str, Outage] = {}
        self._looking: set[str] = set()
        self._released: set[str] = set()
        self._inherited: set[str] = set()
        """Given up according to the database, which may be an old backup, and not yet tried by this leader."""

    def of(self, worker: str) -> Outage | None:
        outage = self._committed.get(worker)
        return replace(outage, fate=Fate.OPEN) if outage and worker in self._inherited else outage

    def held(self) -> list[str]:
        return sorted(worker for worker, outage in self._committed.items() if outage.fate is Fate.HELD)

    def forget(self, worker: str) -> None:
        outage = self._running.get(worker) or Outage(worker, datetime.now(UTC))
        self._running[worker] = replace(outage, fate=Fate.FORGOTTEN)

    def release(self) -> None:
        """For this mass loss, including the workers whose time has not run out yet."""
        if self.held():
            self._released = set(self._running)

    async def load(self) -> None:
        async with self._lease.transaction() as transaction:
            self._committed = {outage.worker: outage for outage in await stored.load(transaction)}
        self._running = dict(self._committed)
        self._inherited = {worker for worker, outage in self._committed.items() if outage.is_written_off}

    async def run(self) -> NoReturn:
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            await asyncio.sleep(_TICK_SECONDS)
            await self._lease.confirmed()
            self._advance(min(clock() - began, _LONGEST_TICK_SECONDS))
            await self._commit()
            self._check_inherited()

    def _check_inherited(self) -> None:
        for worker in list(self._inherited):
            link = self._connections.link(worker) if worker in self._committed else None
            if link and worker not in self._looking:
                self._looking.add(worker)
                link.look_again()
            elif not link or (link.reach is Reach.UNREACHABLE and not link.is_urged):
                self._inherited.discard(worker)
                self._inbox.worker_changed(worker)

    def _advance(self, seconds: float) -> None:
        links = {link.state.worker: link for link in self._connections}
        in_use = self._ledger.workers_in_use()
        for worker in links.keys() | in_use | self._running.keys():
            link, outage = links.get(worker), self._running.get(worker)
            reach = link.reach if link else Reach.UNREACHABLE
            if reach is Reach.CONNECTED or not (link or worker in in_use):
                self._running.pop(worker, None)
            elif reach is Reach.UNREACHABLE and outage is None:
                self._running[worker] = Outage(worker, datetime.now(UTC))
            elif reach is Reach.UNREACHABLE and outage and outage.seconds < self._timeout:
                self._running[worker] = replace(outage, seconds=outage.seconds + seconds)
        self._looking &= self._running.keys()
        self._released &= self._running.keys()
        # One that has never connected is a mistake in its set-up, and no sign of anything.
        fleet = in_use | {worker for worker, link in links.items() if link.state.kind}
        mass_loss = is_mass_loss(fleet, self._running.values())
        for worker, outage in self._running.items():
            self._running[worker] = self._judged(outage, worker in in_use, mass_loss and worker in fleet)

    def _judged(self, outage: Outage, in_use: bool, mass_loss: bool) -> Outage:
        worker, link = outage.worker, self._connections.link(outage.worker)
        if outage.fate is Fate.HELD and worker in self._released:
            return replace(outage, fate=Fate.OPEN)
        if outage.fate is Fate.HELD and not mass_loss:
            return replace(outage, fate=Fate.OPEN, seconds=0)  # The fleet is coming back, and this one may follow.
        if outage.fate is not Fate.OPEN or outage.seconds < self._timeout:
            return outage
        if mass_loss and worker not in self._released:
            return replace(outage, fate=Fate.HELD)
        if link and in_use and worker not in self._looking:
            self._looking.add(worker)
            link.look_again()
        return (
            outage
            if link and (link.is_urged or link.reach is not Reach.UNREACHABLE)
            else replace(outage, fate=Fate.LOST)
        )

    async def _commit(self) -> None:
        old, new = self._committed, dict(self._running)
        moved = {w for w in old.keys() | new.keys() if w not in old or w not in new or old[w].fate is not new[w].fate}
        if not (moved or any(new[w].seconds >= old[w].seconds + _SAVE_SECONDS for w in new)):
            return
        async with self._lease.transaction() as transaction:
            await stored.replace_all(transaction, new.values())
        self._committed = new
        for worker in moved:
            if worker in new and new[worker].fate is not Fate.OPEN:
                log.warning(_REPORTS[new[worker].fate], worker=worker)
            self._inbox.worker_changed(worker)
        if moved:
            self._on_change()


_REPORTS = {
    Fate.HELD: "brake engaged: most of the fleet is unreachable, so this worker is not given up",
    Fate.LOST: "worker lost",
    Fate.FORGOTTEN: "worker forgotten",
}
