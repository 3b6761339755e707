"""Workers that exist only in memory. Pods go at once to the nodes that the real placement has chosen for them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from hub.api.resources import Key
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.cache.worker_usage import WorkerUsage, cluster_of, pods_of, topology_of
from hub.scheduling.nodes.free_capacity import FreeCapacity, Gating, UnknownCapacity
from hub.scheduling.nodes.inventory import Inventory
from hub.scheduling.nodes.plans import Plan
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot

_UNKNOWN = Unusable("there is no such worker")


@dataclass(frozen=True)
class SimulatedWorker:
    inventory: Inventory | None = None
    """The simulation changes it. With None, the worker always has room."""
    limits: WorkerLimits = field(default_factory=WorkerLimits)
    gating: Gating = Gating.WHERE_POSSIBLE


class SimulatedFleet:
    def __init__(self, workers: Mapping[str, SimulatedWorker | Unusable] | None = None) -> None:
        """The manager always has room, unless it is among `workers`."""
        self.workers = {MANAGER: SimulatedWorker(), **(workers or {})}
        self._bound: dict[Key, tuple[Inventory, Plan]] = {}

    def snapshot(self, usage: WorkerUsage) -> Fleet:
        """For one pass."""

        @cache
        def take(name: str) -> WorkerSnapshot | Unusable:
            if isinstance(worker := self.workers.get(name, _UNKNOWN), Unusable):
                return worker
            requests = usage.requests[name]
            in_use = Counter(usage.usage[name] if worker.limits.offered is not None else ())
            return WorkerSnapshot(self._room(worker, len(requests)), worker.limits, in_use, requests)

        return take

    def bind(self, key: Key, worker: str, plan: Plan, *, is_counted: bool = False) -> None:
        """Puts a workload's pods on those nodes. `is_counted` says that the worker's inventory has them already."""
        if (inventory := self._inventory(worker)) is None:
            return
        self._bound[key] = (inventory, plan)
        for node, amounts in () if is_counted else plan.items():
            inventory.use(node, amounts.items(), 1)

    def bind_as_placed(self, workload: Workload, fleet: Fleet) -> None:
        """After the pass over `fleet` that admitted it."""
        worker = cluster_of(workload)
        snapshot = fleet(worker) if worker and self._inventory(worker) else None
        if worker and isinstance(snapshot, WorkerSnapshot) and isinstance(snapshot.capacity, FreeCapacity):
            self.bind(workload.key, worker, snapshot.capacity.occupied_by(workload.key))

    def bind_starting(self, workload: Workload) -> None:
        """One that was admitted before the simulation began, and has no plan. Its pods go where there is room."""
        worker = cluster_of(workload)
        found = self.workers.get(worker or "")
        if worker is None or workload.key in self._bound or not isinstance(found, SimulatedWorker):
            return
        room, assigned, free = self._room(found, 0), topology_of(workload), []
        for pod_set in pods_of(workload):
            if pod_set.name in assigned:
                room.hold_assigned(workload.key, pod_set, assigned[pod_set.name], ())
            elif worker != MANAGER:
                free.append(pod_set)
        room.take(workload.key, room.fit(free) or ())
        self.bind(workload.key, worker, room.occupied_by(workload.key))

    def free(self, key: Key) -> None:
        if bound := self._bound.pop(key, None):
            inventory, plan = bound
            for node, amounts in plan.items():
                inventory.use(node, amounts.items(), -1)

    def plan_of(self, key: Key) -> Plan:
        bound = self._bound.get(key)
        return bound[1] if bound else {}

    def _inventory(self, name: str) -> Inventory | None:
        worker = self.workers.get(name)
        return worker.inventory if isinstance(worker, SimulatedWorker) else None

    def _room(self, worker: SimulatedWorker, jobs: int) -> FreeCapacity:
        if worker.inventory is None:
            return UnknownCapacity(jobs)
        scalable_nodes = worker.inventory.scalable_nodes(worker.limits.shapes)
        return FreeCapacity(worker.inventory, scalable_nodes, self.plan_of, worker.gating)
