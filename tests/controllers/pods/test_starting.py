"""The pods that a worker really makes for a job, or does not."""

import pytest

from hub.api import resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, LIMIT_RANGES, PODS
from tests.support.objects import manifests
from tests.support.waiting import eventually

PREFERRED = "federation.hub/preferred-clusters"
FIRST_CHOICE = {PREFERRED: "worker1"}
QUOTAS = resources.Resource("", "v1", "ResourceQuota", "resourcequotas", namespaced=True)


def add_cpus(team, worker, cpus):
    team.make(LIMIT_RANGES, on=worker, spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": cpus}}]})
    pod = {"metadata": {"name": "probe", "namespace": team.name}, **manifests.pod_template(requests={})}
    eventually(lambda: worker.create(PODS, pod, dryRun="All")["spec"]["containers"][0]["resources"])


def cpus_in_use(manager, team):
    (flavor,) = manager.get(CLUSTER_QUEUES, team.name)["status"]["flavorsUsage"]
    return next(each["total"] for each in flavor["resources"] if each["name"] == "cpu")


def test_R_4_what_a_worker_adds_is_charged_shown_and_expected_of_later_jobs(team, manager, workers):
    add_cpus(team, workers["worker1"], 2)
    team.queue({"cpu": 3, "memory": "1Ti"}, workers=["worker1"])
    team.run("first", requests={"memory": "1Gi"})
    eventually(lambda: cpus_in_use(manager, team) == "2")
    assert team.row("first")["message"] == "Running on worker worker1, which adds cpu 2 to each pod of main"

    team.submit("second", "sleep infinity", requests={"memory": "1Gi"})
    eventually(lambda: "With the cpu 2 added to each pod on worker1: " in team.waiting_message("second"))
    assert team.attempts("second") == []
    manager.delete(JOBS, "first", team.name)
    team.reaches("second", "running")
    eventually(lambda: cpus_in_use(manager, team) == "2")


def test_R_4_a_job_that_a_worker_makes_too_large_for_its_queue_runs_on_another(team, workers):
    add_cpus(team, workers["worker1"], 2)
    team.queue({"cpu": 1})
    team.submit("train", "sleep infinity", FIRST_CHOICE, requests={})
    eventually(lambda: team.attempts("train") == [("worker1", "refused"), ("worker2", None)])
    message = team.rows("attempts", "train", "number")[0]["message"]
    assert message == "Worker worker1 adds cpu 2 to its pods, for which the queue lacks 1 cpu in flavor sandbox"
    team.submit("later", annotations=FIRST_CHOICE, requests={})
    team.completes("later")
    assert team.attempts("later") == [("worker2", "succeeded")]


def test_R_5_a_worker_that_refuses_all_pods_or_some_is_left_for_another(team, plain_fleet, workers):
    worker = workers["worker1"]
    with plain_fleet.team() as guarded:
        restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
        worker.patch(resources.NAMESPACES, guarded.name, restricted)
        team.make(QUOTAS, on=worker, spec={"hard": {"pods": 1}})
        worker.patch(QUOTAS, team.name, {"status": {"hard": {"pods": 1}, "used": {"pods": 0}}}, team.name, "status")
        words = {team: "exceeded quota", guarded: 'violates PodSecurity "restricted:latest"'}
        for each in words:
            each.queue()
            each.submit("train", "sleep infinity", FIRST_CHOICE, parallelism=3, completions=3)
        for each, said in words.items():
            eventually(lambda each=each: each.attempts("train") == [("worker1", "refused"), ("worker2", None)])
            message = each.rows("attempts", "train", "number")[0]["message"]
            assert message.startswith("Worker worker1 refused its pods: ")
            assert said in message


@pytest.mark.parametrize("answer", ["given", "lost"])
def test_R_6_a_job_of_which_a_worker_drops_a_field_never_starts_there(team, proxy, workers, answer):
    def as_an_older_worker(job):
        del job["spec"]["successPolicy"]
        if answer == "lost":
            workers["worker1"].create(JOBS, job)  # So the hub's create meets its own first try.

    proxy.on_create = as_an_older_worker
    team.queue(workers=[team.name, "worker2"])
    policy = {"rules": [{"succeededIndexes": "0"}]}
    first = {PREFERRED: team.name}
    team.submit("train", annotations=first, completionMode="Indexed", completions=1, successPolicy=policy)
    team.completes("train")
    assert team.attempts("train") == [(team.name, "refused"), ("worker2", "succeeded")]
    assert "it dropped spec.successPolicy" in team.rows("attempts", "train", "number")[0]["message"]
    assert team.started_pods() == ["train"]


def test_R_15_an_image_that_cannot_be_pulled_is_in_the_message_the_reason_and_the_status(team, manager, command):
    team.queue()
    job = manifests.job("train", team.name)
    job["spec"]["template"]["spec"]["containers"][0]["image"] = "trainer:missing"
    manager.create(JOBS, job)
    row = eventually(lambda: (row := team.row("train")).get("reason") == "ImagePullBackOff" and row)
    assert (row["state"], '"trainer:missing": not found' in row["message"]) == ("running", True)
    shown = command("status", "-n", team.name, "-o", "json").out
    assert f"job {team.name}/train" in shown


def test_R_15_the_headline_of_a_failed_job_is_its_cause(team):
    team.queue()
    for name, code in (("wrong", 3), ("greedy", 137)):
        team.submit(name, f"exit {code}")
    eventually(lambda: team.reaches("wrong", "failed")["message"].endswith("ended with exit code 3"))
    eventually(lambda: "ran out of memory" in team.reaches("greedy", "failed")["message"])
