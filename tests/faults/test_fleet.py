"""Faults of a whole fleet."""

from hub.api import keys, resources
from hub.api.resources import JOBS, PODS
from tests.support.actors.kube import is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_F_6_when_most_of_the_fleet_vanishes_nothing_is_evicted_without_an_operators_word(team, fleet):
    fleet.hub.start({"multiKueue": {"workerLostTimeout": "2s"}})
    fleet.until_connected()
    team.queue(on=fleet.workers["hub1"])
    name = team.queue(workers=["worker1"])
    team.run("train")
    fleet.manager.patch(resources.MULTIKUEUE_CONFIGS, name, {"spec": {"clusters": ["worker1", "hub1"]}})
    fleet.cut("worker1", "hub2")

    eventually(
        lambda: all(fleet.worker_condition(w, "Braked").get("reason") == "MassLoss" for w in ("worker1", "hub2"))
    )
    held = fleet.hub.command("gc", "--dry-run").stdout
    assert ["worker1", "Job", team.name, "train", "give", "up"] in [line.split() for line in held.splitlines()]
    assert (team.attempts("train"), "hub brake release" in team.row("train")["message"]) == ([("worker1", None)], True)

    assert "hub2, worker1" in fleet.hub.command("brake", "release").stdout
    eventually(lambda: team.attempts("train") == [("worker1", "lost"), ("hub1", None)])


def test_F_12_two_hubs_that_share_a_worker_leave_each_others_jobs_alone(team, fleet):
    other, kubeconfig = fleet.workers["hub1"], fleet.sandbox.hub_kubeconfig("worker1").read_text()
    parameters = {"apiGroup": keys.KUEUE, "kind": "MultiKueueConfig", "name": team.name}
    team.make(resources.SECRETS, on=other, namespace="kueue-system", stringData={"kubeconfig": kubeconfig})
    team.make(resources.MULTIKUEUE_CLUSTERS, on=other, spec={"clusterSource": {"kubeConfig": {"location": team.name}}})
    team.make(resources.MULTIKUEUE_CONFIGS, on=other, spec={"clusters": [team.name]})
    team.make(resources.ADMISSION_CHECKS, on=other, spec={"controllerName": keys.MULTIKUEUE, "parameters": parameters})
    team.queue(workers=["worker1"])
    team.run("ours")
    team.queue(on=other, checks=[team.name])
    other.create(JOBS, manifests.job("theirs", team.name, "sleep 4"))

    eventually(lambda: is_true(other.get(JOBS, "theirs", team.name), "Complete"))
    assert (team.started_pods(), team.attempts("ours")) == (["ours", "theirs"], [("worker1", None)])
    eventually(lambda: len(team.remote(PODS)) == 1)
