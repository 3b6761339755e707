"""Keeps the quota of ClusterQueues that follow the fleet current. Their specs are left alone."""

from collections import Counter

from hub.api.resources import Key
from hub.controllers.catalog import Catalog
from hub.controllers.connections import Connections
from hub.controllers.inbox import Inbox
from hub.controllers.ledger import Ledger
from hub.controllers.worker_terms import WorkerTerms
from hub.scheduling import fleet_quota
from hub.scheduling.policy import ClusterQueue, Slot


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

    def refresh(self) -> None:
        quotas = {
            name: fleet_quota.share_of(queue, self._total(queue), queue.fleet_share)
            for name, queue in self._catalog.policy.cluster_queues.items()
            if queue.fleet_share and queue.multikueue
        }
        self._on_nodes = {key: entry for key, entry in self._on_nodes.items() if key[0] in quotas}
        if self._catalog.follow_fleet(quotas):
            self._inbox.wake()

    def _total(self, queue: ClusterQueue) -> Counter[Slot]:
        """A worker that takes no work still counts with what it has, or that would use up the others' quota."""
        assert queue.multikueue and queue.fleet_share
        held: dict[str | None, Counter[Slot]] = {}
        for holder in self._ledger.board.holders[queue.name].values():
            held.setdefault(holder.worker, Counter()).update(holder.charges)
        total, counted = Counter[Slot](), set[str | None]()
        for worker in queue.multikueue.workers:
            link, usable = self._connections.link(worker), self._usable(queue, worker)
            if link and usable is not None and link.state.identity not in counted:
                counted.add(link.state.identity)
                total.update(usable)
            elif usable is None:
                total.update({slot: -(-n // queue.fleet_share) for slot, n in held.get(worker, Counter()).items()})
        return total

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
