"""The timers that say when a worker is lost.

A timer runs only in this loop, so only while a leader runs and can use its database. When it runs
out, the hub tries the worker once more, whatever its backoff, before anything is given up.
"""

import asyncio
from dataclasses import replace
from typing import NoReturn

import structlog

from hub import clock
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import OutagesCommitting
from hub.controllers.workers.connections import Connections
from hub.lifecycle.transitions.observation import Reachability
from hub.lifecycle.workers.outage import Outage, OutageState, is_mass_loss
from hub.store.db.batches import write_all
from hub.store.state import outages as stored

log = structlog.get_logger()

_TICK_SECONDS = 0.5
# A longer gap between ticks is time in which the hub itself stood still.
_LONGEST_TICK_SECONDS = 1.5
_SAVE_SECONDS = 2


class LostWorkerTimers(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._timeout = self._config.multi_kueue.worker_lost_timeout.total_seconds()
        self._longest_blip = self._config.notifications.worker_down_after.total_seconds()
        self._committed: dict[str, Outage] = {}
        self._held: list[str] = []
        self._running: dict[str, Outage] = {}
        self._looking: set[str] = set()
        self._released: set[str] = set()
        self._inherited: set[str] = set()
        """Given up according to the database, which may be an old backup, and not yet tried by this leader."""

    def of(self, worker: str) -> Outage | None:
        outage = self._committed.get(worker)
        return replace(outage, state=OutageState.OPEN) if outage and worker in self._inherited else outage

    def held(self) -> list[str]:
        return self._held

    def forget(self, worker: str) -> None:
        outage = self._running.get(worker) or Outage(worker, clock.now())
        self._running[worker] = replace(outage, state=OutageState.FORGOTTEN)

    def release(self) -> None:
        """For this mass loss, including the workers whose time has not run out yet."""
        if self.held():
            self._released = set(self._running)

    async def load(self) -> None:
        async with self._lease.transaction() as transaction:
            self._take_as_committed({outage.worker: outage for outage in await stored.load(transaction)})
        self._running = dict(self._committed)
        self._inherited = {worker for worker, outage in self._committed.items() if outage.is_written_off}

    async def run(self) -> NoReturn:
        while True:
            began = clock.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            await self._lease.confirmed()
            self._advance(min(clock.monotonic() - began, _LONGEST_TICK_SECONDS))
            await self._commit()
            self._check_inherited()

    def _check_inherited(self) -> None:
        for worker in sorted(self._inherited):
            connector = self._connections.connector(worker) if worker in self._committed else None
            if connector and worker not in self._looking:
                self._looking.add(worker)
                connector.look_again()
            elif not connector or (connector.reach is Reachability.UNREACHABLE and not connector.is_urged):
                self._inherited.discard(worker)
                self._dirty_set.worker_changed(worker)
                self._topics.worker_changed.publish(worker)

    def _advance(self, seconds: float) -> None:
        in_use = self._workload_cache.workers_in_use()
        for worker in sorted(self._connections.without_session | in_use | self._running.keys()):
            connector, outage = self._connections.connector(worker), self._running.get(worker)
            reach = connector.reach if connector else Reachability.UNREACHABLE
            if reach is Reachability.CONNECTED or not (connector or worker in in_use):
                self._running.pop(worker, None)
            elif reach is Reachability.UNREACHABLE and outage is None:
                self._running[worker] = Outage(worker, clock.now())
            elif reach is Reachability.UNREACHABLE and outage and outage.seconds < self._timeout:
                self._running[worker] = replace(outage, seconds=outage.seconds + seconds)
        self._looking &= self._running.keys()
        self._released &= self._running.keys()
        if self._running:
            self._judge_all(in_use)

    def _judge_all(self, in_use: set[str]) -> None:
        # One that has never connected is a mistake in its set-up, and no sign of anything.
        fleet = in_use | {connector.state.worker for connector in self._connections if connector.state.kind}
        mass_loss = is_mass_loss(fleet, self._running.values())
        for worker, outage in self._running.items():
            judged = self._judged(outage, worker in in_use, mass_loss and worker in fleet)
            has_lasted = judged.seconds >= self._longest_blip or judged.state is not OutageState.OPEN
            self._running[worker] = replace(judged, has_lasted=True) if has_lasted else judged

    def _judged(self, outage: Outage, in_use: bool, mass_loss: bool) -> Outage:
        worker, connector = outage.worker, self._connections.connector(outage.worker)
        if outage.state is OutageState.HELD and worker in self._released:
            return replace(outage, state=OutageState.OPEN)
        if outage.state is OutageState.HELD and not mass_loss:
            # The fleet is coming back, and this one may follow.
            return replace(outage, state=OutageState.OPEN, seconds=0)
        if outage.state is not OutageState.OPEN or outage.seconds < self._timeout:
            return outage
        if mass_loss and worker not in self._released:
            return replace(outage, state=OutageState.HELD)
        if connector and in_use and worker not in self._looking:
            self._looking.add(worker)
            connector.look_again()
        return (
            outage
            if connector and (connector.is_urged or connector.reach is not Reachability.UNREACHABLE)
            else replace(outage, state=OutageState.LOST)
        )

    async def _commit(self) -> None:
        old, new = self._committed, dict(self._running)
        moved = {w for w in old.keys() | new.keys() if w not in old or w not in new or old[w].state is not new[w].state}
        if not (moved or any(new[w].seconds >= old[w].seconds + _SAVE_SECONDS for w in new)):
            return
        async with self._lease.transaction() as transaction:
            await stored.replace_all(transaction, new.values())
            self._topics.outages_committing.publish(committing := OutagesCommitting(old, new, {}))
            await write_all(transaction, committing.rows)
        self._take_as_committed(new)
        for worker in sorted(moved):
            if worker in new and new[worker].state is not OutageState.OPEN:
                log.warning(_REPORTS[new[worker].state], worker=worker)
            self._dirty_set.worker_changed(worker)
            self._topics.worker_changed.publish(worker)

    def _take_as_committed(self, outages: dict[str, Outage]) -> None:
        self._committed = outages
        self._held = sorted(worker for worker, outage in outages.items() if outage.state is OutageState.HELD)


_REPORTS = {
    OutageState.HELD: "brake engaged: most of the fleet is unreachable, so this worker is not given up",
    OutageState.LOST: "worker lost",
    OutageState.FORGOTTEN: "worker forgotten",
}
