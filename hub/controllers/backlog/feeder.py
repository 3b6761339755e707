"""The loop that creates the backlog's jobs as their turn nears. It is the only writer of submitted lots."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from hub.api.resources import Key
from hub.controllers.backlog.creation import Creation, Outcome, Vetting
from hub.controllers.backlog.expectations import Tickets
from hub.controllers.backlog.group_cache import Shelf
from hub.controllers.backlog.restores import Restores
from hub.controllers.backlog.unexpected_jobs import Doubts
from hub.controllers.state.config_cache import Catalog
from hub.controllers.state.dirty_set import Inbox
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.workload_cache import Ledger
from hub.kube.client import Cluster
from hub.lifecycle.model.backlog import Lot, LotState, is_job_id, number_of, submission_of
from hub.scheduling.backlog_feed import Feed
from hub.store.backlog import changing, feeding
from hub.store.db.database import Transaction
from hub.store.leader.lease import Lease
from hub.store.state.workloads import Change

_POLL_SECONDS = 1
_LOTS_AT_ONCE = 3
_JOBS_AT_ONCE = 16
_SLOW_SECONDS = 5


class Feeder:
    def __init__(
        self,
        manager: Cluster,
        catalog: Catalog,
        manager_jobs: ManagerJobs,
        ledger: Ledger,
        inbox: Inbox,
        lease: Lease,
        vet: Vetting,
        recounted: Callable[[Key], None],
    ) -> None:
        self.tickets = tickets = Tickets()
        self.restores = Restores(manager, catalog.config.namespace, lease)
        self._manager_jobs = manager_jobs
        self._board = ledger.board
        self._inbox = inbox
        self._lease = lease
        self._recounted = recounted
        self._shelf = Shelf(catalog, manager_jobs)
        self._feed = Feed(catalog.config.backlog.window)
        self._creation = Creation(manager, manager_jobs, tickets, vet)
        self._doubts = Doubts(manager, tickets, ledger, inbox, lease)
        self._turn = asyncio.Lock()
        self._woken = asyncio.Event()
        self._fed_at: dict[int, float] = {}
        self._busy: dict[int, float] = {}
        """The lots of which jobs are being created, and since when."""
        tickets.on_news = self._woken.set

    async def load(self) -> None:
        """Before the first cycle, which would otherwise admit later work first."""
        await self.restores.check()
        known = (job for jobs in self._manager_jobs.jobs.values() for job in jobs)
        if claimants := [job for job in known if is_job_id(job.backlog_id or "")]:
            await self._doubts.resolve(claimants)
        async with self._lease.transaction() as transaction:
            self._shelf.replace((), await feeding.waiting_lots(transaction))
        await self._settle()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._doubts.strays.run())
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._woken.wait()
                self._woken.clear()
                await self._lease.confirmed()
                await self._doubts.settle()
                async with self._turn:
                    await self._settle()
                    for lot, count in self._due():
                        if rows := await self._next_of(lot, count):
                            self._busy[lot.id] = time.monotonic()
                            tasks.create_task(self._finish(lot, len(rows), self._creation.begin(lot, rows)))

    def committed(self, changes: Iterable[Change]) -> None:
        concerns_us = False
        for old, new, at in changes:
            ticket = self.tickets.redeem(new) if old is None else None
            is_of_a_stream = self._feed.follow(new, at, ticket.likeness if ticket else None)
            concerns_us |= is_of_a_stream and (old is None or (old.state, old.demand) != (new.state, new.demand))
        if concerns_us:
            self._set_gates()
            self._woken.set()

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[tuple[Transaction, set[str]]]:
        """The caller notes in the set which submissions it has changed."""
        async with self._turn:
            # A job that lands later is still stopped by a cancellation, but keeps its priority.
            deadline = time.monotonic() + _SLOW_SECONDS
            while self.tickets.awaits_jobs() and time.monotonic() < deadline:  # noqa: ASYNC110 - rare and short.
                await asyncio.sleep(0.05)
            await self._settle()
            async with self._writing(is_step=True) as writing:
                yield writing
                self.tickets.revoke_all(writing[1])
        self._woken.set()

    @asynccontextmanager
    async def _writing(self, *, is_step: bool) -> AsyncIterator[tuple[Transaction, set[str]]]:
        async with self._lease.transaction() as transaction:
            touched = set(await feeding.announce(transaction))
            yield transaction, touched
            if is_step:
                await self.restores.step(transaction)
            if touched:
                self._shelf.replace(touched, await feeding.waiting_lots(transaction, touched))
            await feeding.describe(transaction, self._shelf.review(self._feed.is_stalled))
        if is_step:
            self.restores.stepped()
        self._feed.arrange(self._shelf.ready)
        self._set_gates()
        before, self._board.tallies.backlog = self._board.tallies.backlog, (after := self._shelf.counts())
        for queue in {*before, *after}:
            if before.get(queue) != after.get(queue):
                self._recounted(queue)

    async def _settle(self) -> None:
        """Drops the rows of jobs that have been created, and takes in what is new."""
        created = self.tickets.due()
        async with self._writing(is_step=bool(created)) as (transaction, touched):
            if created:
                await feeding.drop(transaction, created)
                touched.update(map(submission_of, created))
        self.tickets.close(created)

    def _set_gates(self) -> None:
        if (gates := self._feed.gates(without=self._troubled())) != self._board.gates:
            self._board.set_gates(gates)
            self._inbox.wake()

    def _due(self) -> list[tuple[Lot, int]]:
        """Lots take turns. Those in trouble have turns of their own, so that they cannot use up the others'."""
        due = list(self._feed.due(self._board.line, self.tickets.under_way(), datetime.now(UTC)))
        self._fed_at = {lot.id: self._fed_at.get(lot.id, 0) for lot, _ in due}
        troubled, chosen = self._troubled(), []
        busy = Counter(lot in troubled for lot in self._busy)
        for lot, count in sorted(due, key=lambda each: self._fed_at[each[0].id]):
            if lot.id not in self._busy and busy[lot.id in troubled] < _LOTS_AT_ONCE:
                busy[lot.id in troubled] += 1
                chosen.append((lot, min(count, _JOBS_AT_ONCE)))
        return chosen

    def _troubled(self) -> set[int]:
        slow = {lot for lot, since in self._busy.items() if time.monotonic() > since + _SLOW_SECONDS}
        return slow | self._shelf.hindered()

    async def _next_of(self, lot: Lot, count: int) -> list[feeding.Row]:
        self._fed_at[lot.id] = time.monotonic()
        async with self._lease.transaction() as transaction:
            front = await feeding.front(transaction, lot, count + len(self.tickets))
            rows = [row for row in front if row.id not in self.tickets][:count]
            # The last leader may have ended between a workload's first commit and the drop of its row.
            done = await feeding.recorded(transaction, [row.id for row in rows])
        if done:
            self.tickets.spent.update(done)
            self._woken.set()
        return [row for row in rows if row.id not in done]

    async def _finish(self, lot: Lot, count: int, creating: Awaitable[Outcome]) -> None:
        refusals, hindrance = await creating
        self._shelf.tried(lot, hindrance, all_refused=len(refusals) == count)
        if refusals:
            async with self._turn, self._writing(is_step=False) as (transaction, touched):
                touched.add(lot.submission_id)
                for job_id, why in refusals.items():
                    refused = {"state": LotState.REFUSED.value, "message": f"The manager refused the job: {why}"}
                    await changing.move(transaction, lot.id, number_of(job_id), refused, refused["message"])
        del self._busy[lot.id]
        self._woken.set()
