"""What the leader does on a worker for as long as a session lasts: clear away what is stale, then dispatch."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from hub.api.resources import Key
from hub.config import Config
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.dispatcher import Dispatcher
from hub.controllers.dispatch.edit_forwarder import EditForwarder
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.dispatch.kueue_adoption import stamp_on_worker
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.manager.events import Events
from hub.controllers.pods.log_keeper import WRITERS, LogKeeper
from hub.controllers.pods.rounds import make_rounds
from hub.controllers.runtime.rush import Rush
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.session import WorkerSession
from hub.store.db.database import Database
from hub.store.leader.lease import Lease

log = structlog.get_logger()


@dataclass
class WorkerRunner:
    config: Config
    origin: str
    manager_jobs: ManagerJobs
    workload_cache: WorkloadCache
    dirty_set: DirtySet
    collector: GarbageCollector
    reference_copier: ReferenceCopier
    fleet_limits: FleetLimits
    rush: Rush
    database: Database
    lease: Lease
    events: Events
    show_workers: Callable[[], None]
    _dispatchers: dict[str, Dispatcher] = field(default_factory=dict)
    _log_writers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(WRITERS))

    async def serve(self, session: WorkerSession) -> None:
        logs = LogKeeper(
            session, self.config.history.logs, self.workload_cache, self.database, self._log_writers, self.lease
        )
        dispatcher = Dispatcher(
            session,
            self.origin,
            self.manager_jobs,
            self.workload_cache,
            self.dirty_set,
            self.lease,
            self.collector.queue.add,
            self.reference_copier,
            self.fleet_limits,
            logs,
            self.rush,
            EditForwarder(session, self.manager_jobs, self.events.tell),
        )
        self._dispatchers[session.name] = dispatcher
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(dispatcher.queue.run())
                tasks.create_task(logs.run())
                tasks.create_task(make_rounds(session, self.workload_cache, self.show_workers))
                await stamp_on_worker(session, self.manager_jobs)
                await self.collector.remove_stale(session)
                if self.config.multi_kueue.gc_interval:
                    await self.collector.collect(session)
                session.accepting = True
                log.info("worker is ready for work", worker=session.name)
                self.dirty_set.worker_changed(session.name)
                self.show_workers()
        finally:
            del self._dispatchers[session.name]

    def act_on(self, key: Key) -> None:
        """On each worker that has, or should have, something of that workload."""
        workload = self.workload_cache.get(key)
        involved = {sent.worker for sent in workload.sendings} if workload else ()
        for worker, dispatcher in self._dispatchers.items():
            if worker in involved or dispatcher.has_remote_workload(key):
                dispatcher.queue.add(key)
