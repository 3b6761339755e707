"""Attempts that do not simply go when they are told to."""

import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS, PODS
from tests.support.objects import manifests
from tests.support.waiting import eventually

KEEP = {"metadata": {"finalizers": ["example.com/keep"]}}
LET_GO = {"metadata": {"finalizers": None}}


@pytest.fixture
def urgent(team):
    """The labels of a job that preempts."""
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=10)
    return {keys.PRIORITY_CLASS: team.name}


def preempting_queue(team, cpus, worker="worker1"):
    team.queue({"cpu": cpus}, workers=[worker], preemption={"withinClusterQueue": "LowerPriority"})


@pytest.mark.parametrize("kept", [PODS, JOBS], ids=["pod", "job"])
def test_R_10_what_a_finalizer_keeps_holds_no_quota_and_is_named(team, urgent, command, kept):
    preempting_queue(team, 1)
    worker = team.run("borrower")
    (item,) = worker.list(kept, team.name)
    finalizers = [*item["metadata"].get("finalizers", ()), "example.com/keep"]
    worker.patch(kept, item["metadata"]["name"], {"metadata": {"finalizers": finalizers}}, team.name)
    try:
        team.submit("urgent", labels=urgent)
        team.completes("urgent")
        (attempt,) = team.rows("attempts", "borrower", "number")
        assert (attempt["outcome"], "the finalizer example.com/keep" in attempt["message"]) == ("preempted", True)
        eventually(lambda: "kept there by the finalizer example.com/keep" in team.waiting_message("borrower"))
        if kept is PODS:
            eventually(lambda: f"pod {team.name}/{item['metadata']['name']}" in command("status", "-o", "json").out)
    finally:
        worker.patch(kept, item["metadata"]["name"], LET_GO, team.name)
    eventually(lambda: team.attempts("borrower") == [("worker1", "preempted"), ("worker1", None)])


def test_R_11_a_pod_on_a_dead_node_is_named_and_given_up_by_time_or_by_order(team, hub, manager, workers, command):
    hub.start({"multiKueue": {"workerLostTimeout": "2s"}})
    team.queue(workers=["worker1"])
    for name, policy in (("timed", "Requeue"), ("ordered", "Wait")):
        job = manifests.job(name, team.name, "sleep infinity", pod={"terminationGracePeriodSeconds": 1})
        job["metadata"]["annotations"] = {keys.ON_WORKER_LOST: policy}
        job["spec"]["template"]["spec"]["containers"][0]["image"] = "busybox:dead-node"
        manager.create(JOBS, job)
        eventually(lambda name=name: team.job(name)["status"].get("ready"))
    assert "is stopping" in command("forget", "ordered", "-n", team.name, status=1).err
    (pod,) = workers["worker1"].list(PODS, team.name, labelSelector="job-name=ordered")
    name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
    for job in ("timed", "ordered"):
        manager.patch(JOBS, job, {"spec": {"suspend": True}}, team.name)

    assert "Given up while it might still run" in eventually(lambda: ended(team, "timed"))
    eventually(lambda: team.row("ordered")["reason"] == "PodStuck")
    for report in (("explain", "ordered"), ("status",)):
        assert f"Pod {name} on node {node}" in command(*report, "-n", team.name, "-o", "json").out
    series = f'federation_hub_stuck_pod{{namespace="{team.name}",node="{node}",pod="{name}",worker="worker1"}} 1.0'
    assert (series in hub.get("/metrics").text, ended(team, "ordered")) == (True, None)

    assert "holds no more quota" in command("forget", "ordered", "-n", team.name).out
    assert f"Pod {name} on node {node}" in ended(team, "ordered")
    eventually(lambda: not team.remote(PODS) and not team.remote(JOBS))


def ended(team, name):
    (attempt,) = team.rows("attempts", name, "number")
    return attempt["ended_at"] and attempt["message"]


def test_R_14_a_deleted_job_that_a_finalizer_keeps_shows_that_its_pods_have_gone(team, manager):
    team.queue()
    team.run("held")
    manager.patch(JOBS, "held", KEEP, team.name)
    manager.delete(JOBS, "held", team.name)
    try:
        eventually(lambda: not team.job("held")["status"].get("active"))
        assert team.remote(PODS) == []
    finally:
        manager.patch(JOBS, "held", LET_GO, team.name)


def test_one_502_on_a_victims_deletion_costs_no_second_job(team, proxy, urgent):
    preempting_queue(team, 2, team.name)
    for name in ("innocent", "victim"):
        team.run(name)
    proxy.failures.update(DELETE=1)
    team.submit("urgent", labels=urgent)
    team.completes("urgent")
    assert (team.attempts("innocent"), proxy.failures.total()) == ([(team.name, None)], 0)


def test_a_victims_log_is_kept_although_its_worker_takes_seconds_to_give_it(team, proxy, urgent, command):
    preempting_queue(team, 1, team.name)
    team.run("victim", "echo first run; sleep infinity")
    proxy.log_delay = 3.5
    team.submit("urgent", "sleep infinity", labels=urgent)
    team.reaches("victim", "pending")
    eventually(lambda: "\nfirst run\n" in command("logs", "victim", "-n", team.name, "--attempt", 1, status=None).out)
