"""Which domains and nodes a job gets."""

from dataclasses import replace

import pytest

from hub.api.extensions.annotations import NodeShape
from hub.jobs.pods.constraints import HOSTNAME, Taint
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.config.policy import Flavor, Group, Quota
from hub.scheduling.nodes.free_capacity import Gating
from tests.scheduling.small_fleet import PLAIN, RACKED, SmallFleet, gang, hosts, queue
from tests.support.objects.values import GPU, node, pods

RACKS = {"a1x": 4, "a1y": 4, "a1z": 4, "a2x": 4, "a2y": 2, "b1x": 4, "b2x": 1}

CASES = {
    "the smallest rack that holds them": (gang(3, 2, required="rack"), {"a2x": 2, "a2y": 1}),
    "as few nodes as can be": (gang(7, 1, required="rack"), {"a1x": 4, "a1y": 3}),
    "the smallest node for the rest": (gang(5, 1, required="rack"), {"a2x": 4, "a2y": 1}),
    "one node": (gang(2, 1, required=HOSTNAME), {"a2y": 2}),
    "a preferred rack": (gang(2, 4, preferred="rack"), {"a1x": 1, "a1y": 1}),
    "a block if no rack holds them": (gang(4, 4, preferred="rack"), {"a1x": 1, "a1y": 1, "a1z": 1, "a2x": 1}),
    "anywhere if no block does": (gang(5, 4, preferred="rack"), {"a1x": 1, "a1y": 1, "a1z": 1, "a2x": 1, "b1x": 1}),
    "unconstrained pods fill the gaps": (gang(3, 1), {"a2y": 2, "b2x": 1}),
    "so do those that ask for nothing": (pods(1, gpu=1), {"b2x": 1}),
    "slices stay on one node": (gang(6, 1, required="rack", slices=[(HOSTNAME, 3)]), {"a1x": 3, "a1y": 3}),
    "slices alone": (gang(8, 1, slices=[("rack", 4)]), {"a2x": 4, "b1x": 4}),
    "nested slices": (
        gang(12, 1, required="block", slices=[("rack", 6), (HOSTNAME, 2)]),
        {"a1x": 4, "a1y": 4, "a1z": 4},
    ),
    "a last slice that is not full": (gang(5, 1, required="rack", slices=[(HOSTNAME, 3)]), {"a1x": 3, "a1y": 2}),
    "a node selector": (gang(1, 1, required="rack", nodeSelector={"block": "a"}), {"a2y": 1}),
    "pods that repel each other": (
        replace(gang(3, 1, required="rack"), one_per_node=True),
        {"a1x": 1, "a1y": 1, "a1z": 1},
    ),
}


def racked(*flavors, on_manager=False, **workers):
    nodes = {MANAGER if on_manager else name: hosts(**gpus) for name, gpus in (workers or {"w": RACKS}).items()}
    return SmallFleet([queue("cq", 100, *(flavors or [RACKED]))], nodes, on_manager=on_manager)


@pytest.mark.parametrize("on_manager", [False, True])
@pytest.mark.parametrize(("pod_set", "expected"), CASES.values(), ids=CASES)
def test_the_tightest_fit_is_taken(pod_set, expected, on_manager):
    fleet = racked(on_manager=on_manager)
    assert fleet.hosts_of(fleet.place(pod_set)) == expected


def test_a_group_shares_a_domain_even_if_its_largest_pod_set_would_fit_a_smaller_one():
    fleet = racked()
    job = fleet.place(gang(1, 1, "leader", required="rack", group="g"), gang(3, 2, required="rack", group="g"))
    assert (fleet.hosts_of(job, "leader"), fleet.hosts_of(job)) == ({"a1y": 1}, {"a1x": 2, "a1y": 1})


def test_a_leader_gets_the_only_node_that_suits_it():
    fleet = racked(w={"a1x": 4, "a1y": 4})
    leader = gang(1, 1, "leader", required="rack", group="g", nodeSelector={HOSTNAME: "a1x"})
    job = fleet.place(leader, gang(3, 2, required="rack", group="g"))
    assert (fleet.hosts_of(job, "leader"), fleet.hosts_of(job)) == ({"a1x": 1}, {"a1x": 1, "a1y": 2})


def test_pod_sets_without_a_group_get_a_domain_each():
    fleet = racked()
    job = fleet.place(gang(3, 4, required="rack"), gang(3, 2, "other", required="rack"))
    assert (set(fleet.hosts_of(job)), set(fleet.hosts_of(job, "other"))) == ({"a1x", "a1y", "a1z"}, {"a2x", "a2y"})


@pytest.mark.parametrize("are_bound", [False, True])
def test_assigned_nodes_are_not_given_away_in_a_later_cycle(are_bound):
    fleet = racked(w={"a1x": 4, "a2x": 4})
    first = fleet.place(gang(1, 4, required="rack"))
    if are_bound:
        fleet.bind(first)
    assert fleet.hosts_of(fleet.place(gang(1, 4, required="rack"))) == {"a2x": 1}
    fleet.submit("third", pods(gpu=1))
    assert fleet.cycle() == ([], [])


def test_a_topology_without_hosts_assigns_racks():
    fleet = racked(Flavor("racks", levels=("block", "rack")))
    first, second = (fleet.place(gang(size, 2, required="rack")) for size in (3, 3))
    domains = [fleet.assignment(job).topology.domains for job in (first, second)]
    assert domains == [((("a", "a2"), 3),), ((("a", "a1"), 3),)]


def test_racks_of_one_name_in_two_blocks_are_two_racks():
    nodes = [node(block, {"block": block, "rack": "1", HOSTNAME: block}, gpu=4) for block in "ab"]
    fleet = SmallFleet([queue("cq", 100, RACKED)], {"w": nodes})
    fleet.submit("job", gang(2, 4, required="rack"))
    assert fleet.cycle() == ([], [])


def test_worker_and_domain_are_chosen_together():
    fleet = racked(wide={"a1x": 8, "a1y": 8}, tight={"a1x": 4, "a1y": 4}, split={"a1x": 4, "a2x": 4})
    assert fleet.worker_of(fleet.place(gang(2, 4, required="rack"))) == "tight"
    assert fleet.worker_of(fleet.place(gang(2, 4, preferred="rack"))) == "wide"


def test_each_worker_says_how_near_it_comes():
    fleet = racked(full={"a1x": 4, "a1y": 4, "a1z": 4}, small={"a1x": 4, "a1y": 4, "a2x": 4}, bare={}, old=RACKS)
    fleet.inventories["bare"].replace(None, node(labels={"block": "a", HOSTNAME: "node"}, gpu=64))
    fleet.gating["old"] = Gating.NEVER
    fleet.start("other", 4, "full", "a1x", "a1y")
    fleet.submit("job", gang(3, 4, required="rack"))
    even_when_empty = "its nodes cannot hold these pods even when empty"
    assert fleet.explain("job") == {
        "full": "no room at the moment: the best domain of rack has room for 1 of the 3 pods of main",
        "small": f"{even_when_empty}: the best domain of rack has room for 2 of the 3 pods of main",
        "bare": f"{even_when_empty}: none has the label rack",
        "old": "a required topology needs the rights to watch nodes and pods there, and to patch pods",
    }


@pytest.mark.parametrize("lacks", ["labels", "rights", "nodes"])
def test_a_preferred_topology_is_done_without_where_a_worker_cannot_give_it(lacks):
    fleet = SmallFleet(
        [queue("cq", 100, RACKED)], {"w": {"labels": [node(gpu=8)], "rights": hosts(a1x=8), "nodes": []}[lacks]}
    )
    fleet.gating["w"] = Gating.NEVER if lacks == "rights" else Gating.WHERE_POSSIBLE
    fleet.limits["w"] = WorkerLimits(shapes=(NodeShape(max_count=int(lacks == "nodes"), allocatable={GPU: "8"}),))
    assert fleet.assignment(fleet.place(gang(2, 4, preferred="rack"))).topology is None


@pytest.mark.parametrize(
    ("flavors", "pod_set", "message"),
    [
        ([PLAIN], gang(1, 1, required="rack"), "it requires a topology, and none of its flavors has a topologyName"),
        (
            [PLAIN, RACKED],
            gang(1, 1, required="row"),
            "plain has no topologyName, the Topology of flavor racked has no level row",
        ),
        ([RACKED], gang(2, 1, required="rack", slices=[("block", 2)]), "has the level of a slice above"),
        ([RACKED], gang(4, 4, required="rack"), "The manager cannot take it: its nodes cannot hold"),
    ],
)
def test_what_cannot_be_given_is_named(flavors, pod_set, message):
    fleet = racked(*flavors, on_manager=True)
    fleet.submit("job", pod_set)
    assert fleet.cycle() == ([], [])
    assert message in fleet.why("job")


def test_on_the_manager_a_flavor_with_a_topology_is_kept_for_those_that_ask():
    fleet = racked(RACKED, PLAIN, on_manager=True)
    flavors = [fleet.assignment(fleet.place(each)).charges[0].flavor for each in (pods(gpu=1), gang(1, 1))]
    assert flavors == ["plain", "racked"]


def test_a_tainted_or_failed_node_does_not_count():
    fleet = SmallFleet(
        [queue("cq", 100, RACKED)], {"w": hosts(a1x=4, a2x=4, a2y=4) + hosts((Taint("t", "", "NoSchedule"),), a1y=4)}
    )
    first = fleet.place(gang(2, 4, required="rack"))
    assert set(fleet.hosts_of(first)) == {"a2x", "a2y"}
    fleet.stage(first, None)
    fleet.inventories["w"].replace(fleet.inventories["w"].nodes["a2y"], None)
    fleet.submit("second", gang(2, 4, required="rack"))
    assert fleet.cycle() == ([], [])


def test_on_the_manager_a_pod_set_outside_the_topology_needs_no_node_yet():
    cq = queue("cq", 100, RACKED)
    cq = replace(cq, groups=(*cq.groups, Group(("cpu",), (PLAIN,))), quotas=cq.quotas | {("plain", "cpu"): Quota(1000)})
    fleet = SmallFleet([cq], {MANAGER: hosts(a1x=8)}, on_manager=True)
    assert fleet.hosts_of(fleet.place(pods(1, "launcher", cpu=1), gang(1, 8, required="rack"))) == {"a1x": 1}
