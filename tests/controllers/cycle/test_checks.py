"""Admission checks of other controllers, with the test as their controller."""

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, PODS, WORKLOADS
from tests.support.actors.kube import check_of, condition, is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually


def states(workload):
    return {check["name"]: check["state"] for check in (workload or {}).get("status", {}).get("admissionChecks", ())}


def test_nothing_reaches_a_worker_before_every_check_is_ready_and_their_updates_reach_the_pods(team, manager, sql):
    budget, nodes = team.check("budget"), team.check("nodes")
    queue = team.queue(checks=[budget, nodes])
    team.submit("train", "sleep infinity")
    update = {"name": "main", "labels": {"paid": "yes"}, "annotations": {"note": "a b"}}
    team.decide("train", budget, "Ready", podSetUpdates=[update])
    team.decide("train", nodes, "Pending", message="warming up")

    eventually(lambda: team.row("train")["message"].endswith(f"waits for admission check {nodes}: warming up"))
    assert states(team.workload("train")) == {"sandbox": "Pending", budget: "Ready", nodes: "Pending"}
    assert (team.remote(JOBS), is_true(team.workload("train"), "Admitted")) == ([], False)
    status = eventually(lambda: (s := manager.get(CLUSTER_QUEUES, queue)["status"])["reservingWorkloads"] and s)
    totals = [status[field][0]["resources"][0]["total"] for field in ("flavorsReservation", "flavorsUsage")]
    assert (status["admittedWorkloads"], totals) == (0, ["1", "0"])
    assert sql("SELECT admitted, reserved FROM report.cluster_queues WHERE name = %s", queue) == [
        {"admitted": 1, "reserved": 1}
    ]

    on_node = {"nodeSelector": {"kubernetes.io/hostname": "worker2-node2"}, "tolerations": [{"operator": "Exists"}]}
    team.decide("train", nodes, "Ready", podSetUpdates=[{"name": "main", **on_node}])
    (pod,) = eventually(lambda: team.started_pods() and team.remote(PODS))
    assert (pod["metadata"]["labels"]["paid"], pod["metadata"]["annotations"]["note"]) == ("yes", "a b")
    assert (pod["spec"]["nodeName"], {"operator": "Exists"} in pod["spec"]["tolerations"]) == ("worker2-node2", True)
    assert check_of(team.workload("train"), budget)["podSetUpdates"] == [update]


def test_retry_stops_a_running_job_frees_its_quota_and_queues_it_after_the_wait(team):
    gate = team.check("gate")
    team.queue({"cpu": 1}, checks=[gate])
    team.submit("train", "sleep infinity")
    team.decide("train", gate, "Ready", podSetUpdates=[{"name": "main", "labels": {"round": "1"}}])
    eventually(team.started_pods)

    team.decide("train", gate, "Retry", message="budget is spent", requeueAfterSeconds=3)
    waiting = eventually(lambda: "admission" not in (found := team.workload("train"))["status"] and found)
    assert (condition(waiting, "Evicted")["reason"], team.remote(PODS)) == ("AdmissionCheck", [])
    reset = check_of(waiting, gate)
    assert (reset["state"], reset["retryCount"], "podSetUpdates" in reset) == ("Pending", 1, False)
    assert reset["message"] == "Reset to Pending after eviction. Previously: Retry"

    team.decide("train", gate, "Ready")
    eventually(lambda: team.started_pods() == ["train", "train"])
    history = team.rows("transitions", "train", "id")
    assert any(row["reason"] == "BackingOff" and "budget is spent" in row["message"] for row in history)
    assert "round" not in team.remote(PODS)[0]["metadata"]["labels"]


def test_rejected_wins_over_retry_and_deactivates_until_a_user_reactivates(team, manager):
    first, second = team.check("first"), team.check("second")
    team.queue(checks=[first, second])
    team.submit("train")
    workload = eventually(lambda: is_true(found := team.workload("train"), "QuotaReserved") and found)
    verdicts = {first: "Retry", second: "Rejected"}
    listed = [c | {"state": verdicts.get(c["name"], "Pending")} for c in workload["status"]["admissionChecks"]]
    name = workload["metadata"]["name"]
    manager.patch(WORKLOADS, name, {"status": {"admissionChecks": listed}}, team.name, "status")

    assert f"rejected by admission check {second}" in team.reaches("train", "suspended")["message"]
    workload = team.workload("train")
    assert (workload["spec"]["active"], set(states(workload).values())) == (False, {"Pending"})
    assert condition(workload, "Evicted")["reason"] == "DeactivatedDueToAdmissionCheck"

    manager.patch(WORKLOADS, name, {"spec": {"active": True}}, team.name)
    for check in (first, second):
        team.decide("train", check, "Ready")
    team.completes("train")


def test_a_check_applies_only_on_its_flavors_and_a_dropped_one_is_no_longer_waited_for(team, manager):
    gate = team.check("gate")
    team.make(resources.RESOURCE_FLAVORS)
    rules = [{"name": "sandbox"}, {"name": gate, "onFlavors": [team.name]}]
    groups = [manifests.resource_group({"sandbox": {"cpu": 1}, team.name: {"cpu": 1}})]
    queue = team.queue(resourceGroups=groups, admissionChecksStrategy={"admissionChecks": rules})
    team.run("free")
    team.submit("gated")
    eventually(lambda: states(team.workload("gated")) == {"sandbox": "Pending", gate: "Pending"})
    assert states(team.workload("free")) == {"sandbox": "Ready"}

    manager.patch(CLUSTER_QUEUES, queue, {"spec": {"admissionChecksStrategy": {"admissionChecks": rules[:1]}}})
    team.completes("gated")
    assert states(team.workload("gated")) == {"sandbox": "Ready"}


def test_an_update_that_contradicts_the_job_finishes_its_workload_and_frees_the_quota(team):
    gate = team.check("gate")
    team.queue(check=None, checks=[gate])
    team.submit("train", pod={"nodeSelector": {"zone": "a"}})
    team.decide("train", gate, "Ready", podSetUpdates=[{"name": "main", "nodeSelector": {"zone": "b"}}])
    finished = eventually(lambda: condition(team.workload("train"), "Finished"))
    assert (finished["reason"], "zone cannot be both 'a' and 'b'" in finished["message"]) == ("FailedToStart", True)
    assert (team.row("train")["state"], team.job("train")["spec"]["suspend"]) == ("failed", True)


def test_a_workload_that_the_manager_refuses_holds_no_quota_and_says_why(team, manager):
    team.queue(checks=[team.check("gate")])
    quota = resources.Resource("", "v1", "ResourceQuota", "resourcequotas", namespaced=True)
    hard = {"count/workloads.kueue.x-k8s.io": "0"}
    team.make(quota, spec={"hard": hard})
    manager.patch(quota, team.name, {"status": {"hard": hard, "used": hard}}, team.name, "status")
    team.submit("train")
    eventually(lambda: (row := team.row("train")).get("state") == "pending" and "manager refused" in row["message"])


def test_a_job_on_the_manager_gets_the_updates_and_loses_them_when_it_is_evicted(team):
    gate = team.check("gate")
    team.queue(check=None, checks=[gate])
    team.submit("train")
    before = team.job("train")["spec"]["template"]
    update = {"name": "main", "labels": {"paid": "yes"}, "annotations": {keys.KUEUE + "/x": "y"}}
    team.decide("train", gate, "Ready", podSetUpdates=[update])
    started = eventually(lambda: not (job := team.job("train"))["spec"]["suspend"] and job)
    assert started["spec"]["template"]["metadata"]["labels"]["paid"] == "yes"

    team.decide("train", gate, "Retry")
    eventually(lambda: (spec := team.job("train")["spec"])["suspend"] and spec["template"] == before)
