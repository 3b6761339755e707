"""A copy of the workers, on which a forecast can start and end jobs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from hub.api.quantity import Amounts
from hub.api.resources import Key
from hub.scheduling.cache.worker_usage import cluster_of
from hub.scheduling.estimates.present import Present
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Inventory
from hub.scheduling.nodes.plans import Plan, sum_of
from hub.scheduling.placement.worker_snapshot import Fleet, Unusable, WorkerSnapshot
from hub.scheduling.simulator.fleet import SimulatedFleet, SimulatedWorker


class FleetCopy:
    def __init__(self) -> None:
        self.in_use = SimulatedFleet()
        self.when_empty = SimulatedFleet()
        """Nothing may be bound in it, since its inventories are not copies."""
        self.queued: set[str] = set()
        """The workers that have a queue of their own. Here they always have room."""
        self._inventories: dict[FreeCapacity, Inventory] = {}
        """A cluster with several names has one."""

    def fill(self, fleet: Fleet, present: Present) -> Iterator[None]:
        """The workers may change at each pause, so all that belongs to one is read between two."""
        holders: dict[str | None, list[Key]] = defaultdict(list)
        for workload in present.holders:
            holders[cluster_of(workload)].append(workload.key)
            yield
        for name in present.workers:
            if isinstance(worker := fleet(name), Unusable):
                self.in_use.workers[name] = self.when_empty.workers[name] = worker
            elif isinstance(worker.capacity, FreeCapacity) and worker.capacity.is_seen:
                yield from self._copy(name, worker, worker.capacity, holders[name])
            else:
                self.in_use.workers[name] = self.when_empty.workers[name] = SimulatedWorker(None, worker.limits)
                if not isinstance(worker.capacity, FreeCapacity):
                    self.queued.add(name)
            yield

    def _copy(self, name: str, worker: WorkerSnapshot, room: FreeCapacity, holders: Sequence[Key]) -> Iterator[None]:
        original = room.inventory
        plans = {key: plan for key in holders if (plan := room.occupied_by(key))}
        if room not in self._inventories:
            nodes, used = list(original.nodes.values()), _used(original, plans)
            self._inventories[room] = inventory = Inventory()
            inventory.runtime_classes = dict(original.runtime_classes)
            for node in nodes:
                inventory.use(node.name, used[node.name].items(), 1)
                inventory.replace(None, node)
                yield
        self.in_use.workers[name] = SimulatedWorker(self._inventories[room], worker.limits, room.gating)
        self.when_empty.workers[name] = SimulatedWorker(original.when_empty, worker.limits, room.gating)
        for key, plan in plans.items():
            self.in_use.bind(key, name, plan, is_counted=True)


def _used(inventory: Inventory, plans: Mapping[Key, Plan]) -> dict[str, Amounts]:
    """By node. It is never less than the plans, which also have pods that the inventory does not count yet."""
    planned: Plan = {}
    for plan in plans.values():
        for name, amounts in plan.items():
            planned[name] = sum_of(planned.get(name), amounts)
    return {
        name: {
            resource: amount
            for resource, whole in node.allocatable.items()
            if (amount := max(whole - inventory.gap(node, resource), planned.get(name, {}).get(resource, 0)))
        }
        for name, node in inventory.nodes.items()
    }
