"""Keeps the quota of ClusterQueues that follow the fleet current. Their specs are left alone."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping

from hub.api.resources import Key
from hub.controllers.capacity.worker_limits import WorkerTerms
from hub.controllers.state.config_cache import Catalog
from hub.controllers.state.dirty_set import Inbox
from hub.controllers.state.workload_cache import Ledger
from hub.controllers.workers.connections import Connections
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.placement import fleet_quota


class FleetQuotas:
    def __init__(
        self, catalog: Catalog, connections: Connections, terms: WorkerTerms, ledger: Ledger, inbox: Inbox
    ) -> None:
        self._catalog = catalog
        self._connections = connections
        self._terms = terms
        self._ledger = ledger
        self._inbox = inbox
        self._on_nodes: dict[tuple[str, str], tuple[object, Counter[Slot]]] = {}
        self._began = time.monotonic()
        self._seen_at: dict[str, float] = {}

    def refresh(self) -> None:
        self._seen_at |= {link.state.worker: time.monotonic() for link in self._connections if link.session}
        following = [q for q in self._catalog.policy.cluster_queues.values() if q.fleet_share and q.multikueue]
        held = self._held() if following else {}
        quotas = {queue.name: self._quota(queue, held) for queue in following}
        self._on_nodes = {key: entry for key, entry in self._on_nodes.items() if key[0] in quotas}
        if self._catalog.follow_fleet(quotas):
            self._inbox.wake()

    def _held(self) -> dict[str | None, Counter[Slot]]:
        """By worker, for all queues."""
        held: dict[str | None, Counter[Slot]] = defaultdict(Counter)
        for holders in self._ledger.board.holders.values():
            for holder in holders.values():
                held[holder.worker].update(holder.charges)
        return held

    def _quota(self, queue: ClusterQueue, held: Mapping[str | None, Counter[Slot]]) -> dict[Slot, int]:
        """A worker that takes no work still counts with what runs there, or that would use up the others' quota."""
        assert queue.multikueue and queue.fleet_share
        total, counted = Counter[Slot](), set[str | None]()
        for worker in queue.multikueue.workers:
            link, usable = self._connections.link(worker), self._usable(queue, worker)
            if link and usable is not None and link.state.identity not in counted:
                counted.add(link.state.identity)
                total.update(usable)
            elif usable is None:
                total.update(held.get(worker))
        quota = fleet_quota.share_of(queue, total, queue.fleet_share)
        if not any(map(self._may_return, queue.multikueue.workers)):
            return quota
        # A queue that looked as if it borrowed could be preempted, just because a worker is out of sight.
        used = Counter[Slot]()
        for holder in self._ledger.board.holders[queue.name].values():
            used.update(holder.charges)
        return {slot: max(amount, used[slot]) for slot, amount in quota.items()}

    def _may_return(self, worker: str) -> bool:
        patience = self._catalog.config.multi_kueue.worker_lost_timeout.total_seconds()
        is_away = self._catalog.workers.named(worker) is not None and self._connections.session(worker) is None
        return is_away and time.monotonic() < self._seen_at.get(worker, self._began) + patience

    def _usable(self, queue: ClusterQueue, worker: str) -> Counter[Slot] | None:
        session, terms = self._connections.session(worker), self._terms.of(worker)
        if session is None or terms.closed:
            return None
        if session.queued:
            entrances: list[Key] = [
                k for k, spec in self._catalog.policy.local_queues.items() if spec.cluster_queue == queue.name
            ]
            return fleet_quota.within_offer(
                queue, fleet_quota.in_queues(queue, session.queues_behind(entrances)), terms
            )
        inventory = session.nodes.inventory
        version = (inventory, inventory.node_changes, queue.groups, terms.shapes)
        if self._on_nodes.get((queue.name, worker), (None,))[0] != version:
            nodes = [*((node, 1) for node in inventory.nodes.values()), *inventory.spares(terms.shapes)]
            self._on_nodes[queue.name, worker] = (version, fleet_quota.on_nodes(queue, nodes))
        return fleet_quota.within_offer(queue, self._on_nodes[queue.name, worker][1], terms)
