"""Quota, flavors and nodes together."""

from dataclasses import replace
from itertools import product
from unittest import mock

import pytest

from hub.api.extensions.annotations import Strategy
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.pods.constraints import HOSTNAME, PodSetInfo, Taint
from hub.jobs.pods.pod_sets import PodSetSpec, measure
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.config.policy import Check, Fungibility, Quota
from hub.scheduling.nodes.free_capacity import FreeCapacity, Gating
from tests.scheduling.small_fleet import RACKED, SmallFleet, flavor, gang, hosts, queue
from tests.support.objects import manifests
from tests.support.objects.values import GPU, pods


def spread_borrower(nodes, *flavors, fair=False, lent=4):
    """It runs one-GPU jobs on all nodes, which the worker's scheduler has dealt out in turns."""
    queues = [queue("lender", lent, *flavors, reclaim="Any"), queue("borrower", 4 * len(nodes) - lent, *flavors)]
    fleet = SmallFleet(queues, {"w": hosts(**dict.fromkeys(nodes, 4))}, fair=fair)
    for turn in range(4):
        for host in nodes:
            fleet.start(f"{host}-{turn}", 1, "w", host, queue="borrower")
    return fleet


def nodes_of(victims):
    return {name.partition("-")[0] for name in victims}


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize("size", [2, 40])
def test_S_1_the_small_jobs_on_one_node_are_preempted(size, fair):
    fleet = spread_borrower([f"a1{number:02}" for number in range(size)], fair=fair)
    fleet.submit("large", pods(gpu=4), queue="lender")
    _, victims = fleet.cycle()
    assert (len(victims), len(nodes_of(victims))) == (4, 1)


@pytest.mark.parametrize("fair", [False, True])
def test_S_1_preemption_frees_a_domain(fair):
    fleet = spread_borrower([f"a{rack}{host}" for host in "xyz" for rack in range(5)], RACKED, fair=fair, lent=8)
    fleet.submit("large", gang(2, 4, required="rack"), queue="lender")
    _, victims = fleet.cycle()
    fleet.stop(*victims)
    assert (len(victims), fleet.cycle()) == (8, (["large"], []))
    assert set(fleet.hosts_of("large")) == nodes_of(victims)
    assert len({host[:2] for host in nodes_of(victims)}) == 1


def test_S_1_a_borrower_loses_no_more_than_it_borrows_even_if_fewer_victims_would_do():
    queues = [queue("lender", 4, reclaim="Any"), queue("borrower", 60)]
    fleet = SmallFleet(queues, {"w": hosts(**{f"a1{number:02}": 2 for number in range(32)})})
    for number in range(15):
        fleet.start(
            f"wide{number}", 1, "w", *(f"a1{(2 * number + step) % 30:02}" for step in range(4)), queue="borrower"
        )
    for number in range(4):
        fleet.start(f"small{number}", 1, "w", f"a1{30 + number // 2}", queue="borrower", priority=1)
    fleet.submit("large", pods(2, gpu=2), queue="lender")
    assert fleet.cycle() == ([], ["small0", "small1", "small2", "small3"])


def test_S_1_victims_for_room_and_for_quota_can_be_on_different_workers():
    fleet = SmallFleet([queue("cq", 5, within="LowerPriority")], {"big": hosts(a1x=4), "small": hosts(a1x=2, a1y=2)})
    fleet.start("in-the-way", 1, "big", "a1x", priority=1)
    fleet.start("first", 2, "small", "a1x")
    fleet.start("second", 2, "small", "a1y")
    fleet.submit("large", pods(gpu=4), priority=2)
    assert fleet.cycle() == ([], ["first", "in-the-way", "second"])


def test_victims_are_where_their_highest_priority_is_lowest_and_then_where_they_are_fewest():
    fleet = SmallFleet([queue("cq", 100, within="LowerPriority")], {"w1": hosts(a1x=4), "w2": hosts(a1x=4, a1y=4)})
    fleet.start("dear", 4, "w1", "a1x", priority=1)
    fleet.start("one", 4, "w2", "a1y")
    for number in range(4):
        fleet.start(f"many{number}", 1, "w2", "a1x")
    fleet.submit("large", pods(gpu=4), priority=2)
    assert fleet.cycle() == ([], ["one"])


def test_S_1_freed_room_goes_to_the_preemptor_and_others_are_steered_around_it():
    queues = [queue("cq", 100, within="LowerPriority"), replace(queue("other", 100), cohort=None)]
    fleet = SmallFleet(queues, {"w": hosts(a1x=4, a1y=1, a1z=1)})
    fleet.start("quick", 3, "w", "a1x")
    fleet.start("slow", 1, "w", "a1x")
    fleet.submit("large", pods(gpu=4), priority=1)
    assert fleet.cycle() == ([], ["quick", "slow"])
    fleet.stop("quick")
    while_it_waits = fleet.place(pods(gpu=1), queue="other")
    fleet.stop("slow")
    assert fleet.cycle() == (["large", "slow"], [])
    avoided = [fleet.assignment(name).node_plan.avoided_hosts for name in (while_it_waits, "slow", "large")]
    assert avoided == [("a1x",), ("a1x",), ()]


def test_small_pods_are_steered_around_the_nodes_that_the_large_pods_of_their_job_need():
    fleet = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=4, a1y=1)})
    job = fleet.place(pods(1, "small", gpu=1), pods(gpu=4))
    assert [fleet.assignment(job, name).node_plan.avoided_hosts for name in ("small", "main")] == [("a1x",), ()]


def test_like_jobs_are_left_to_the_workers_scheduler():
    fleet = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=4, a1y=4)})
    jobs = [fleet.place(pods(gpu=4)) for _ in range(2)]
    assert {fleet.assignment(job).node_plan for job in jobs} == {PodSetInfo()}


@pytest.mark.parametrize("may_patch", [True, False])
def test_a_fleet_can_have_small_jobs_packed(may_patch):
    fleet = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=4, a1y=4, a1z=4)}, packs_nodes=True)
    fleet.gating["w"] = Gating.WHERE_POSSIBLE if may_patch else Gating.NEVER
    fleet.start("first", 1, "w", "a1y")
    jobs = [fleet.place(pods(count, gpu=1)) for count in (1, 1, 2)]
    if may_patch:
        assert [fleet.hosts_of(job) for job in jobs] == [{"a1y": 1}, {"a1y": 1}, {"a1x": 1, "a1y": 1}]
    else:
        assert {fleet.assignment(job).topology for job in jobs} == {None}


def two_models(strategy=None, **fields):
    cq = queue("cq", 8, flavor("a100", model="a100"), flavor("h100", model="h100"), **fields)
    nodes = {"w1": hosts(labels={"model": "a100"}, a1x=8), "w2": hosts(labels={"model": "h100"}, a1x=8)}
    return cq, nodes, {"strategy": strategy}


@pytest.mark.parametrize(
    ("strategy", "preferred", "expected"),
    [
        (None, (), "w1"),
        (None, ("w2",), "w2"),
        (Strategy.CHEAPEST, (), "w2"),
        (Strategy.SPREAD, (), "w2"),
        (Strategy.PACK, (), "w1"),
        (Strategy.CHEAPEST, ("w1",), "w1"),
    ],
)
def test_S_3_among_equally_good_flavors_the_preference_and_the_strategy_decide(strategy, preferred, expected):
    cq, nodes, check = two_models(strategy)
    fleet = SmallFleet([cq], nodes, **check)
    fleet.limits |= {"w1": WorkerLimits(prices={GPU: 2}), "w2": WorkerLimits(prices={GPU: 1})}
    fleet.start("other", 1, "w1", "a1x")
    assert fleet.worker_of(fleet.place(pods(gpu=1), affinity=ClusterAffinity(preferred_names=preferred))) == expected


@pytest.mark.parametrize("fungibility", [Fungibility(), Fungibility(stop_to_borrow=False)])
def test_S_3_a_preference_does_not_make_a_job_borrow(fungibility):
    cq, nodes, _ = two_models(fungibility=fungibility)
    fleet = SmallFleet([replace(cq, quotas=cq.quotas | {("h100", GPU): Quota(0)}), replace(cq, name="lender")], nodes)
    assert fleet.worker_of(fleet.place(pods(gpu=1), affinity=ClusterAffinity(preferred_names=("w2",)))) == "w1"


def test_S_6_each_workers_verdict_is_that_of_its_best_flavor():
    cq, nodes, _ = two_models()
    nodes |= {
        "tainted": hosts((Taint("spot", "yes", "NoSchedule"),), {"model": "h100"}, a1x=8),
        "small": hosts(labels={"model": "h100"}, a1x=2),
        "other": hosts(labels={"model": "t4"}, a1x=8),
    }
    fleet = SmallFleet([replace(cq, quotas=dict.fromkeys(cq.quotas, Quota(10**6)))], nodes)
    fleet.start("first", 8, "w1", "a1x")
    fleet.start("second", 8, "w2", "a1x", flavor="h100")
    fleet.submit("job", pods(gpu=4))
    cannot = "its nodes cannot hold these pods even when empty"
    expected = {
        "w1": "no room at the moment",
        "w2": "no room at the moment",
        "tainted": f"{cannot}: the taint spot=yes:NoSchedule keeps them off 1 of them",
        "small": cannot,
        "other": f"{cannot}: none has the label model=a100",
    }
    assert (fleet.cycle(), fleet.explain("job")) == (([], []), expected)
    assert fleet.why("job") == "No worker can take it. " + "; ".join(": ".join(each) for each in expected.items())


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {"nodeSelector": {"block": "a", "rack": "b1"}},
            "none with the other labels that they need has the label rack=b1",
        ),
        (
            {
                "affinity": {
                    "nodeAffinity": {
                        "requiredDuringSchedulingIgnoredDuringExecution": {
                            "nodeSelectorTerms": [
                                {"matchExpressions": [{"key": "block", "operator": "NotIn", "values": ["a", "b"]}]}
                            ]
                        }
                    }
                }
            },
            "none has labels that meet block NotIn a,b",
        ),
    ],
)
def test_S_6_what_rules_a_worker_out_is_named(spec, expected):
    fleet = SmallFleet([queue("cq", 8)], {"w": hosts(a1x=1, b1x=1)})
    fleet.submit("job", pods(1, "main", spec, gpu=1))
    assert fleet.explain("job")["w"].endswith(expected)


def two_reclaims_and_a_borrower(room, *, old_gpus=1, fair=False):
    """In its second turn, the lender needs back what the borrower was given in its first."""
    queues = [queue("lender", 1 + old_gpus, reclaim="Any"), queue("borrower", 1)]
    fleet = SmallFleet(queues, {"w": hosts(a1x=room)}, fair=fair)
    fleet.start("old", old_gpus, "w", "a1x", queue="borrower", priority=1000)
    fleet.submit("new", pods(gpu=1), queue="borrower", priority=10)
    fleet.submit("first", pods(gpu=1), queue="lender")
    return fleet


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize("room", [3, 8])
def test_S_2_what_a_cycle_has_just_admitted_gives_way_first_and_never_starts(room, fair):
    fleet = two_reclaims_and_a_borrower(room, fair=fair)
    fleet.submit("second", pods(gpu=1), queue="lender")
    assert (fleet.cycle(), fleet.cycle()) == ((["first", "second"], []), ([], []))
    assert (fleet.records["new"].attempt, fleet.records["new"].evictions) == (None, {})


def test_S_2_what_runs_is_preempted_if_that_is_not_enough():
    fleet = two_reclaims_and_a_borrower(8, old_gpus=2)
    fleet.submit("second", pods(gpu=2), queue="lender")
    assert fleet.cycle()[1] == ["old"]
    fleet.stop("old")
    assert "second" in fleet.cycle()[0]


def test_S_2_room_that_a_cycle_has_just_given_is_taken_back_too():
    queues = [queue("lender", 50, reclaim="Any"), queue("borrower", 0)]
    fleet = SmallFleet(queues, {"w": hosts(a1x=3)})
    fleet.start("old", 1, "w", "a1x", queue="borrower")
    fleet.submit("new", pods(gpu=1), queue="borrower", priority=10)
    for name in ("first", "second"):
        fleet.submit(name, pods(gpu=1), queue="lender")
    assert fleet.cycle() == (["first", "second"], [])


def test_S_1_freed_room_does_not_go_to_a_workload_that_has_quota_and_looks_for_a_worker():
    gate = Check("gate", "example.com/test", True, "", ())
    queues = [queue("cq", 100, within="LowerPriority"), replace(queue("checked", 100, checks=(gate,)), cohort=None)]
    fleet = SmallFleet(queues, {"w": hosts(a1x=4)})
    fleet.start("victim", 3, "w", "a1x")
    checked = fleet.place(pods(gpu=1), queue="checked")
    fleet.submit("large", pods(gpu=4), priority=1)
    assert fleet.cycle() == ([], ["victim"])
    fleet.stop("victim")
    assert fleet.pass_checks(checked).live_attempt is None
    assert fleet.cycle() == (["large"], [])


@pytest.mark.parametrize("on_manager", [False, True])
def test_S_1_a_preemptor_keeps_its_room_through_its_admission_checks(on_manager):
    gate = Check("gate", "example.com/test", True, "", ())
    queues = [
        queue("lender", 4, RACKED, reclaim="Any", checks=(gate,)),
        queue("cq", 0, RACKED),
        queue("idle", 8, RACKED),
    ]
    fleet = SmallFleet(queues, {MANAGER if on_manager else "w": hosts(a1x=4)}, on_manager=on_manager)
    fleet.bind(victim := fleet.place(pods(gpu=1)))
    fleet.submit("large", pods(gpu=4), queue="lender")
    assert fleet.cycle() == ([], [victim])
    fleet.stop(victim)
    assert (fleet.cycle(), fleet.cycle()) == ((["large"], []), ([], []))
    assert fleet.pass_checks("large").live_attempt


@pytest.mark.parametrize("first", [gang(1, 4), replace(gang(2, 4), min_count=1)], ids=["swaps", "grows"])
def test_S_1_a_preemptor_does_not_take_what_another_has_freed(first):
    queues = [queue(name, 100, RACKED, within="LowerPriority") for name in ("cq", "other")]
    fleet = SmallFleet(queues, {"w": hosts(a1x=4, a1y=4)})
    fleet.start("v1", 4, "w", "a1y")
    fleet.start("v2", 4, "w", "a1x", queue="other")
    fleet.submit("first", first, priority=9)
    fleet.submit("second", gang(1, 4, nodeSelector={HOSTNAME: "a1x"}), queue="other", priority=9)
    fleet.stop(*fleet.cycle()[1])
    assert fleet.cycle() == (["first", "second"], [])


def test_S_1_a_preemptor_keeps_the_room_that_its_last_slice_needs():
    queues = [queue("cq", 100, RACKED, within="LowerPriority"), queue("other", 100, RACKED)]
    fleet = SmallFleet(queues, {"w": hosts(a1x=8)})
    fleet.start("victim", 1, "w", "a1x")
    fleet.submit("large", gang(3, 2, slices=[(HOSTNAME, 4)]), priority=9)
    fleet.submit("small", pods(gpu=1), queue="other")
    assert fleet.cycle() == ([], ["victim"])
    fleet.stop("victim")
    assert "large" in fleet.cycle()[0]


def test_room_that_is_kept_for_a_preemptor_does_not_hold_up_a_head_that_has_passed_it():
    fleet = SmallFleet([queue("cq", 100, within="LowerPriority", strict=True)], {"w": hosts(a1x=4)})
    fleet.start("victim", 4, "w", "a1x")
    fleet.submit("large", pods(gpu=4), priority=1)
    fleet.stop(*fleet.cycle()[1])
    fleet.submit("urgent", pods(gpu=4), priority=2)
    assert fleet.cycle()[0] + fleet.cycle()[0] == ["urgent"]


@pytest.mark.parametrize(
    ("pod_sets", "victims"),
    [
        ([gang(1, 4, name, required=HOSTNAME, group="g") for name in "ab"], 0),
        ([gang(1, 4, "a", required=HOSTNAME), pods(1, "b", {"nodeSelector": {"no": "such"}}, gpu=1)], 0),
        ([pods(15, "a", gpu=4), pods(15, "b", gpu=4)], 120),
        ([pods(15, "a", gpu=4), pods(30, "b", gpu=2)], 120),
    ],
)
def test_P7_the_search_for_victims_places_the_pods_few_times(pod_sets, victims, monkeypatch):
    names = [f"a1{number:02}" for number in range(60)]
    fleet = SmallFleet([queue("cq", 1000, RACKED, within="LowerPriority")], {"w": hosts(**dict.fromkeys(names, 4))})
    for turn, host in product(range(4), names):
        fleet.start(f"{host}-{turn}", 1, "w", host)
    fleet.submit("large", *pod_sets, priority=1)
    monkeypatch.setattr("hub.scheduling.quota.preemption.for_room._MOST_EFFORT", 2000)
    with mock.patch.object(FreeCapacity, "fit", autospec=True, side_effect=FreeCapacity.fit) as fit:
        assert len(fleet.cycle()[1]) == victims
    assert fit.call_count < 40


@pytest.mark.parametrize(
    "spec",
    [
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
        {"hostNetwork": True},
        {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]},
        {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}},
        {"schedulerName": "another"},
        {},
    ],
)
def test_pods_are_not_packed_if_only_the_scheduler_can_judge_their_nodes(spec):
    template = manifests.pod_template(requests={GPU: "1"}, **spec)
    template["spec"]["containers"][0]["ports"] = [{"containerPort": 80}]
    pod_set = measure(PodSetSpec.of("main", 2, template), RequestRules())
    fleet = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=4, a1y=4)}, packs_nodes=True)
    assert (fleet.assignment(fleet.place(pod_set)).topology is None) == bool(spec)
    assert pod_set.one_per_node == ("hostNetwork" in spec)


def test_a_workload_that_waits_for_the_victims_of_another_does_not_keep_the_scheduler_awake():
    queues = [queue(name, 2, within="LowerPriority", reclaim="Any") for name in ("cq", "other")]
    fleet = SmallFleet(queues, {"w": hosts(a1x=4)})
    fleet.start("victim", 4, "w", "a1x")
    fleet.submit("first", pods(gpu=2), priority=1)
    fleet.submit("second", pods(gpu=2), queue="other")
    assert (fleet.cycle(), fleet.cycle()) == (([], ["victim"]), ([], []))
    assert not fleet.cache.changes


def test_S_1_a_preemptor_keeps_an_arrangement_that_would_not_be_found_again():
    fleet = SmallFleet([queue("cq", 100, RACKED, within="LowerPriority")], {"w": hosts(a1x=4, a1y=4)})
    fleet.start("victim", 4, "w", "a1x")
    fleet.submit("large", gang(1, 4, "a", required="rack"), gang(2, 2, required="rack"), priority=1)
    fleet.stop(*fleet.cycle()[1])
    with mock.patch.object(FreeCapacity, "fit", return_value=None):
        assert fleet.cycle() == (["large"], [])
    assert (fleet.hosts_of("large", "a"), fleet.hosts_of("large")) == ({"a1x": 1}, {"a1y": 2})
