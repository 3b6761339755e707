"""Room that a job is about to use is not given to another in a later cycle."""

from collections import Counter
from dataclasses import replace

import pytest

from hub.api import keys
from hub.api.extensions.annotations import NodeShape
from hub.config import AdmissionFairSharing
from hub.jobs.pods.constraints import repels_itself
from hub.lifecycle.model.records import State
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.cache.worker_usage import pods_of, still_to_come
from hub.scheduling.config.policy import Check, ClusterQueue, Flavor, Group, Policy, PreemptionRules, Quota
from hub.scheduling.decisions import records_after, to_apply
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.inventory import Inventory
from hub.scheduling.placement.worker_snapshot import CONNECTING, Unusable, WorkerSnapshot
from hub.scheduling.scheduler import Scheduler
from tests.support.objects.values import GPU, NOW, node, pods, record, room


class World:
    """One node of 8 GPUs, and two queues that share no cohort."""

    def __init__(self):
        check = Check("check", keys.MULTIKUEUE, True, "", ("w1", "w2"))
        fields = {"groups": (Group((GPU,), (Flavor("any"),)),), "quotas": {("any", GPU): Quota(10**6)}}
        fields |= {"checks": (check,), "preemption": PreemptionRules(within_queue="LowerPriority")}
        self.policy = Policy({name: ClusterQueue(name, **fields) for name in ("cq", "other")}, {})
        self.scheduler_cache, self.records, self.unconfirmed, self.w2 = (
            SchedulerCache(AdmissionFairSharing()),
            {},
            set(),
            Unusable("not connected"),
        )
        self._scheduler = Scheduler(self.policy, self.scheduler_cache)

    def stage(self, name, workload):
        self.scheduler_cache.replace(self.records.pop(name, None), workload)
        self.records |= {name: workload} if workload else {}

    def submit(self, name, gpus, **fields):
        self.stage(name, record(name, pods(gpu=gpus), arrival=len(self.records), **fields))
        return self.cycle()

    def fleet(self):
        bound = {w.key: {"node": Counter(dict(pods_of(w)[0].requests))} for w in self.records.values() if w.attempt}
        used = sum((plan["node"] for plan in bound.values()), Counter())
        free = FreeCapacity(Inventory([node(gpu=8)], {"node": used}), taken_by=bound.get)
        free.hold(
            still_to_come((w, ()) for w in self.scheduler_cache.worker_usage.starting["w1"].values() if not w.attempt)
        )
        return {
            "w1": WorkerSnapshot(free, has_references=lambda key: key.name not in self.unconfirmed),
            "w2": self.w2,
        }.get

    def cycle(self):
        for name, workload in [entry for entry in self.records.items() if entry[1].search]:
            self.stage(name, Dispatch(self.policy, self.fleet(), {}, lambda: "id", NOW).advance(workload, ()))
        for decision in to_apply(self._scheduler.cycle(self.fleet(), NOW)):
            for workload in records_after(decision, lambda key: self.records[key.name], lambda: "id", NOW):
                self.stage(workload.key.name, workload)
        return {name: workload.state for name, workload in self.records.items()}


def test_while_the_hub_looks_for_what_a_job_names():
    world = World()
    world.unconfirmed.add("first")
    world.submit("first", 8)
    assert world.submit("second", 8) == {"first": State.RESERVED, "second": State.PENDING}
    world.unconfirmed.clear()
    assert world.cycle() == {"first": State.ADMITTED, "second": State.PENDING}


def test_while_the_last_of_its_victims_stops_and_another_cohort_has_work():
    world = World()
    world.submit("a", 4)
    world.submit("b", 4)
    assert world.submit("urgent", 8, priority=1) == {"a": State.STOPPING, "b": State.STOPPING, "urgent": State.PENDING}
    world.stage("a", None)
    world.cycle()
    assert world.submit("stranger", 4, cluster_queue="other")["stranger"] is State.PENDING
    world.stage("b", None)
    assert world.cycle() == {"urgent": State.ADMITTED, "stranger": State.PENDING}


def test_nobody_is_preempted_for_room_while_a_worker_is_still_connecting():
    world = World()
    world.w2 = CONNECTING
    world.submit("running", 8)
    assert world.submit("urgent", 8, priority=1) == {"running": State.ADMITTED, "urgent": State.PENDING}


def test_only_nodes_with_a_shapes_devices_count_towards_its_maximum():
    inventory = Inventory([node("system", cpu=4), node("gpu", gpu=8)])
    ((_, spare),) = inventory.scalable_nodes((NodeShape(max_count=2, allocatable={GPU: "8"}),))
    assert spare == 1


@pytest.mark.parametrize(
    ("labels", "key", "repels"),
    [
        ({"app": "train"}, "kubernetes.io/hostname", True),
        ({"batch.kubernetes.io/job-name": "train"}, "kubernetes.io/hostname", True),
        ({"app": "database"}, "kubernetes.io/hostname", False),
        ({"tier": "web"}, "kubernetes.io/hostname", False),
        ({"app": "train"}, "example.com/socket", False),
    ],
)
def test_pods_that_repel_each_other_need_a_node_each(labels, key, repels):
    limits = [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]
    spec = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": limits}}}
    pod_set = replace(
        pods(2, gpu=1), one_per_node=repels_itself({"metadata": {"labels": {"app": "train"}}, "spec": spec})
    )
    assert (room([node(gpu=8)]).plan([pod_set]) is None) is repels
