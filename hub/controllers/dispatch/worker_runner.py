"""What the leader does on a worker for as long as a session lasts: clear away what is stale, then dispatch."""

import asyncio
from functools import partial

import structlog

from hub.api.resources import Key
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.dispatch.kueue_adoption import stamp_on_worker
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.dispatch.worker_reconciler import WorkerReconciler
from hub.controllers.pods.log_keeper import WRITERS, LogKeeper
from hub.controllers.pods.rounds import make_rounds
from hub.controllers.pods.ungater import Ungater
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.rejections import RejectionReporter
from hub.controllers.runtime.topics import Committed
from hub.controllers.virtual_nodes.stand_ins import StandIns
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.session import WorkerSession

log = structlog.get_logger()


class WorkerRunner(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._context = context
        self._collector = context.use(GarbageCollector)
        for used_by_reconcilers in (ReferenceCopier, FleetLimits):
            context.use(used_by_reconcilers)
        self._stand_ins = context.use(StandIns) if self._config.virtual_nodes.enable else None
        self._rejections = RejectionReporter(context)
        self._reconcilers: dict[str, WorkerReconciler] = {}
        self._ungaters: dict[str, Ungater] = {}
        self._copies: dict[Key, set[str]] = {}
        """By workload, the workers that have a copy of it."""
        self._log_writers = asyncio.Semaphore(WRITERS)
        self._has_committed = asyncio.Event()
        context.use(Connections).serve = self._serve
        context.topics.committed.subscribe(self._committed)

    async def _serve(self, session: WorkerSession) -> None:
        logs = LogKeeper(
            session,
            self._config.history.logs,
            self._workload_cache,
            self._database,
            self._log_writers,
            self._lease,
            has_late_readers=self._config.virtual_nodes.enable,
        )
        self._reconcilers[session.name] = reconciler = WorkerReconciler(self._context, session, self._rejections, logs)
        self._ungaters[session.name] = ungater = Ungater(self._context, session.name, session.cluster, session.nodes)
        session.nodes.on_change = partial(self._topics.room_changed.publish, session.name)
        session.on_remote_workload = partial(self._note_copy, session)
        for remote_workload in session.workloads:
            self._note_copy(session, remote_workload.original_key)
        try:
            async with asyncio.TaskGroup() as tasks:
                if self._stand_ins:
                    await self._stand_ins.begin(session, tasks)
                tasks.create_task(ungater.queue.run())
                tasks.create_task(reconciler.queue.run())
                tasks.create_task(logs.run())
                tasks.create_task(make_rounds(session, self._workload_cache, self._topics.worker_changed))
                await stamp_on_worker(session, self._manager_jobs)
                await self._next_commit()
                await self._collector.remove_stale(session)
                if self._config.multi_kueue.gc_interval:
                    await self._collector.collect(session)
                session.accepting = True
                log.info("worker is ready for work", worker=session.name)
                self._dirty_set.worker_changed(session.name)
                self._topics.worker_changed.publish(session.name)
        finally:
            del self._reconcilers[session.name], self._ungaters[session.name]
            session.on_remote_workload = lambda key: None
            for remote_workload in session.workloads:
                self._forget_copy(session.name, remote_workload.original_key)

    def _note_copy(self, session: WorkerSession, key: Key) -> None:
        if session.workloads.count(key):
            self._copies.setdefault(key, set()).add(session.name)
        else:
            self._forget_copy(session.name, key)

    def _forget_copy(self, worker: str, key: Key) -> None:
        if others := self._copies.pop(key, set()) - {worker}:
            self._copies[key] = others

    async def _next_commit(self) -> None:
        """The cycle may be giving up attempts on a worker at the very moment at which that returns."""
        self._has_committed.clear()
        self._dirty_set.wake()
        await self._has_committed.wait()

    def _committed(self, committed: Committed) -> None:
        self._has_committed.set()
        for old, new, _ in committed.changes:
            ended = old.live_attempt if old and not new.live_attempt else None
            if ended and (reconciler := self._reconcilers.get(ended.worker)):
                reconciler.forget(new.key)
            if new.attempt and (ungater := self._ungaters.get(new.attempt.worker)):
                ungater.workload_changed(new.key)
        for key in committed.keys:
            self._act_on(key)

    def _act_on(self, key: Key) -> None:
        """On each worker that has, or should have, something of that workload."""
        workload = self._workload_cache.get(key)
        involved = {sent.worker for sent in workload.sendings} if workload else set()
        for worker in sorted(involved.union(self._copies.get(key, ()))):
            if reconciler := self._reconcilers.get(worker):
                reconciler.queue.add(key)
