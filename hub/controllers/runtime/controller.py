"""What a controller is, and what it is given.

A controller says all that it needs in its constructor: the other controllers that it uses, its subscriptions,
its work queues and its periodic work. Then every controller is loaded, and only then does any run.
"""

from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import TypeVar, cast

from hub.api.extensions.receivers import Address, Answer
from hub.api.model import Json
from hub.config import Config
from hub.controllers.runtime.call_budget import CallBudget
from hub.controllers.runtime.periodic import Periodic
from hub.controllers.runtime.topics import Committed, Topics
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.controllers.state.recovery import Recovery
from hub.controllers.state.workload_cache import WorkloadCache
from hub.jobs.kind import JobKind
from hub.kube.client import Cluster
from hub.lifecycle.model.workload import WorkloadChange
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.store.db.database import Database
from hub.store.leader.lease import Lease

Vetting = Callable[[JobKind, Json, str], Awaitable[str | None]]
"""Does to a new job what the webhooks would if that user created it, and says what they would object to."""

C = TypeVar("C", bound="Controller")
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Replica:
    """What outlasts a term, and all by which the leader reaches the world."""

    config: Config
    manager: Cluster
    config_cache: ConfigCache
    database: Database
    connect_worker: Callable[[bytes], Cluster]
    """From a kubeconfig."""
    vet: Vetting
    post: Callable[[Address, str, bytes], Awaitable[Answer]]
    """Sends a notification's id and body to a receiver."""


class Context:
    """What the controllers of one term share."""

    def __init__(self, replica: Replica, origin: str, manager_jobs: ManagerJobs, lease: Lease) -> None:
        self.replica = replica
        self.origin = origin
        self.manager_jobs = manager_jobs
        self.lease = lease
        self.workload_cache = WorkloadCache(SchedulerCache(replica.config.admission_fair_sharing))
        self.recovery = Recovery(manager_jobs, self.workload_cache, lease)
        self.dirty_set = DirtySet()
        self.topics = Topics()
        self.periodic = Periodic()
        self.controllers: dict[type[Controller], Controller] = {}
        """Each comes after those that it uses."""
        self.loops: list[Callable[[], Coroutine[None, None, None]]] = [self.periodic.run]

    def use(self, kind: type[C]) -> C:
        """The term's one controller of that kind, made when it is first asked for."""
        if kind not in self.controllers:
            self.controllers[kind] = controller = kind(self)
            self.loops.append(controller.run)
        return cast(C, self.controllers[kind])

    def work_queue(
        self,
        name: str,
        handle: Callable[[K], Awaitable[None]],
        concurrency: int,
        *,
        spare: int = 0,
        on_fault: Callable[[K, Exception], None] | None = None,
    ) -> WorkQueue[K]:
        """It has a budget of its own, and runs for as long as the term."""
        queue = WorkQueue(name, handle, CallBudget(self.lease, concurrency, spare=spare), on_fault=on_fault)
        self.loops.append(queue.run)
        return queue

    def on_each_change(self, subscriber: Callable[[WorkloadChange], None]) -> None:
        """Each committed change. An error puts that workload in quarantine, and the others go on."""

        def contained(committed: Committed) -> None:
            for change in committed.changes:
                try:
                    subscriber(change)
                except Exception as error:
                    self.dirty_set.fault(change.new.key, error)

        self.topics.committed.subscribe(contained)


class Controller:
    def __init__(self, context: Context) -> None:
        self._config = context.replica.config
        self._manager = context.replica.manager
        self._config_cache = context.replica.config_cache
        self._database = context.replica.database
        self._manager_jobs = context.manager_jobs
        self._workload_cache = context.workload_cache
        self._dirty_set = context.dirty_set
        self._topics = context.topics
        self._lease = context.lease

    async def load(self) -> None:
        """What must be done before the first cycle. The workloads are loaded, as are the controllers that it uses."""

    async def run(self) -> None:
        """A loop of its own, if it has one. An error here ends the term."""
