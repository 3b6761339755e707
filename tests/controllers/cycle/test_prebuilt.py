"""Jobs that name a Workload which someone else made."""

from hub.api import keys
from hub.api.resources import JOBS, WORKLOADS
from tests.support.actors.kube import condition, is_true, now
from tests.support.objects import manifests
from tests.support.waiting import eventually

NAMES_IT = {keys.PREBUILT_WORKLOAD: "ready-made"}


def prebuild(team, manager, **spec):
    return manager.create(WORKLOADS, manifests.workload("ready-made", team.name, queueName="queue", **spec))


def current(team, manager):
    return manager.get(WORKLOADS, "ready-made", team.name)


def test_a_job_waits_for_its_workload_becomes_its_owner_and_can_be_federated(team, manager):
    team.queue()
    job = team.submit("train", labels=NAMES_IT)
    assert "waits until there is a Workload ready-made" in manager.warnings
    prebuild(team, manager, priority=7)
    team.completes("train")

    workload = eventually(lambda: is_true(found := current(team, manager), "Finished") and found)
    assert [owner["uid"] for owner in workload["metadata"]["ownerReferences"]] == [job["metadata"]["uid"]]
    assert [w["metadata"]["name"] for w in manager.list(WORKLOADS, team.name)] == ["ready-made"]
    assert (team.row("train")["priority"], team.started_pods()) == (7, ["train"])


def test_a_job_that_differs_from_its_workload_never_starts(team, manager):
    team.queue(check=None)
    prebuild(team, manager)
    eventually(lambda: is_true(current(team, manager), "Admitted"))
    team.submit("train", labels=NAMES_IT, requests={"cpu": "8"})

    finished = eventually(lambda: condition(current(team, manager), "Finished"))
    assert (finished["reason"], finished["message"].endswith("their containers")) == ("OutOfSync", True)
    assert (team.job("train")["spec"]["suspend"], team.job("train")["metadata"]["generation"]) == (True, 1)


def test_a_managers_deactivation_target_stops_the_job_and_a_second_job_does_not_get_the_workload(team, manager):
    team.queue(check=None)
    prebuild(team, manager)
    team.submit("train", labels=NAMES_IT)
    eventually(lambda: not team.job("train")["spec"]["suspend"])
    team.submit("intruder", labels=NAMES_IT)

    target = {"type": "DeactivationTarget", "status": "True", "reason": "EvictedOnManagerCluster"}
    target |= {"message": "Evicted on manager: preempted", "lastTransitionTime": now()}

    def ask():
        seen = current(team, manager)
        return manager.patch_if_unchanged(WORKLOADS, seen, {"conditions": [*seen["status"]["conditions"], target]})

    eventually(ask)
    stopped = eventually(lambda: "admission" not in (found := current(team, manager))["status"] and found)
    assert condition(stopped, "Evicted")["reason"] == "DeactivatedDueToEvictedOnManagerCluster"
    assert (stopped["spec"]["active"], condition(stopped, "DeactivationTarget")) == (False, {})
    assert [job["spec"]["suspend"] for job in manager.list(JOBS, team.name)] == [True, True]


def test_deleting_the_workload_stops_the_job_and_makes_no_other(team, manager):
    team.queue(check=None)
    prebuild(team, manager)
    team.submit("train", labels=NAMES_IT)
    eventually(lambda: not team.job("train")["spec"]["suspend"])
    manager.delete(WORKLOADS, "ready-made", team.name)
    team.reaches("train", "deleted")
    assert (team.job("train")["spec"]["suspend"], manager.list(WORKLOADS, team.name)) == (True, [])
