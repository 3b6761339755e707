"""The fleet as one pass of the scheduler sees it."""

from collections import Counter, defaultdict
from functools import cache, partial

from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.dispatch.reference_checker import ReferenceChecker
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.session import WorkerSession
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.nodes.free_capacity import FreeCapacity, UnknownCapacity
from hub.scheduling.placement.worker_queues import WorkerQueues
from hub.scheduling.placement.worker_snapshot import CONNECTING, Fleet, Unusable, WorkerSnapshot


class WorkerSnapshots:
    def __init__(
        self,
        connections: Connections,
        fleet_limits: FleetLimits,
        reference_checker: ReferenceChecker,
        workload_cache: WorkloadCache,
    ) -> None:
        self._connections = connections
        self._fleet_limits = fleet_limits
        self._reference_checker = reference_checker
        self._workload_cache = workload_cache

    def fleet(self) -> Fleet:
        """A cluster with several names has one room, in which the work of all of them counts."""
        capacities: dict[str | None, FreeCapacity | WorkerQueues] = {}
        seen_through: dict[str | None, WorkerSession] = {}
        names, sent = cache(self._names_by_identity), self._workload_cache.scheduler_cache.worker_usage

        @cache
        def worker_snapshot(worker: str) -> WorkerSnapshot | Unusable:
            connector = self._connections.connector(worker)
            if connector is None:
                return Unusable("there is no such MultiKueueCluster")
            session, identity, limits = connector.session, connector.state.identity, self._fleet_limits.of(worker)
            if session is None or not session.accepting:
                return CONNECTING if connector.state.active else Unusable(f"not connected ({connector.state.reason})")
            if identity not in capacities:
                seen_through[identity] = session
                capacities[identity] = self._capacity(session, names()[identity] or [worker], limits)
            usage = Counter(sent.usage[worker]) if limits.offered is not None else Counter[str]()
            confirms, is_slow = (
                partial(self._reference_checker.confirms, worker),
                worker in self._reference_checker.slow,
            )
            lacks_class = partial(self._reference_checker.runtime_classes.rejection, seen_through[identity])
            return WorkerSnapshot(
                capacities[identity], limits, usage, sent.requests[worker], confirms, is_slow, lacks_class
            )

        return worker_snapshot

    def _names_by_identity(self) -> dict[str | None, list[str]]:
        names = defaultdict(list)
        for connector in self._connections:
            names[connector.state.identity].append(connector.state.worker)
        return names

    def _capacity(self, session: WorkerSession, names: list[str], limits: WorkerLimits) -> FreeCapacity | WorkerQueues:
        workload_cache, sent = self._workload_cache, self._workload_cache.scheduler_cache.worker_usage
        if session.queued:
            return session.queues({w.key: w for name in names for w in workload_cache.last_sent_to(name)}.values())
        if not session.sees_room:
            return UnknownCapacity(sum(len(sent.requests[name]) for name in names))
        starting = {key: workload for name in names for key, workload in sent.starting[name].items()}
        return session.nodes.room(starting, limits.shapes, workload_cache.latest, workload_cache.by_attempt)
