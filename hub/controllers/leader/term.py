"""One term as leader: every controller, made, loaded and run.

A term begins by reading Postgres and listing the workers afresh, and any doubt about the
database or the lease ends it. Nothing is carried from one term into the next.
"""

import asyncio

import structlog

from hub.controllers.backlog.feeder import Feeder
from hub.controllers.capacity.fleet_quotas import FleetQuotas
from hub.controllers.capacity.lending import Lending
from hub.controllers.capacity.offers import Offers
from hub.controllers.cycle.cycle import Cycle
from hub.controllers.dispatch.garbage_collector import GarbageCollector
from hub.controllers.dispatch.worker_runner import WorkerRunner
from hub.controllers.gpu_use.sampler import GpuSampler
from hub.controllers.leader.orders import Orders
from hub.controllers.manager.child_jobs import ChildJobs
from hub.controllers.manager.deactivated_jobs import DeactivatedJobs
from hub.controllers.manager.events import Events
from hub.controllers.manager.finalizers import Finalizers
from hub.controllers.manager.job_expiry import JobExpiry
from hub.controllers.manager.job_writer import JobWriter
from hub.controllers.manager.pending_snapshot import PendingSnapshots
from hub.controllers.manager.provisioning import Provisioning
from hub.controllers.manager.queue_status import QueueStatus
from hub.controllers.manager.reservation_status import ReservationStatus
from hub.controllers.manager.worker_status import WorkerStatus
from hub.controllers.manager.workload_writer import WorkloadWriter
from hub.controllers.notifications.announcer import Announcer
from hub.controllers.notifications.delivery import Delivery
from hub.controllers.notifications.watcher import Watcher
from hub.controllers.pods.manager_exit_codes import ManagerExitCodes
from hub.controllers.pods.ungater import ManagerUngater
from hub.controllers.reporting.estimator import Estimator
from hub.controllers.reporting.health_metrics import HealthMetrics
from hub.controllers.reporting.manifest_keeper import ManifestKeeper
from hub.controllers.reporting.queue_metrics import QueueMetrics
from hub.controllers.reporting.rollups import Rollups
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.virtual_nodes.nodes import VirtualNodes
from hub.controllers.workers.token_renewal import TokenRenewal

log = structlog.get_logger()

# The order does not matter. What these use, such as the connections and the lost-worker timers, is made with them.
CONTROLLERS: tuple[type[Controller], ...] = (
    # Deciding
    Cycle,
    Feeder,
    Orders,
    # Acting on workers
    WorkerRunner,
    GarbageCollector,
    TokenRenewal,
    # Acting on the manager
    WorkloadWriter,
    JobWriter,
    JobExpiry,
    DeactivatedJobs,
    ChildJobs,
    ManagerUngater,
    Events,
    Finalizers,
    Provisioning,
    QueueStatus,
    ReservationStatus,
    WorkerStatus,
    PendingSnapshots,
    VirtualNodes,
    # Capacity
    Offers,
    Lending,
    FleetQuotas,
    # Notifications
    Announcer,
    Watcher,
    Delivery,
    # Reporting
    QueueMetrics,
    HealthMetrics,
    Rollups,
    ManifestKeeper,
    ManagerExitCodes,
    Estimator,
    GpuSampler,
)


class Term:
    def __init__(self, context: Context) -> None:
        self._context = context
        for kind in CONTROLLERS:
            context.use(kind)

    async def run(self) -> None:
        context, topics = self._context, self._context.topics
        with context.replica.config_cache.listening(
            lambda *change: topics.config_changed.publish(ConfigChanged(*change))
        ):
            context.manager_jobs.report_to(
                context.dirty_set.workload_changed,
                topics.workload_object_changed.publish,
                topics.child_job_changed.publish,
            )
            await context.recovery.load(context.replica.database)
            for controller in context.controllers.values():
                await controller.load()
            log.info("leading", origin=context.origin)
            async with asyncio.TaskGroup() as tasks:
                for loop in context.loops:
                    tasks.create_task(loop())
