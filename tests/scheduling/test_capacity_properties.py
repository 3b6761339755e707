"""On seeded fleets, whatever the hub has sent to a worker fits on its nodes and within its offers.

The judge shares no code with placement: it tries every way to put the pods on the nodes.
"""

import os
import random
import uuid
from collections import Counter
from dataclasses import dataclass, field, replace

from hub.api import keys
from hub.api.extensions.annotations import NodeShape, Strategy
from hub.config import AdmissionFairSharing
from hub.jobs.pods.constraints import Taint
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.cache.worker_usage import still_to_come
from hub.scheduling.config.policy import Check, ClusterQueue, Flavor, Group, Policy, Quota
from hub.scheduling.decisions import Admission, records_after
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Inventory
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot
from hub.scheduling.scheduler import Scheduler
from tests.support.objects.values import GPU, NOW, node, pods, record

WORLDS = int(os.environ.get("HUB_TEST_WORLDS", "300"))
MODELS = ("t4", "a100")


@dataclass(frozen=True)
class Pod:
    gpus: int
    cpus: int
    model: str | None = None
    tolerant: bool = False

    @property
    def requests(self):
        return (*self.pod_set("", 1).requests, ("pods", 1000))

    def pod_set(self, name, count):
        spec = {"nodeSelector": {"model": self.model}} if self.model else {}
        spec |= {"tolerations": [{"key": "spot", "operator": "Exists"}]} if self.tolerant else {}
        return pods(count, name, spec, cpu=self.cpus, **({"gpu": self.gpus} if self.gpus else {}))


@dataclass(frozen=True, order=True)
class Machine:
    model: str
    spot: bool
    gpus: int
    cpus: int

    def takes(self, pod):
        suits = pod.model in (None, self.model) and (pod.tolerant or not self.spot)
        return suits and pod.gpus <= self.gpus and pod.cpus <= self.cpus

    def less(self, pod, sign=1):
        return replace(self, gpus=self.gpus - sign * pod.gpus, cpus=self.cpus - sign * pod.cpus)


def arrangement(waiting, machines, hopeless=None):
    """The index of a machine for each pod, or None."""
    hopeless = set() if hopeless is None else hopeless
    if not waiting:
        return []
    if (state := (len(waiting), tuple(sorted(machines)))) in hopeless:
        return None
    for index, machine in enumerate(machines):
        if machine.takes(waiting[0]):
            left = [*machines[:index], machine.less(waiting[0]), *machines[index + 1 :]]
            if (rest := arrangement(waiting[1:], left, hopeless)) is not None:
                return [index, *rest]
    hopeless.add(state)
    return None


@dataclass
class Worker:
    limits: WorkerLimits
    free: list[Machine]
    """Its nodes, and after them those that it could add."""
    inventory: Inventory
    waiting: dict = field(default_factory=dict)
    bound: dict = field(default_factory=dict)

    @classmethod
    def drawn(cls, rng):
        machines = [
            Machine(rng.choice(MODELS), rng.random() < 0.2, rng.choice((0, 2, 4, 8)), rng.choice((8, 16)))
            for _ in range(rng.randint(1, 4))
        ]
        taints = (Taint("spot", "", "NoSchedule"),)
        nodes = [
            node(str(n), {"model": m.model}, taints * m.spot, gpu=m.gpus, cpu=m.cpus) for n, m in enumerate(machines)
        ]
        spare = rng.choice((0, 0, 2))
        shape = NodeShape(max_count=spare, allocatable={GPU: "4", "cpu": "8"}, labels={"model": "new"})
        offered = rng.choice((None, {GPU: rng.randint(0, 12) * 1000}, {GPU: 16_000, "cpu": 12_000}))
        worker = cls(
            WorkerLimits(offered=offered, shapes=(shape,)),
            machines + [Machine("new", False, 4, 8)] * spare,
            Inventory(nodes),
        )
        for index, machine in enumerate(machines):
            worker.occupy(index, Pod(rng.randint(0, machine.gpus // 2), rng.randint(1, 4)))
        return worker

    def occupy(self, index, pod, sign=1):
        self.free[index] = self.free[index].less(pod, sign)
        self.inventory.use(str(index), ((GPU, pod.gpus * 1000), ("cpu", pod.cpus * 1000)), sign)

    def check(self):
        """Returns a machine for each pod that waits."""
        ours = [pod for each in self.waiting.values() for pod in each]
        found = arrangement(ours, self.free)
        assert found is not None, (ours, self.free)
        ours += [pod for each in self.bound.values() for _, pod in each]
        used = {GPU: sum(pod.gpus for pod in ours), "cpu": sum(pod.cpus for pod in ours)}
        assert all(used[resource] * 1000 <= limit for resource, limit in (self.limits.offered or {}).items()), used
        return found

    def move_on(self, rng):
        """Some jobs' pods get their nodes, and some jobs end. Returns the latter."""
        places = iter(self.check())
        for key, waiting in list(self.waiting.items()):
            placed = [(next(places), pod) for pod in waiting]
            if rng.random() < 0.4 and all(str(index) in self.inventory.nodes for index, _ in placed):
                self.bound[key] = placed
                del self.waiting[key]
                for index, pod in placed:
                    self.occupy(index, pod)
        ended = [key for key in self.bound if rng.random() < 0.3]
        for index, pod in (entry for key in ended for entry in self.bound.pop(key)):
            self.occupy(index, pod, -1)
        return ended

    def worker_snapshot(self, name, sent):
        room = FreeCapacity(self.inventory, self.inventory.scalable_nodes(self.limits.shapes))
        bound = {key: [pod.requests for _, pod in placed] for key, placed in self.bound.items()}
        room.hold(still_to_come((w, bound.get(key, ())) for key, w in sent.starting[name].items()))
        return WorkerSnapshot(room, self.limits, Counter(sent.usage[name]), sent.requests[name])


def run(seed):
    """Returns how many jobs were placed, and how many were left waiting."""
    rng = random.Random(seed)
    workers = {f"w{number}": Worker.drawn(rng) for number in range(rng.randint(1, 3))}
    check = Check("check", keys.MULTIKUEUE, True, "", tuple(workers), strategy=rng.choice(list(Strategy)))
    quotas = {("any", resource): Quota(10**9) for resource in (GPU, "cpu")}
    queue = ClusterQueue("cq", groups=(Group((GPU, "cpu"), (Flavor("any"),)),), quotas=quotas, checks=(check,))
    scheduler_cache, records, pods_of, placed = SchedulerCache(AdmissionFairSharing()), {}, {}, 0
    scheduler = Scheduler(Policy({"cq": queue}, {}), scheduler_cache)

    def stage(key, workload):
        scheduler_cache.replace(records.get(key), workload)
        records[key] = workload

    for _ in range(8):
        for _ in range(rng.randint(0, 4)):
            roles = [
                (
                    Pod(rng.choice((0, 1, 1, 2, 4)), rng.randint(1, 6), rng.choice((None, None, *MODELS)), tolerant),
                    count,
                )
                for tolerant, count in ((rng.random() < 0.3, rng.randint(1, 3)) for _ in range(rng.randint(1, 2)))
            ]
            pod_sets = (pod.pod_set(f"role{n}", count) for n, (pod, count) in enumerate(roles))
            workload = record(f"job{len(records)}", *pod_sets, arrival=len(records))
            pods_of[workload.key] = [pod for pod, count in roles for _ in range(count)]
            stage(workload.key, workload)
        worker_snapshots = {
            name: worker.worker_snapshot(name, scheduler_cache.worker_usage) for name, worker in workers.items()
        }
        for decision in [d for d in scheduler.cycle(worker_snapshots.__getitem__, NOW) if isinstance(d, Admission)]:
            stage(decision.key, *records_after(decision, records.__getitem__, lambda: str(uuid.uuid4()), NOW))
            workers[decision.worker].waiting[decision.key] = pods_of[decision.key]
            placed += 1
        for key in [key for worker in workers.values() for key in worker.move_on(rng)]:
            stage(key, None)
    return placed, len(scheduler_cache.spots)


def test_placement_never_exceeds_a_node_or_an_offer():
    totals = Counter()
    for seed in range(WORLDS):
        try:
            placed, left = run(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        totals.update(placed=placed, left=left)
    assert min(totals.values()) > 2 * WORLDS, "the worlds must be crowded, and yet take work"
