"""Shows on each Reservation whether it can be honoured. It looks again at each until its window is over."""

from datetime import datetime
from functools import partial

from hub import clock
from hub.api.declared import Declared
from hub.api.extensions.reservations import ReservationPhase, ReservationSpec
from hub.api.resources import RESERVATIONS
from hub.controllers.capacity.fleet_quotas import FleetQuotas
from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.runtime.call_budget import Priority
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import ConfigChanged
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.manager_nodes import ManagerNodes
from hub.lifecycle.workers.connection import ConnectionReason
from hub.scheduling.config.policy import AdvanceReservation, ClusterQueue
from hub.scheduling.planning.risks import risk_of
from hub.scheduling.quota.snapshot import Snapshot
from hub.scheduling.reporting.reservation_status import Standing, of_granted, of_left_out, status_of

_REVIEW_SECONDS = 2
_REVIEWS_A_SECOND = 4
_CONNECTING_SECONDS = 20
_RETRY_SECONDS = 0.5


class ReservationStatus(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._manager_nodes = context.use(ManagerNodes)
        self._fleet_quotas = context.use(FleetQuotas)
        self._worker_snapshots = context.use(WorkerSnapshots)
        self._queue = context.work_queue("reservation status write", self._write, 1)
        context.topics.config_changed.subscribe(self._config_changed)

    async def load(self) -> None:
        for reservation in self._config_cache.reservations:
            self._queue.add(reservation.meta.name, Priority.ROUTINE)

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource is RESERVATIONS:
            self._queue.add(change.meta.name)

    async def _write(self, name: str) -> None:
        now, informer = clock.now(), self._config_cache.reservations
        if (seen := informer.named(name)) is None or (standing := self._standing(seen, now)) is None:
            return
        if standing.phase is not ReservationPhase.ENDED:
            self._queue.add_after(name, self._until_review(name, now))
        status = status_of(seen, standing, now)
        if all(seen.status.get(field) == value for field, value in status.items()):
            return
        # Workers that are not in sight yet, as after a takeover, would make it seem at risk or beyond a fleet's quota.
        is_in_doubt = standing.phase is not ReservationPhase.ENDED and self._awaits_workers(seen)
        if is_in_doubt and not self._queue.has_waited(name, _CONNECTING_SECONDS):
            self._queue.add_after(name, _RETRY_SECONDS)
            return
        informer.wrote(await self._manager.patch(RESERVATIONS, seen.meta, {"status": status}, "status"))

    def _standing(self, seen: Declared[ReservationSpec], now: datetime) -> Standing | None:
        if self._config_cache.drop_ended(now):
            self._dirty_set.wake()
        if seen.meta.name in self._config_cache.policy.reservation_faults:
            self._fleet_quotas.refresh()  # It may not have counted a worker that has just connected.
        if reservation := self._granted(seen.meta.name):
            return of_granted(reservation, self._config_cache.policy, partial(self._risk, reservation, now), now)
        return of_left_out(seen, self._config_cache.policy)

    def _granted(self, name: str) -> AdvanceReservation | None:
        return next((each for each in self._config_cache.policy.reservations if each.name == name), None)

    def _risk(self, reservation: AdvanceReservation, now: datetime) -> str | None:
        policy, forest = self._config_cache.policy, self._config_cache.forest
        roots = [forest.queues[reservation.cluster_queue].root]
        snapshot = Snapshot(policy, forest, self._workload_cache.scheduler_cache, roots, now)
        return risk_of(reservation, snapshot, self._worker_snapshots.fleet())

    def _until_review(self, name: str, now: datetime) -> float:
        """In seconds. The more there are, the less often each is looked at, apart from at its start and its end."""
        policy, reservation = self._config_cache.policy, self._granted(name)
        usual = max(_REVIEW_SECONDS, (len(policy.reservations) + len(policy.reservation_faults)) / _REVIEWS_A_SECOND)
        if reservation is None:
            return usual
        window = reservation.window
        edge = window.start if now < window.start else window.end
        return min(usual, max((edge - now).total_seconds(), _RETRY_SECONDS))

    def _awaits_workers(self, seen: Declared[ReservationSpec]) -> bool:
        policy, forest = self._config_cache.policy, self._config_cache.forest
        node = forest.queues.get(seen.spec.cluster_queue) if seen.spec else None
        if node is None:
            return False
        tree = (policy.cluster_queues[each.name] for each in node.root.queues)
        return any(self._is_connecting(queue) for queue in tree if queue.fleet_share or queue.name == node.name)

    def _is_connecting(self, queue: ClusterQueue) -> bool:
        if queue.multikueue is None:
            unusable = self._manager_nodes.unusable
            return queue.places_on_manager and unusable is not None and unusable.is_undecided
        for connector in filter(None, map(self._connections.connector, queue.multikueue.workers)):
            is_hopeful = connector.state.active or connector.state.reason is ConnectionReason.CONNECTING
            if is_hopeful and not (connector.session and connector.session.accepting):
                return True
        return False
