"""Where pods fit. The workers' real schedulers have the last word on each placement."""

import json

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, MULTIKUEUE_CONFIGS, NODES, PODS
from tests.support.actors.kube import condition
from tests.support.fleets.gpu_fleet import GPU, ours
from tests.support.objects import manifests
from tests.support.waiting import eventually

NEVER, NOT_NOW = "its nodes cannot hold these pods even when empty", "no room at the moment"


def test_F_25_a_pod_that_fits_no_node_holds_no_quota_and_never_reads_differently_from_not_now(fleet, team, admin):
    admin.node("worker1", 5)
    admin.node("worker2", 8)
    admin.someone_elses_pod("worker2", "theirs", 3)
    admin.until_seen()
    team.queue({GPU: 6})
    admin.submit("large", 6)
    admin.waits("large", f"worker1: {NEVER}", f"worker2: {NOT_NOW}")
    admin.run("small", 5)
    admin.finish("small")

    fleet.workers["worker2"].delete(PODS, "theirs", team.name)
    assert admin.running("large") == "worker2"


def test_all_pods_must_fit_by_size_labels_affinity_and_taints(team, admin):
    small = [admin.node("worker1", 3, {"gpu": "t4"}) for _ in range(3)]
    spot = admin.node("worker1", 8, {"gpu": "h100"}, [{"key": "spot", "effect": "NoSchedule"}])
    big = admin.node("worker2", 8, {"gpu": "a100"})
    team.queue()
    term = {"matchExpressions": [{"key": "gpu", "operator": "NotIn", "values": ["a100", "t4"]}]}
    affinity = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    }

    admin.run("four-pairs", 2, parallelism=4, completions=4)
    admin.run("selector", 2, parallelism=3, completions=3, pod={"nodeSelector": {"gpu": "t4"}})
    admin.submit("intolerant", pod=affinity)
    admin.waits("intolerant", f"worker1: {NEVER}", f"worker2: {NEVER}")
    admin.submit("scraps", 2)
    admin.waits("scraps", f"worker1: {NOT_NOW}", f"worker2: {NOT_NOW}")
    admin.run("tolerant", pod=affinity | {"tolerations": [{"key": "spot", "operator": "Exists"}]})
    assert list(map(admin.nodes_of, ("four-pairs", "selector", "tolerant"))) == [[big] * 4, small, [spot]]


def test_a_burst_is_not_sent_beyond_the_room_that_its_own_pods_are_about_to_take(team, admin):
    admin.node("worker1", 4)
    admin.node("worker1", 2)
    admin.node("worker2", 5)
    admin.until_seen()
    team.queue()
    names = [f"job{number}" for number in range(8)]
    for name in names:
        admin.submit(name, 2)
    assert sorted(map(admin.running, names[:5])) == ["worker1"] * 3 + ["worker2"] * 2
    for name in names[5:]:
        admin.waits(name, NOT_NOW)


def test_a_job_keeps_its_room_between_two_of_its_pods(team, admin):
    admin.node("worker1", 8)
    team.queue(workers=["worker1"])
    admin.submit("sweep", 8, "sleep 0.5", completions=3)
    admin.submit("next", 8, "exit 0")
    team.completes("sweep", "next")
    (sweep,), (following,) = (team.rows("attempts", name, "number") for name in ("sweep", "next"))
    assert following["assigned_at"] >= sweep["ended_at"]


def test_the_flavor_is_chosen_together_with_the_worker_that_has_room_for_it(fleet, team, admin):
    admin.node("worker1", 2, {"gpu": "a100"})
    admin.node("worker2", 8, {"gpu": "h100"})
    admin.until_seen()
    flavors = {f"{team.name}-{model}": model for model in ("a100", "h100")}
    for name, model in flavors.items():
        team.make(resources.RESOURCE_FLAVORS, name, spec={"nodeLabels": {"gpu": model}})
    team.queue(resourceGroups=[manifests.resource_group({name: {GPU: 8} for name in flavors})])
    assert [admin.run(name, 2) for name in ("first", "second")] == ["worker1", "worker2"]
    (assignment,) = team.workload("second")["status"]["admission"]["podSetAssignments"]
    assert flavors[assignment["flavors"][GPU]] == "h100"


def test_with_quota_free_and_all_workers_full_it_preempts_on_one_worker_only(team, admin):
    admin.node("worker1", 4)
    admin.node("worker2", 4)
    team.queue(preemption={"withinClusterQueue": "LowerPriority"})
    for name, value in (("middle", 5), ("high", 10)):
        team.make(resources.WORKLOAD_PRIORITY_CLASSES, f"{team.name}-{name}", value=value)
    middle, high = ({keys.PRIORITY_CLASS: f"{team.name}-{name}"} for name in ("middle", "high"))
    for name, worker, labels in (("a", 1, {}), ("b", 1, middle), ("c", 2, {}), ("d", 2, {})):
        admin.run(name, 2, affinity={"clusters": f"worker{worker}"}, labels=labels)

    assert admin.run("urgent", 4, labels=high) == "worker2"
    assert [team.attempts(name) for name in "abcd"] == [[("worker1", None)]] * 2 + [[("worker2", "preempted")]] * 2


def test_a_worker_that_scales_from_zero_gets_what_its_node_shapes_can_hold(fleet, team, admin):
    shape = {"maxCount": 2, "labels": {"pool": "big"}, "allocatable": {"cpu": "64", GPU: "8"}}
    admin.mark("worker1", node_shapes=json.dumps([shape]))
    team.queue(workers=["worker1"])
    admin.submit("too-many", 8, parallelism=3, completions=3)
    admin.waits("too-many", NEVER)
    for name in ("first", "second", "third"):
        admin.submit(name, 8)
    eventually(lambda: len(team.remote(PODS)) == 2)
    admin.waits("third", NOT_NOW)

    for _ in range(2):
        admin.node("worker1", 8, {"pool": "big"})
    assert [admin.running(name) for name in ("first", "second")] == ["worker1"] * 2
    admin.waits("third", NOT_NOW)


def test_F_19_a_node_that_an_offer_promised_and_that_never_comes_fails_the_placement(fleet, team, admin):
    fleet.hub.start({"multiKueue": {"unscheduledTimeout": "2s"}})
    admin.lender("worker1")
    admin.offer("worker1", 8, node_shapes=json.dumps([{"maxCount": 1, "allocatable": {GPU: "8"}}]))
    team.queue()
    admin.submit("train", 8)
    eventually(lambda: team.attempts("train") == [("worker1", "refused")])
    admin.node("worker2", 8)
    assert admin.running("train") == "worker2"


def test_a_queues_quota_follows_the_fleet_and_its_spec_is_left_alone(fleet, team, admin):
    def follows(gpus):
        found = fleet.manager.get(CLUSTER_QUEUES, team.name)
        return condition(found, "QuotaFollowsFleet").get("message", "").endswith(f": {gpus} {GPU} in sandbox")

    admin.node("worker1", 4)
    leaving = admin.node("worker2", 8)
    team.queue({GPU: 1}, workers=["worker1", "worker2"])
    before = fleet.manager.get(CLUSTER_QUEUES, team.name)
    fleet.manager.patch(MULTIKUEUE_CONFIGS, team.name, {"spec": {"quotaManagement": "Automated"}})
    eventually(lambda: follows(12))
    admin.run("train", 4, affinity={"clusters": "worker1"})

    fleet.manager.patch(CLUSTER_QUEUES, team.name, {"metadata": {"annotations": ours(fleet_share="50%")}})
    eventually(lambda: follows(6))
    admin.submit("more", 4)
    admin.waits("more", "2 more needed")
    admin.lender("worker2")
    admin.offer("worker2", 6)
    eventually(lambda: follows(5))
    fleet.workers["worker2"].delete(NODES, leaving)
    eventually(lambda: follows(2))
    fleet.cut("worker2")
    eventually(lambda: follows(4))  # What it uses, so that it is not taken for a borrower during the outage.
    assert fleet.manager.get(CLUSTER_QUEUES, team.name)["metadata"]["generation"] == before["metadata"]["generation"]
    assert team.attempts("train") == [("worker1", None)]
