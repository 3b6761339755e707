"""One term as leader: every loop that decides or acts, wired together.

A term begins by reading Postgres and listing the workers afresh, and any doubt about the
database or the lease ends it. Nothing is carried from one term into the next.
"""

import asyncio
from collections.abc import Collection
from datetime import UTC

import structlog
from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from hub import metrics
from hub.api import resources
from hub.api.meta import Meta
from hub.api.resources import Key, Resource
from hub.config import Config
from hub.controllers.backlog.creation import Vetting
from hub.controllers.backlog.feeder import Feeder
from hub.controllers.capacity.fleet_quotas import FleetQuotas
from hub.controllers.capacity.lending import Lending
from hub.controllers.capacity.offers import Offers
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.cycle.auditor import Auditor
from hub.controllers.cycle.cycle import Cycle
from hub.controllers.cycle.observer import Observer
from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.dispatch.deletion_brake import DeletionBrake
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.dispatch.reference_checker import ReferenceChecker
from hub.controllers.dispatch.reference_copier import ReferenceCopier
from hub.controllers.dispatch.worker_runner import WorkerRunner
from hub.controllers.leader.explainer import Explainer
from hub.controllers.leader.orders import Orders
from hub.controllers.manager.events import Events
from hub.controllers.manager.finalizers import Finalizers
from hub.controllers.manager.job_expiry import JobExpiry
from hub.controllers.manager.job_writer import JobWriter
from hub.controllers.manager.pending_snapshot import PendingSnapshots
from hub.controllers.manager.provisioning import Provisioning
from hub.controllers.manager.queue_status import QueueStatus
from hub.controllers.manager.worker_status import WorkerStatus
from hub.controllers.manager.workload_writer import WorkloadWriter
from hub.controllers.pods.surcharges import Surcharges
from hub.controllers.reporting.fleet_report import FleetReport
from hub.controllers.reporting.health_metrics import leading
from hub.controllers.reporting.queue_metrics import QueueMetrics
from hub.controllers.reporting.rollups import Rollups
from hub.controllers.runtime.rush import Rush
from hub.controllers.state.config_cache import SHAPING_REQUESTS, ConfigCache
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.quarantine import Quarantine
from hub.controllers.state.recovery import Recovery
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.connector import ConnectorContext
from hub.controllers.workers.credentials import Credentials
from hub.controllers.workers.lost_worker_timers import LostWorkerTimers
from hub.controllers.workers.token_renewal import keep_renewing
from hub.kube.client import Cluster
from hub.lifecycle.model.records import WAITING
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions.kueue_adoption import Leftover
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy
from hub.store.db.database import Database
from hub.store.leader.lease import Lease

log = structlog.get_logger()

_FLEET_QUOTA_SECONDS = 1
_LENDING_SECONDS = 3
_ABOUT_WORKERS = (
    resources.MULTIKUEUE_CLUSTERS,
    resources.MULTIKUEUE_CONFIGS,
    resources.ADMISSION_CHECKS,
    resources.PROVISIONING_REQUEST_CONFIGS,
)


class Term:
    def __init__(
        self,
        config: Config,
        origin: str,
        manager: Cluster,
        config_cache: ConfigCache,
        manager_jobs: ManagerJobs,
        database: Database,
        lease: Lease,
        vet: Vetting,
    ) -> None:
        self._gc_seconds = config.multi_kueue.gc_interval.total_seconds()
        self._snapshot_seconds = config.queue_visibility.update_interval_seconds
        self._origin = origin
        self._manager = manager
        self._database = database
        self._config_cache = config_cache
        self._lease = lease
        self._dirty_set = dirty_set = DirtySet()
        self._workload_cache = workload_cache = WorkloadCache(
            lease, SchedulerCache(config.admission_fair_sharing), manager_jobs.versions
        )
        self._manager_jobs = manager_jobs
        self._rush = rush = Rush()
        self._connections = connections = Connections()
        self._credentials = Credentials(manager, config, connections.poke)
        self._recovery = recovery = Recovery(manager_jobs, workload_cache, lease)
        lost_after = config.multi_kueue.worker_lost_timeout
        self._outages = outages = LostWorkerTimers(
            lost_after, connections, workload_cache, dirty_set, lease, self._show_brake
        )
        self._brake = brake = DeletionBrake(config.multi_kueue, connections, lease, self._show_brake)
        self._fleet_limits = fleet_limits = FleetLimits(
            config_cache, workload_cache, dirty_set, lease, self._show_terms
        )
        self._offers = Offers(manager, config_cache, fleet_limits, workload_cache, lease)
        self._lending = Lending(manager, config_cache, connections, fleet_limits, lease)
        self._fleet_quotas = FleetQuotas(config_cache, connections, fleet_limits, workload_cache, dirty_set)
        reference_copier = ReferenceCopier(manager, config_cache, origin)
        self._reference_checker = reference_checker = ReferenceChecker(
            connections, fleet_limits, reference_copier, workload_cache, dirty_set
        )
        self._worker_status = WorkerStatus(
            manager, config_cache, connections, outages, brake, fleet_limits, workload_cache, lease
        )
        self._queue_status = QueueStatus(manager, config_cache, workload_cache, lease)
        recounted = self._queue_status.queue.add
        self._feeder = feeder = Feeder(
            manager, config_cache, manager_jobs, workload_cache, dirty_set, lease, vet, recounted
        )
        self._expiry = JobExpiry(manager, manager_jobs, workload_cache, lease, config.backlog.keep_finished)
        surcharges = Surcharges(config_cache, workload_cache, dirty_set)
        observer = Observer(
            config_cache,
            manager_jobs,
            connections,
            workload_cache,
            dirty_set,
            outages,
            brake,
            recovery,
            fleet_limits,
            reference_checker,
            feeder.expectations,
            surcharges,
        )
        self._workload_writer = WorkloadWriter(
            manager, config_cache, manager_jobs, observer, workload_cache, dirty_set, rush, lease
        )
        self._job_writer = JobWriter(manager, manager_jobs, workload_cache, connections, dirty_set, rush, lease)
        self._collector = GarbageCollector(manager, origin, manager_jobs, workload_cache, connections, brake, lease)
        worker_snapshots, auditor = (
            WorkerSnapshots(connections, fleet_limits, reference_checker, workload_cache),
            Auditor(workload_cache, dirty_set, lease),
        )
        explainer = Explainer(config_cache, workload_cache, worker_snapshots, connections)
        self._orders = Orders(
            connections,
            workload_cache,
            dirty_set,
            outages,
            brake,
            self._collector,
            explainer,
            feeder,
            manager_jobs,
            database,
            lease,
        )
        facts = FleetReport(config_cache, connections, fleet_limits, workload_cache)
        self._rollups = Rollups(config.history, database, workload_cache, facts)
        self._finalizers = Finalizers(manager, config_cache, workload_cache, lease)
        self._snapshots = PendingSnapshots(config, manager, config_cache, database, lease)
        self._events = Events(manager, config_cache.kinds, rush, lease)
        self._metrics = QueueMetrics(config, config_cache, manager_jobs, workload_cache)
        self._announced: Policy | None = None
        self._provisioning = Provisioning(manager, config_cache, manager_jobs, lease)
        self._cycle = Cycle(
            config_cache,
            observer,
            worker_snapshots,
            workload_cache,
            dirty_set,
            recovery,
            auditor,
            surcharges,
            Quarantine(manager_jobs, dirty_set),
            self._workload_writer.queue.add,
            self._act,
        )
        show_workers = self._worker_status.refresh
        self._runner = runner = WorkerRunner(
            config,
            origin,
            manager_jobs,
            workload_cache,
            dirty_set,
            self._collector,
            reference_copier,
            fleet_limits,
            rush,
            database,
            lease,
            self._events,
            show_workers,
        )
        self._connectors = ConnectorContext(
            config_cache,
            self._credentials,
            lease,
            dirty_set,
            origin,
            runner.serve,
            show_workers,
            workload_cache.live_on,
            self._adopts,
        )

    async def run(self) -> None:
        with self._config_cache.listening(self._declared):
            self._manager_jobs.report_to(self._dirty_set.workload_changed, self._provisioning.workload_changed)
            await self._recovery.reopen_finished()
            await self._workload_cache.load(self._database)
            await self._recovery.compare()
            await self._feeder.load()
            await self._outages.load()
            await self._brake.load()
            await self._fleet_limits.load()
            await self._credentials.secrets.open()
            await self._connections.load(self._connectors)
            self._show_brake()
            self._offers.refresh()
            self._fleet_quotas.refresh()
            self._finalizers.refresh()
            self._snapshots.refresh()
            log.info("leading", origin=self._origin)
            try:
                with self._metrics.exposed(), leading(self._connections, self._workload_cache):
                    await self._run_loops()
            finally:
                metrics.BRAKE_ENGAGED.set(0)

    async def _run_loops(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._credentials.secrets.follow_forever())
            tasks.create_task(self._connections.run(self._connectors))
            tasks.create_task(self._repeat())
            tasks.create_task(keep_renewing(self._manager, self._config_cache.config.namespace))
            for loop in (
                self._cycle,
                self._provisioning,
                self._outages,
                self._brake,
                self._orders,
                self._fleet_limits,
                self._reference_checker,
                self._rollups,
                self._feeder,
                self._feeder.restores,
            ):
                tasks.create_task(loop.run())
            tasks.create_task(self._queue_status.cohorts.run())
            tasks.create_task(self._workload_writer.rewording.run())
            for actor in (
                self._workload_writer,
                self._job_writer,
                self._worker_status,
                self._queue_status,
                self._finalizers,
                self._snapshots,
                self._events,
                self._collector,
                self._offers,
                self._lending,
                self._expiry,
            ):
                tasks.create_task(actor.queue.run())

    async def _repeat(self) -> None:
        # The jobs are short and await nothing, so they run inline.
        scheduler = AsyncIOScheduler(
            timezone=UTC, executors={"default": DebugExecutor()}, job_defaults={"misfire_grace_time": None}
        )
        if self._gc_seconds:
            scheduler.add_job(self._collector.request_all, "interval", seconds=self._gc_seconds)
        if self._snapshots.size:
            scheduler.add_job(self._snapshots.refresh, "interval", seconds=self._snapshot_seconds)
        # For each LocalQueue's recent usage, which decays without any change to a workload.
        sampling = self._config_cache.config.admission_fair_sharing.usage_sampling_interval
        scheduler.add_job(self._queue_status.refresh, "interval", seconds=sampling.total_seconds())
        scheduler.add_job(
            self._dirty_set.audit_is_due, "interval", seconds=self._config_cache.config.audit_interval.total_seconds()
        )
        scheduler.add_job(self._fleet_quotas.refresh, "interval", seconds=_FLEET_QUOTA_SECONDS)
        scheduler.add_job(self._lending.refresh, "interval", seconds=_LENDING_SECONDS)
        scheduler.start()
        try:
            await asyncio.Future()
        finally:
            scheduler.shutdown(wait=False)

    def _adopts(self, worker: str, leftover: Leftover) -> str | None:
        """What was once adopted stays so, also after the setting is taken out."""
        attempt = leftover.attempt(worker, self._manager_jobs.objects.get(leftover.workload))
        is_known = attempt in self._recovery.unknown_attempts or self._workload_cache.by_attempt(attempt) is not None
        return attempt if self._config_cache.config.adopt_from_kueue or is_known else None

    def _show_brake(self) -> None:
        metrics.BRAKE_ENGAGED.set(self._brake.engaged or bool(self._outages.held()))
        self._worker_status.refresh()

    def _show_terms(self, worker: str) -> None:
        self._offers.worker_changed(worker)
        self._worker_status.queue.add((resources.MULTIKUEUE_CLUSTERS, worker))

    def _declared(self, resource: Resource, meta: Meta) -> None:
        if resource in _ABOUT_WORKERS:
            self._connections.poke()
            self._worker_status.refresh()
        if resource in (resources.CLUSTER_QUEUES, resources.LOCAL_QUEUES):
            self._queue_status.queue.add(meta.key)
        if resource is resources.RUNTIME_CLASSES or resource in self._config_cache.kinds.runtimes:
            self._dirty_set.everything_changed()
        elif resource in SHAPING_REQUESTS:
            self._dirty_set.namespace_changed(meta.namespace or meta.name)
        if resource is resources.FOREIGN_CLUSTERS:
            self._lending.queue.add(meta.name)
        self._fleet_limits.declared(resource)
        self._offers.declared(resource, meta)
        self._provisioning.declared(resource, meta.name)
        self._finalizers.changed(resource, meta.name)
        self._dirty_set.wake()

    def _act(self, keys: Collection[Key], changes: list[WorkloadChange]) -> None:
        self._rush.counted(changes)
        self._feeder.committed(changes)
        self._expiry.looked_at(keys)
        for key in keys:
            workload = self._workload_cache.get(key)
            self._runner.act_on(key)
            urgent = workload is not None and (workload.state not in WAITING or workload.eviction is not None)
            self._workload_writer.queue.add(key, urgent=urgent)
            self._job_writer.queue.add(key, urgent=urgent)
        if self._workload_cache.policy is not self._announced:
            self._announced = self._workload_cache.policy
            self._queue_status.refresh()
            self._metrics.keep_only(self._announced)
        self._queue_status.counted(changes)
        for change in changes:
            try:
                self._events.announce([change])
                self._metrics.record([change])
            except Exception as error:
                self._dirty_set.fault(change.new.key, error)
            if change.is_transition:
                new = change.new
                log.debug("transition", workload=str(new.key), state=new.state.value, message=new.cause.message)
