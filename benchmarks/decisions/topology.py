"""The time to place a job of 64 pods that requires a rack, among 100 workers of 500 nodes each.

It is the hub's own code from the job's entry in its queue to the decision, with nodes and pods given to it in memory.
Each node has 8 GPUs, and each worker 5 racks of 100 nodes or 25 racks of 20.
"""

import gc
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count

from hub.api import keys, quantity
from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.topology import TopologyRequest
from hub.lifecycle.model.records import AssignedPodSet, Charge, Demand, Reservation, Timing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.cache.worker_usage import pods_of, topology_of
from hub.scheduling.config.policy import Check, ClusterQueue, Flavor, Group, Policy, PreemptionRules, Quota
from hub.scheduling.decisions import Admission, Decision, Preemption, records_after
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Inventory, Node
from hub.scheduling.nodes.plans import Placed, Plan, plan_of
from hub.scheduling.placement.worker_snapshot import Fleet, WorkerSnapshot
from hub.scheduling.scheduler import Scheduler

GPU = "nvidia.com/gpu"
_WORKERS, _NODES, _PODS, _JOBS, _IN_FLIGHT = 100, 500, 64, 200, 5
NOW = datetime.now(UTC)


def amounts(gpus: int) -> dict[str, int]:
    return dict(quantity.amounts({GPU: gpus, "cpu": 8 * gpus, "memory": f"{64 * gpus}Gi"}))


def pod_set_of(pods: int, gpus: int, topology: TopologyRequest | None = None) -> PodSet:
    requests = tuple(sorted(amounts(gpus).items()))
    return PodSet("main", pods, requests, requests, topology=topology)


class World:
    def __init__(self, busy: float, priorities: tuple[int, ...], *, with_limits: bool = False) -> None:
        """The hub's own jobs run on the share `busy` of the nodes: on 1 to 8 whole nodes, or 2 to 8 on one node."""
        self.rng, self._numbers, self._with_limits = random.Random(1), count(), with_limits
        self.scheduler_cache = SchedulerCache(AdmissionFairSharing())
        self.inventories = {f"worker-{number}": _nodes(100 if number % 2 else 20) for number in range(_WORKERS)}
        self.records: dict[Key, Workload] = {}
        self.bound: dict[Key, Plan] = {}
        for worker, inventory in self.inventories.items():
            for gpus, nodes in self._load(list(inventory.nodes), busy):
                job = self.job(pod_set_of(len(nodes), gpus), self.rng.choice(priorities))
                charges = tuple(Charge("any", resource, n * len(nodes)) for resource, n in amounts(gpus).items())
                since = NOW - timedelta(seconds=self.rng.uniform(0, 86400))
                reservation = Reservation(job.id, "cq", (AssignedPodSet("main", len(nodes), charges),), since, "check")
                self.bind(moves.admit(job, reservation, worker, job.id), [(node, 1) for node in nodes])

    def _load(self, nodes: list[str], busy: float) -> Iterator[tuple[int, list[str]]]:
        while nodes:
            gpus = self.rng.choice((1, 2, 4, 8, 8, 8, 8, 8))
            size = self.rng.choice((1, 2, 4, 8)) if gpus == 8 else 1
            taken, nodes = nodes[:size], nodes[size:]
            if self.rng.random() < busy:
                yield from [(gpus, taken)] * (8 // gpus)

    def scheduler(self, *, spare_quota: bool, backfills: bool = False) -> Scheduler:
        used = self.scheduler_cache.usage_by_queue.of(Key("", "cq")).usage
        queue = ClusterQueue(
            "cq",
            groups=(Group(tuple(amounts(1)), (Flavor("any", levels=("block", "rack", HOSTNAME)),)),),
            quotas={slot: Quota(10**22 if spare_quota else amount) for slot, amount in used.items()},
            checks=(Check("check", keys.MULTIKUEUE, True, "", tuple(self.inventories)),),
            preemption=PreemptionRules("LowerPriority"),
            backfills=backfills,
        )
        return Scheduler(Policy({"cq": queue}, {}), self.scheduler_cache)

    def job(self, pod_set: PodSet, priority: int) -> Workload:
        number = next(self._numbers)
        name, demand = f"job-{number}", Demand("queue", (pod_set,), priority)
        if self._with_limits:
            demand = replace(demand, deadline_seconds=self.rng.randrange(86400, 3 * 86400))
        return Workload(name, Key("ns", name), name, "Job", name, None, NOW, NOW, number, demand, cluster_queue="cq")

    def put(self, workload: Workload) -> None:
        self.scheduler_cache.replace(self.records.get(workload.key), workload)
        self.records[workload.key] = workload

    def bind(self, workload: Workload, nodes: list[tuple[str, int]]) -> None:
        self.bound[workload.key] = plan_of([Placed(pods_of(workload)[0], nodes)])
        self._use(workload, 1)
        self.put(replace(workload, timing=Timing(pods_ready=True)))

    def remove(self, key: Key) -> None:
        workload = self.records.pop(key)
        self._use(workload, -1)
        self.scheduler_cache.replace(workload, None)

    def _use(self, workload: Workload, sign: int) -> None:
        for node, used in self.bound.get(workload.key, {}).items():
            assert workload.attempt
            self.inventories[workload.attempt.worker].use(node, used.items(), sign)

    def fleet(self) -> Fleet:
        @cache
        def worker_snapshot(name: str) -> WorkerSnapshot:
            room = FreeCapacity(self.inventories[name], taken_by=lambda key: self.bound.get(key, {}))
            for key, workload in self.scheduler_cache.worker_usage.starting[name].items():
                room.hold_assigned(key, pods_of(workload)[0], topology_of(workload)["main"], ())
            return WorkerSnapshot(room, usage=Counter(), requests=self.scheduler_cache.worker_usage.requests[name])

        return worker_snapshot

    def decide(self, scheduler: Scheduler) -> tuple[Decision, float]:
        """Also gives the milliseconds."""
        began = time.perf_counter()
        self.scheduler_cache.changes.room = True  # Or an earlier refusal of the same shape would stand.
        (decision,) = scheduler.cycle(self.fleet(), NOW)
        elapsed = (time.perf_counter() - began) * 1000
        if isinstance(decision, Admission | Preemption):
            for workload in records_after(decision, self.records.__getitem__, lambda: str(next(self._numbers)), NOW):
                self.put(workload)
        return decision, elapsed


def _nodes(rack_size: int) -> Inventory:
    labels = (
        {"block": f"block-{number // 100}", "rack": f"rack-{number // rack_size}", HOSTNAME: f"node-{number}"}
        for number in range(_NODES)
    )
    return Inventory(Node(each[HOSTNAME], each, (), amounts(8) | {"pods": 110_000}) for each in labels)


def _measure(title: str, world: World, *, spare_quota: bool, sizes: tuple[int, ...], jobs: int = _JOBS) -> None:
    scheduler, running, in_flight = world.scheduler(spare_quota=spare_quota), len(world.records), list[Key]()
    times: dict[str, list[float]] = {"placed": [], "preempted": [], "refused": []}
    gc.set_threshold(100_000, 10, 20)  # As in `hub serve`.
    for _ in range(jobs):
        job = world.job(pod_set_of(_PODS, world.rng.choice(sizes), TopologyRequest("rack", is_required=True)), 5)
        world.put(job)
        decision, elapsed = world.decide(scheduler)
        outcome = {Admission: "placed", Preemption: "preempted"}.get(type(decision), "refused")
        times[outcome].append(elapsed)
        if isinstance(decision, Preemption):
            for victim in decision.victims:
                world.remove(victim.admitted_workload.key)
            decision, _ = world.decide(scheduler)
            assert isinstance(decision, Admission)
        if not isinstance(decision, Admission):
            world.remove(job.key)
            continue
        in_flight.append(job.key)
        if len(in_flight) > _IN_FLIGHT:
            oldest = world.records[in_flight.pop(0)]
            world.bind(oldest, [(domain[-1], pods) for domain, pods in topology_of(oldest)["main"].domains])
    figures = (
        f"{len(each)} {outcome}, median {statistics.median(each):.1f} ms, slowest {max(each):.0f} ms"
        for outcome, each in times.items()
        if each
    )
    print(f"{title}, {running} jobs running: {'; '.join(figures)}")


def measure() -> None:
    any_size = (1, 2, 4, 8)
    _measure("A required rack, 30% busy", World(0.3, (0,)), spare_quota=True, sizes=any_size)
    _measure("A required rack, all nodes busy", World(1, (0, 1, 2)), spare_quota=True, sizes=any_size)
    _measure("A required rack, all nodes and quota busy", World(1, (0, 1, 2)), spare_quota=False, sizes=any_size)
    _measure("A required rack that no victims free", World(1, (0, 9, 9)), spare_quota=True, sizes=(8,), jobs=10)
