"""Admins and other projects' controllers have their say on a workload."""

from dataclasses import replace

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, WORKLOADS
from tests.support.actors.kube import condition, is_true, now, refusal
from tests.support.objects import manifests
from tests.support.waiting import eventually


def evict(manager, read):
    evicted = {"type": "Evicted", "status": "True", "reason": "Maintenance", "message": "", "lastTransitionTime": now()}

    def write():
        seen = read()
        return manager.patch_if_unchanged(WORKLOADS, seen, {"conditions": [*seen["status"]["conditions"], evicted]})

    eventually(write)


def test_S_8_S_10_S_11_a_job_is_gated_loses_its_reservation_is_evicted_and_is_rejected(team, manager):
    def shows(reason):
        return eventually(lambda: condition(team.workload("train"), "QuotaReserved").get("reason") == reason)

    def gate(value):
        return {"metadata": {"annotations": {keys.ADMISSION_GATED_BY: value}}}

    check = team.check("budget")
    team.queue(checks=[check])
    team.submit("train", "sleep infinity", annotations={keys.ADMISSION_GATED_BY: "example.com/data"})
    shows("AdmissionGated")
    with refusal(403, "but not added"):
        manager.patch(WORKLOADS, team.workload("train")["metadata"]["name"], gate("example.com/more"), team.name)
    manager.patch(JOBS, "train", gate(None), team.name)
    shows("QuotaReserved")
    assert keys.ADMISSION_GATED_BY not in team.workload("train")["metadata"].get("annotations", {})

    manager.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "Hold"}})
    shows("Inadmissible")
    manager.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "None"}})
    team.decide("train", check, "Ready")
    team.reaches("train", "running")

    evict(manager, lambda: team.workload("train"))
    team.reaches("train", "reserved")
    team.decide("train", "sandbox", "Rejected")
    assert "rejected by admission check sandbox" in team.reaches("train", "suspended")["message"]
    assert [outcome for _, outcome in team.attempts("train")] == ["evicted"]


def test_S_9_another_projects_workload_keeps_its_quota_until_its_owner_clears_the_admission(team, manager, hub):
    def read():
        return manager.get(WORKLOADS, "theirs", team.name)

    def give_back():
        seen = read()
        listed = [
            c | {"status": "False"} if c["type"] in ("QuotaReserved", "Admitted") else c
            for c in seen["status"]["conditions"]
        ]
        return manager.patch_if_unchanged(WORKLOADS, seen, {"admission": None, "conditions": listed})

    team.queue({"cpu": 1}, check=None)
    owner = {"apiVersion": "example.com/v1", "kind": "Pipeline", "name": "p", "uid": "p", "controller": True}
    manager.create(
        WORKLOADS, manifests.workload("theirs", team.name, queueName="queue", metadata={"ownerReferences": [owner]})
    )
    eventually(lambda: is_true(read(), "Admitted"))
    manager.patch(WORKLOADS, "theirs", {"spec": {"active": False}}, team.name)
    eventually(lambda: is_true(read(), "Evicted"))
    hub.start()
    team.submit("next")
    eventually(lambda: team.row("next").get("reason") in ("NoQuota", "AwaitingEvictions"))
    assert "admission" in read()["status"]

    eventually(give_back)
    team.reaches("next", "running")


def test_what_kueues_clients_expect_of_the_objects_that_they_create(team, manager):
    flavor = team.make(resources.RESOURCE_FLAVORS)
    beta = manager.create(replace(CLUSTER_QUEUES, version="v1beta1"), {"metadata": {"name": team.name}}, dryRun="All")
    assert flavor["metadata"]["finalizers"] == beta["metadata"]["finalizers"] == [keys.IN_USE]
    with refusal(422, "spec.clusterSource.kubeConfig.location"):
        team.make(resources.MULTIKUEUE_CLUSTERS, spec={"clusterSource": {"kubeConfig": {"location": ""}}})

    def admitted():
        return manager.get(resources.LOCAL_QUEUES, "queue", team.name).get("status", {}).get("admittedWorkloads")

    team.queue(check=None)
    labelled = {"labels": {keys.JOB_UID: "anything"}}
    manager.create(WORKLOADS, manifests.workload("labelled", team.name, queueName="queue", metadata=labelled))
    eventually(lambda: admitted() == 1)
    manager.delete(CLUSTER_QUEUES, team.name)
    manager.patch(CLUSTER_QUEUES, team.name, {"metadata": {"finalizers": None}})
    eventually(lambda: admitted() == 0)
