"""The fleet as one pass of the scheduler sees it, and the lookups that the pass asks for."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from hub import clock
from hub.api.resources import Key
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.cycle.staging import Staging
from hub.controllers.dispatch.reference_checker import ReferenceChecker
from hub.controllers.dispatch.runtime_classes import RuntimeClasses
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.manager_nodes import ManagerNodes
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.nodes.free_capacity import FreeCapacity, UnknownCapacity
from hub.scheduling.placement.ranking import Rankings
from hub.scheduling.placement.worker_queues import WorkerQueues
from hub.scheduling.placement.worker_snapshot import CONNECTING, FleetSnapshot, Unusable, WorkerSnapshot


class WorkerSnapshots(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._staging = context.use(Staging)
        self._connections = context.use(Connections)
        self._manager_nodes = context.use(ManagerNodes)
        self._fleet_limits = context.use(FleetLimits)
        self._reference_checker = context.use(ReferenceChecker)
        self._runtime_classes = context.use(RuntimeClasses)
        self._worker_usage = context.workload_cache.scheduler_cache.worker_usage
        self._rankings = Rankings()
        self._worker_usage.on_change = self._rankings.worker_changed
        for topic in (context.topics.worker_changed, context.topics.worker_limits_changed, context.topics.room_changed):
            topic.subscribe(self._rankings.worker_changed)

    def fleet(self) -> FleetSnapshot:
        """A cluster with several names has one capacity, in which the work of all of them counts."""
        capacities: dict[str | None, tuple[FreeCapacity | WorkerQueues, WorkerSession]] = {}
        now = clock.monotonic()
        books_nodes = cache(lambda: self._config_cache.policy.books_nodes)

        def take(worker: str) -> WorkerSnapshot | Unusable:
            if worker == MANAGER:
                return self._manager_nodes.unusable or self._of_manager()
            if (connector := self._connections.connector(worker)) is None:
                return Unusable("there is no such MultiKueueCluster")
            session, identity, limits = connector.session, connector.state.identity, self._fleet_limits.of(worker)
            if session is None or not session.accepting:
                return CONNECTING if connector.state.active else Unusable(f"not connected ({connector.state.reason})")
            names = self._connections.names_of(worker)
            if identity not in capacities:
                capacities[identity] = (self._capacity(session, names, limits, one_by_one=books_nodes()), session)
            capacity, seen_through = capacities[identity]
            return WorkerSnapshot(
                capacity,
                limits,
                usage=Counter(self._worker_usage.usage[worker] if limits.offered is not None else ()),
                requests=self._worker_usage.requests[worker],
                has_references=partial(self._has_references, worker, now),
                is_slow=worker in self._reference_checker.slow,
                runtime_class_problem=partial(self._runtime_classes.problem, seen_through),
                nodes_seen_through=seen_through.name,
                is_steady=len(names) == 1 and not session.queued,
                on_change=partial(self._rankings.worker_changed, worker),
            )

        return FleetSnapshot(take, self._rankings)

    def start_lookups(self, fleet: FleetSnapshot) -> None:
        """After the pass. They only read from workers, so they need not wait for its commit."""
        for worker, snapshot in fleet.taken.items():
            if isinstance(snapshot, Unusable) or worker == MANAGER:
                continue
            for key, was_confirmed in snapshot.lookups.references.items():
                if workload := self._staging.latest(key):
                    self._reference_checker.look_up(worker, workload, was_confirmed=was_confirmed)
            for name in snapshot.lookups.runtime_classes:
                self._runtime_classes.look_up(snapshot.nodes_seen_through, name)

    def _of_manager(self) -> WorkerSnapshot:
        starting, latest = self._worker_usage.starting[MANAGER], self._staging.latest
        return WorkerSnapshot(self._manager_nodes.nodes.room(starting, (), latest, self._latest_by_attempt))

    def _has_references(self, worker: str, now: float, key: Key) -> bool:
        workload = self._staging.latest(key)
        return workload is None or self._reference_checker.has_found_all(worker, workload, now)

    def _capacity(
        self, session: WorkerSession, names: Sequence[str], limits: WorkerLimits, *, one_by_one: bool
    ) -> FreeCapacity | WorkerQueues:
        sent, latest = self._worker_usage, self._staging.latest
        if session.queued:
            keys = dict.fromkeys(key for name in names for key in sent.requests[name])
            return session.queues(list(filter(None, map(latest, keys))))
        if not session.sees_room:
            return UnknownCapacity(sum(len(sent.requests[name]) for name in names))
        starting = {key: workload for name in names for key, workload in sent.starting[name].items()}
        return session.nodes.room(starting, limits.shapes, latest, self._latest_by_attempt, one_by_one=one_by_one)

    def _latest_by_attempt(self, attempt: str) -> Workload | None:
        committed = self._workload_cache.by_attempt(attempt)
        return self._staging.latest(committed.key) if committed else None
