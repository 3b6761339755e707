"""The loop that creates the backlog's jobs as their turn nears. It is the only writer of submitted groups."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager, suppress

from hub import clock
from hub.api.resources import Key
from hub.controllers.backlog.creation import Creation, CreationResult
from hub.controllers.backlog.expectations import CreateExpectations
from hub.controllers.backlog.group_cache import GroupCache
from hub.controllers.backlog.late_jobs import LateJobs
from hub.controllers.backlog.restores import Restores
from hub.controllers.backlog.unexpected_jobs import UnexpectedJobs
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.controllers.state.dirty_set import BacklogState
from hub.lifecycle.model.backlog import (
    Cap,
    GroupState,
    JobGroup,
    is_job_id,
    number_of,
    submission_of,
)
from hub.lifecycle.model.verdict import Verdict
from hub.scheduling.backlog_feed import Feed
from hub.store.backlog import changing, feeding
from hub.store.backlog.caps import caps_of
from hub.store.db.database import Transaction

_POLL_SECONDS = 1
_GROUPS_AT_ONCE = 3
_JOBS_AT_ONCE = 16
_SLOW_SECONDS = 5


class Feeder(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.expectations = expectations = CreateExpectations()
        self._restores = Restores(self._manager, self._config.namespace, self._lease)
        self._group_cache = GroupCache(self._config_cache, self._manager_jobs)
        self._feed = Feed(self._config.backlog.window)
        self._creation = Creation(self._manager, self._manager_jobs, expectations, context.replica.vet)
        self._unexpected_jobs = UnexpectedJobs(context, expectations)
        self._late_jobs = LateJobs(context, expectations)
        self._pending = context.workload_cache.scheduler_cache.pending
        self._slots = context.workload_cache.scheduler_cache.slots
        self._reported = BacklogState({}, Counter())
        self._turn = asyncio.Lock()
        self._woken = asyncio.Event()
        self._fed_at: dict[int, float] = {}
        self._busy: dict[int, float] = {}
        """The groups of which jobs are being created, and since when."""
        expectations.on_news = self._woken.set
        context.loops.append(self._restores.run)
        context.topics.committed.subscribe(self._committed)

    async def load(self) -> None:
        """The first cycle would otherwise admit later work first."""
        await self._restores.check()
        known = (job for jobs in self._manager_jobs.jobs.values() for job in jobs)
        if claimants := [job for job in known if is_job_id(job.backlog_id or "")]:
            await self._unexpected_jobs.resolve(claimants)
        async with self._lease.transaction() as transaction:
            self._group_cache.replace((), await feeding.waiting_groups(transaction))
            self._set_caps(await caps_of(transaction, self._slots.submissions | self._group_cache.submissions))
        await self._settle()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._woken.wait()
                self._woken.clear()
                await self._lease.confirmed()
                await self._unexpected_jobs.settle()
                async with self._turn:
                    await self._settle()
                    for group, count in self._due():
                        if rows := await self._next_of(group, self._within_cap(group, count)):
                            self._busy[group.id] = clock.monotonic()
                            tasks.create_task(self._finish(group, len(rows), self._creation.begin(group, rows)))

    def _committed(self, committed: Committed) -> None:
        moves_a_stream, caps = False, dict[Cap, None]()
        for old, new, at in committed.changes:
            expectation = self.expectations.redeem(new) if old is None else None
            is_of_a_stream = self._feed.follow(new, at, expectation.group_key if expectation else None)
            moves_a_stream |= is_of_a_stream and (old is None or (old.state, old.demand) != (new.state, new.demand))
            if self._slots.caps and (cap := self._slots.caps.get(submission_of(new.id))):
                caps[cap] = None
        for key in (key for cap in caps for key in self._slots.next_in_line(cap)):
            self._dirty_set.workload_changed(key)
        if moves_a_stream or any(self._slots.room(cap) > 0 for cap in caps):
            self._report(self._reported.counts)
            self._woken.set()

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[tuple[Transaction, set[str]]]:
        """The caller notes in the set which submissions it has changed."""
        async with self._turn:
            # A job that lands later is still stopped by a cancellation, but keeps its priority.
            deadline = clock.monotonic() + _SLOW_SECONDS
            while self.expectations.awaits_jobs() and clock.monotonic() < deadline:  # noqa: ASYNC110 - rare and short.
                await asyncio.sleep(0.05)
            await self._settle()
            async with self._writing(is_step=True, amends=True) as (transaction, touched):
                yield transaction, touched
                self.expectations.revoke_all(touched)
        self._woken.set()

    def dependent_groups(self) -> list[JobGroup]:
        return [group for group in self._group_cache if group.awaits_dependencies]

    async def take_verdicts(self, verdicts: Mapping[int, Verdict]) -> None:
        async with self._turn, self._writing(is_step=False) as (transaction, touched):
            touched.update(await feeding.save_verdicts(transaction, verdicts))
        self._woken.set()

    @asynccontextmanager
    async def _writing(self, *, is_step: bool, amends: bool = False) -> AsyncIterator[tuple[Transaction, set[str]]]:
        async with self._lease.transaction() as transaction:
            touched = set(await feeding.announce(transaction))
            has_news = amends or bool(touched)
            yield transaction, touched
            if is_step:
                await self._restores.step(transaction)
            if touched:
                self._group_cache.replace(touched, await feeding.waiting_groups(transaction, touched))
            caps = await caps_of(transaction, touched) if has_news else {}
            await feeding.describe(transaction, self._group_cache.review(self._feed.stall, self._slots))
        if is_step:
            self._restores.stepped()
        self._feed.arrange(self._group_cache.ready)
        self._report(self._group_cache.counts())
        if has_news:
            self._set_caps(caps)
            self._topics.backlog_changed.publish(None)

    def _set_caps(self, caps: Mapping[str, Cap | None]) -> None:
        for key in self._slots.set_caps(caps, self._group_cache.submissions):
            self._dirty_set.workload_changed(key)
        if any(caps.values()):
            self._woken.set()  # The groups were reviewed without them.

    def _within_cap(self, group: JobGroup, count: int) -> int:
        """The cycle keeps to the cap by itself. This keeps the jobs that are over it out of the manager."""
        cap = self._slots.caps.get(group.submission_id)
        return min(count, self._slots.room(cap) - self.expectations.unrecorded(cap.submissions)) if cap else count

    async def _settle(self) -> None:
        """Drops the rows of jobs that have been created, and takes in what is new."""
        created = self.expectations.due(self._late_jobs.may_still_come)
        async with self._writing(is_step=bool(created)) as (transaction, touched):
            if created:
                await feeding.drop(transaction, created)
                touched.update(map(submission_of, created))
        self.expectations.close(created)

    def _report(self, counts: Counter[Key]) -> None:
        if (state := BacklogState(self._feed.gates(without=self._troubled()), counts)) != self._reported:
            self._reported = state
            self._dirty_set.backlog_changed(state)

    def _due(self) -> list[tuple[JobGroup, int]]:
        """Groups take turns. Those in trouble have turns of their own, so that they cannot use up the others'."""
        due = list(self._feed.due(self._pending, self.expectations.under_way(), clock.now()))
        self._fed_at = {group.id: self._fed_at.get(group.id, 0) for group, _ in due}
        troubled, chosen = self._troubled(), []
        busy = Counter(group in troubled for group in self._busy)
        for group, count in sorted(due, key=lambda each: self._fed_at[each[0].id]):
            if group.id not in self._busy and busy[group.id in troubled] < _GROUPS_AT_ONCE:
                busy[group.id in troubled] += 1
                chosen.append((group, min(count, _JOBS_AT_ONCE)))
        return chosen

    def _troubled(self) -> set[int]:
        slow = {group for group, since in self._busy.items() if clock.monotonic() > since + _SLOW_SECONDS}
        return slow | self._group_cache.hindered()

    async def _next_of(self, group: JobGroup, count: int) -> list[feeding.Row]:
        self._fed_at[group.id] = clock.monotonic()
        if count <= 0:
            return []
        async with self._lease.transaction() as transaction:
            front = await feeding.front(transaction, group, count + len(self.expectations))
            rows = [row for row in front if row.id not in self.expectations][:count]
            # The last leader may have ended between a workload's first commit and the drop of its row.
            done = await feeding.recorded(transaction, [row.id for row in rows])
        if done:
            self.expectations.spent.update(done)
            self._woken.set()
        return [row for row in rows if row.id not in done]

    async def _finish(self, group: JobGroup, count: int, creating: Awaitable[CreationResult]) -> None:
        refusals, hindrance = await creating
        self._group_cache.tried(group, hindrance, all_refused=len(refusals) == count)
        if refusals:
            async with self._turn, self._writing(is_step=False, amends=True) as (transaction, touched):
                touched.add(group.submission_id)
                for job_id, why in refusals.items():
                    refused = {"state": GroupState.REFUSED.value, "message": f"The manager refused the job: {why}"}
                    await changing.move(transaction, group.id, number_of(job_id), refused, refused["message"])
        del self._busy[group.id]
        self._woken.set()
