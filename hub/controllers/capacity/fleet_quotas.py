"""Keeps the quota of ClusterQueues that follow the fleet current. Their specs are left alone."""

from collections import Counter

from hub import clock
from hub.api.resources import Key
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.placement import fleet_quota

_REFRESH_SECONDS = 1


class FleetQuotas(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._fleet_limits = context.use(FleetLimits)
        self._on_nodes: dict[tuple[str, str], tuple[object, Counter[Slot]]] = {}
        self._seen_at: dict[str, float] = {}
        """When each worker of such a queue was last connected, or else when it began to count."""
        context.periodic.every(_REFRESH_SECONDS, self.refresh)

    async def load(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        following = [q for q in self._config_cache.policy.cluster_queues.values() if q.fleet_share and q.multikueue]
        now, session = clock.monotonic(), self._connections.session
        workers = {worker for queue in following for worker in queue.workers}
        self._seen_at = {worker: now if session(worker) else self._seen_at.get(worker, now) for worker in workers}
        quotas = {queue.name: self._quota(queue) for queue in following}
        self._on_nodes = {key: entry for key, entry in self._on_nodes.items() if key[0] in quotas}
        if self._config_cache.follow_fleet(quotas):
            self._dirty_set.wake()

    def _quota(self, queue: ClusterQueue) -> dict[Slot, int]:
        """A worker that takes no work still counts with what runs there, or that would use up the others' quota."""
        assert queue.multikueue and queue.fleet_share
        total, counted = Counter[Slot](), set[str | None]()
        for worker in queue.multikueue.workers:
            connector, usable = self._connections.connector(worker), self._usable(queue, worker)
            if connector and usable is not None and connector.state.identity not in counted:
                counted.add(connector.state.identity)
                total.update(usable)
            elif usable is None:
                for workload in self._workload_cache.live_on(worker):
                    total.update(workload.reservation.held() if workload.reservation else {})
        quota = fleet_quota.share_of(queue, total, queue.fleet_share)
        if not any(map(self._may_return, queue.multikueue.workers)):
            return quota
        # A queue that looked as if it borrowed could be preempted, just because a worker is out of sight.
        used = self._workload_cache.usage_by_queue.of(Key("", queue.name)).usage
        return {slot: max(amount, used[slot]) for slot, amount in quota.items()}

    def _may_return(self, worker: str) -> bool:
        lost_after = self._config_cache.config.multi_kueue.worker_lost_timeout.total_seconds()
        is_away = self._config_cache.workers.named(worker) is not None and self._connections.session(worker) is None
        return is_away and clock.monotonic() < self._seen_at[worker] + lost_after

    def _usable(self, queue: ClusterQueue, worker: str) -> Counter[Slot] | None:
        session, limits = self._connections.session(worker), self._fleet_limits.of(worker)
        if session is None or limits.closed:
            return None
        if session.queued:
            entrances: list[Key] = [
                k for k, spec in self._config_cache.policy.local_queues.items() if spec.cluster_queue == queue.name
            ]
            return fleet_quota.within_offer(
                queue, fleet_quota.in_queues(queue, session.queues_behind(entrances)), limits
            )
        inventory = session.nodes.inventory
        version = (inventory, inventory.node_changes, queue.groups, limits.shapes)
        if self._on_nodes.get((queue.name, worker), (None,))[0] != version:
            nodes = [*((node, 1) for node in inventory.nodes.values()), *inventory.scalable_nodes(limits.shapes)]
            self._on_nodes[queue.name, worker] = (version, fleet_quota.on_nodes(queue, nodes))
        return fleet_quota.within_offer(queue, self._on_nodes[queue.name, worker][1], limits)
