"""The workers of a load file, as nodes and limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from hub.api import quantity
from hub.api.meta import Meta
from hub.errors import ConfigError, InvalidObjectError
from hub.jobs.pods.constraints import HOSTNAME, NODE_NAME, hard_taints
from hub.lifecycle.offers.worker_limits import WorkerLimits, own_limits
from hub.scheduling.nodes.inventory import Inventory, Node
from hub.scheduling.simulator.fleet import SimulatedWorker
from hub.scheduling.simulator.load import DescribedWorker

_POD_SLOTS = {"pods": "110"}


def workers_of(described: Sequence[DescribedWorker], clusters: Mapping[str, Meta]) -> dict[str, SimulatedWorker]:
    """`clusters` are the MultiKueueClusters among the manifests."""
    workers = {}
    for worker in described:
        limits = own_limits(clusters[worker.name]) if worker.name in clusters else WorkerLimits()
        try:
            inventory = Inventory(_nodes(worker))
        except InvalidObjectError as error:
            raise ConfigError(f"the nodes of worker {worker.name}: {error}") from None
        workers[worker.name] = SimulatedWorker(inventory, replace(limits, labels={**limits.labels, **worker.labels}))
    return workers


def _nodes(worker: DescribedWorker) -> Iterator[Node]:
    """A domain is named after its first node, so no two groups share one."""
    numbers, digits = count(), len(str(sum(group.count for group in worker.nodes) - 1))
    for group in worker.nodes:
        allocatable = quantity.amounts(_POD_SLOTS | group.allocatable)
        taints = hard_taints(taint.model_dump() for taint in group.taints)
        names = [f"{worker.name}-{next(numbers):0{digits}}" for _ in range(group.count)]
        for index, name in enumerate(names):
            domains = {label: names[index - index % size] for label, size in group.nodes_per.items()}
            yield Node(name, group.labels | domains | {HOSTNAME: name, NODE_NAME: name}, taints, allocatable)
