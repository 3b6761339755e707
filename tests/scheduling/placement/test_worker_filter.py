from dataclasses import replace
from types import SimpleNamespace

import pytest

from hub.api import keys
from hub.config import AdmissionFairSharing
from hub.jobs.pods.constraints import PodSetInfo, Taint, Toleration
from hub.lifecycle.model.records import AssignedPodSet, Charge, PlacementFailure, Reservation, State
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Check, ClusterQueue, Flavor, Group, Policy, Quota
from hub.scheduling.decisions import Admission
from hub.scheduling.placement.worker_snapshot import Unusable, WorkerSnapshot
from hub.scheduling.scheduler import Scheduler
from tests.support.objects.values import GPU, NOW, node, pods, record, room

DEFAULT = Flavor("default")
A100 = Flavor("a100", pod_set_info=PodSetInfo((("gpu", "a100"),)))
H100 = Flavor("h100", pod_set_info=PodSetInfo((("gpu", "h100"),)))
SPOT = Taint("spot", "", "NoSchedule")


def queue(gpus=100, flavors=(DEFAULT,), **fields):
    check = Check("check", keys.MULTIKUEUE, True, "", ("w1", "w2"))
    quotas = {(flavor.name, GPU): Quota(gpus * 1000) for flavor in flavors}
    return ClusterQueue("cq", groups=(Group((GPU,), flavors),), quotas=quotas, checks=(check,), **fields)


AWAY = Unusable("not connected")


def decide(cluster_queue, *workloads, used=0, w1=None, w2=AWAY):
    scheduler_cache = SchedulerCache(AdmissionFairSharing())
    for arrival, workload in enumerate(workloads):
        scheduler_cache.replace(None, replace(workload, arrival=arrival))
    nodes = {"w1": [node(gpu=100)] if w1 is None else w1, "w2": w2}
    rooms = {
        name: found if isinstance(found, Unusable) else WorkerSnapshot(room(found)) for name, found in nodes.items()
    }
    held = Reservation("r", "cq", (AssignedPodSet("main", 1, (Charge("default", GPU, used * 1000),)),), NOW)
    scheduler_cache.replace(None, record("running", state=State.RUNNING, reservation=held))
    decisions = list(Scheduler(Policy({"cq": cluster_queue}, {}), scheduler_cache).cycle(rooms.__getitem__, NOW))
    return SimpleNamespace(
        admissions=[decision for decision in decisions if isinstance(decision, Admission)],
        refusals=[decision.cause for decision in decisions if not isinstance(decision, Admission)],
    )


def gpus(name, count, **fields):
    return record(name, pods(gpu=count), **fields)


def admitted(decisions):
    return [admission.key.name for admission in decisions.admissions]


def messages(decisions):
    return [cause.message for cause in decisions.refusals]


def test_priority_goes_before_age_and_quota_is_never_exceeded():
    waiting = [gpus("old", 2), gpus("new", 2), gpus("urgent", 3, priority=1)]
    decisions = decide(queue(7), *waiting, used=1)
    assert admitted(decisions) == ["urgent", "old"]
    assert messages(decisions) == [
        f"couldn't assign flavors to pod set main: insufficient unused quota for {GPU} in flavor default, 1 more needed"
    ]


@pytest.mark.parametrize(("strict", "expected"), [(False, ["first", "small"]), (True, ["first"])])
def test_only_under_strict_fifo_does_a_large_workload_block_those_behind(strict, expected):
    assert admitted(decide(queue(4, strict=strict), gpus("first", 2), gpus("large", 3), gpus("small", 2))) == expected


def test_an_uncovered_resource_never_fits():
    assert "resource cpu unavailable in ClusterQueue" in messages(decide(queue(), record("a", pods(cpu=1))))[0]


def test_earlier_pod_sets_count_as_usage():
    both = record("a", pods(name="head", gpu=3), pods(name="workers", gpu=3))
    fleet = [node("a", {"gpu": "a100"}, gpu=8), node("h", {"gpu": "h100"}, gpu=8)]
    (admission,) = decide(queue(4, (A100, H100)), both, w1=fleet).admissions
    assert [assignment.charges[0].flavor for assignment in admission.assignments] == ["a100", "h100"]


def test_a_flavor_with_quota_but_no_room_gives_way_to_the_next():
    (admission,) = decide(queue(8, (A100, H100)), gpus("a", 1), w1=[node("h", {"gpu": "h100"}, gpu=8)]).admissions
    for_gpus = Toleration("nvidia.com/gpu", "Exists", effect="NoSchedule")
    assert admission.assignments[0].pod_set_info == PodSetInfo(H100.pod_set_info.node_labels, (for_gpus,))


@pytest.mark.parametrize(
    ("flavor", "spec", "miss"),
    [
        (A100, {"nodeSelector": {"gpu": "h100"}}, "flavor a100 doesn't match node affinity"),
        (A100, {"nodeSelector": {"zone": "a"}}, None),
        (Flavor("spot", (SPOT,)), {}, "untolerated taint spot"),
        (Flavor("spot", (SPOT,)), {"tolerations": [{"operator": "Exists"}]}, None),
        (Flavor("spot", (SPOT,), PodSetInfo((), (Toleration("spot", "Exists"),))), {}, None),
    ],
)
def test_flavors_are_matched_by_their_own_labels_and_taints(flavor, spec, miss):
    fleet = [node("a", {"gpu": "a100", "zone": "a"}, gpu=8)]
    decisions = decide(queue(8, (flavor,)), record("a", pods(gpu=1, spec=spec)), w1=fleet)
    assert miss in messages(decisions)[0] if miss else admitted(decisions) == ["a"]


def test_jobs_spread_and_each_takes_room_from_the_next():
    decisions = decide(queue(), *(gpus(f"job{n}", 2) for n in range(5)), w1=[node(gpu=4)], w2=[node(gpu=4)])
    assert [admission.worker for admission in decisions.admissions] == ["w1", "w2", "w1", "w2"]
    assert messages(decisions) == ["No worker can take it. w1: no room at the moment; w2: no room at the moment"]


def test_F_25_a_pod_larger_than_every_node_takes_no_quota_and_blocks_nothing():
    decisions = decide(queue(6), gpus("large", 6), gpus("small", 5), w1=[node("a", gpu=5), node("b", gpu=5)])
    assert admitted(decisions) == ["small"]
    assert messages(decisions) == [
        "No worker can take it. w1: its nodes cannot hold these pods even when empty; w2: not connected"
    ]


@pytest.mark.parametrize(
    "unusable",
    [node(gpu=8, taints=(SPOT,)), node(gpu=8, pods=0), replace(node(gpu=8), usable=False)],
    ids=["tainted", "no pod slots", "not ready"],
)
def test_a_node_that_would_not_take_the_pod_is_no_room(unusable):
    assert admitted(decide(queue(), gpus("a", 1), w1=[unusable])) == []


def test_a_worker_that_refused_is_skipped_and_later_comes_last():
    def chosen(until, w2):
        workload = gpus("a", 1, failed_placements=(PlacementFailure("w1", 1, "it said no", until),))
        return [admission.worker for admission in decide(queue(), workload, w2=w2).admissions]

    assert chosen(NOW, []) == []
    assert chosen(None, [node(gpu=1)]) == ["w2"]
    assert chosen(None, []) == ["w1"]
