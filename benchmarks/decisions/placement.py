"""The time to place one job among 100 workers of 500 nodes each.

It is the hub's own code from a job's entry in the line to the decision, with nodes and pods given to it in memory.
"""

import random
import statistics
import time
import uuid
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from functools import cache

from benchmarks.decisions import planning, topology
from hub.api import keys, quantity
from hub.api.extensions.annotations import Strategy
from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.jobs.pods.constraints import Constraints
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.records import Demand, Timing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.cache.worker_usage import pods_of, still_to_come
from hub.scheduling.config.policy import Check, ClusterQueue, Flavor, Group, Policy, Quota
from hub.scheduling.decisions import Admission, records_after
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Inventory, Node
from hub.scheduling.placement.worker_snapshot import Fleet, WorkerSnapshot
from hub.scheduling.scheduler import Scheduler

_WORKERS, _NODES, _JOBS, _IN_FLIGHT = 100, 500, 1000, 20
_GPU, _MODELS = "nvidia.com/gpu", {"t4": 2, "l40": 4, "a100": 8, "h100": 8}
_NOW = datetime.now(UTC)


def _amounts(gpus: int) -> dict[str, int]:
    return dict(quantity.amounts({_GPU: gpus, "cpu": 8 * gpus, "memory": f"{64 * gpus}Gi"}))


def _worker(rng: random.Random, busy: float) -> tuple[Inventory, WorkerLimits]:
    """Other people's pods use the share `busy` of the GPUs. Every second worker is limited by an offer."""
    inventory = Inventory()
    for number in range(_NODES):
        name, (model, gpus) = f"node-{number}", rng.choice(list(_MODELS.items()))
        labels = {"model": model, "zone": f"zone-{number % 3}", "kubernetes.io/hostname": name}
        inventory.replace(None, Node(name, labels, (), _amounts(gpus) | {"pods": 110_000}))
        inventory.use(name, _amounts(sum(rng.random() < busy for _ in range(gpus))).items(), 1)
    offer = WorkerLimits(offered=_amounts(1000), prices={_GPU: Fraction(rng.uniform(1, 4))})
    return inventory, rng.choice((WorkerLimits(), offer))


def _job(rng: random.Random, number: int) -> Workload:
    selector = rng.choice(({}, {"model": "a100"}, {"model": "h100"}, {"model": "h100", "zone": "zone-1"}))
    requests = tuple(sorted(_amounts(rng.choice((1, 1, 2, 4, 8))).items()))
    count = rng.choice((1, 1, 1, 2, 8, 64))
    demand = Demand("queue", (PodSet("main", count, requests, requests, Constraints.of({"nodeSelector": selector})),))
    name = f"job-{number}"
    return Workload(name, Key("ns", name), name, "Job", name, None, _NOW, _NOW, number, demand, cluster_queue="cq")


def _fleet(workers: dict[str, tuple[Inventory, WorkerLimits]], scheduler_cache: SchedulerCache) -> Fleet:
    @cache
    def worker_snapshot(name: str) -> WorkerSnapshot:
        (inventory, limits), sent = workers[name], scheduler_cache.worker_usage
        room = FreeCapacity(inventory)
        if starting := sent.starting[name]:
            room.hold(still_to_come((workload, ()) for workload in starting.values()))
        return WorkerSnapshot(room, limits, Counter(sent.usage[name]), sent.requests[name])

    return worker_snapshot


def measure(strategy: Strategy, busy: float) -> None:
    rng = random.Random(1)
    workers = {f"worker-{number}": _worker(rng, busy) for number in range(_WORKERS)}
    check = Check("check", keys.MULTIKUEUE, True, "", tuple(workers), strategy=strategy)
    quotas = {("any", resource): Quota(10**20) for resource in _amounts(1)}
    queue = ClusterQueue("cq", groups=(Group(tuple(_amounts(1)), (Flavor("any"),)),), quotas=quotas, checks=(check,))
    scheduler_cache = SchedulerCache(AdmissionFairSharing())
    scheduler, in_flight = Scheduler(Policy({"cq": queue}, {}), scheduler_cache), list[Workload]()
    times: dict[bool, list[float]] = {True: [], False: []}
    for number in range(_JOBS):
        job, began = _job(rng, number), time.perf_counter()
        scheduler_cache.replace(None, job)
        scheduler_cache.changes.room = True  # Or an earlier refusal of the same shape would stand.
        (decision,) = scheduler.cycle(_fleet(workers, scheduler_cache), _NOW)
        times[isinstance(decision, Admission)].append((time.perf_counter() - began) * 1000)
        if not isinstance(decision, Admission):
            scheduler_cache.replace(job, None)
            continue
        in_flight += records_after(decision, {job.key: job}.__getitem__, lambda: str(uuid.uuid4()), _NOW)
        scheduler_cache.replace(job, in_flight[-1])
        if len(in_flight) > _IN_FLIGHT:
            _bind(in_flight.pop(0), workers, scheduler_cache)
    placed, refused = times[True], times[False]
    print(
        f"{strategy:9} {busy:4.0%} busy: {len(placed):4} placed, median {statistics.median(placed):.1f} ms, "
        f"99th percentile {statistics.quantiles(placed, n=100)[-1]:.0f} ms"
        + (f"; {len(refused)} found no room, median {statistics.median(refused):.1f} ms" if refused else "")
    )


def _bind(
    workload: Workload, workers: dict[str, tuple[Inventory, WorkerLimits]], scheduler_cache: SchedulerCache
) -> None:
    assert workload.attempt
    inventory, _ = workers[workload.attempt.worker]
    for node, amounts in (FreeCapacity(inventory).plan(pods_of(workload)) or {}).items():
        inventory.use(node, amounts.items(), 1)
    scheduler_cache.replace(workload, replace(workload, timing=Timing(pods_ready=True)))


if __name__ == "__main__":
    for each in Strategy:
        for share in (0.3, 0.9):
            measure(each, share)
    topology.measure()
    planning.measure()
