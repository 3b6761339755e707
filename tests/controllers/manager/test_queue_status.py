import pytest

from hub.api import keys, resources
from hub.api.conditions import Verdict
from hub.api.resources import CLUSTER_QUEUES, JOBS, LOCAL_QUEUES, WORKLOADS
from hub.kube.patches import replacing
from hub.scheduling.cache.queue_usage import QueueUsage
from hub.scheduling.config.policy import READY, TERMINATING
from hub.scheduling.reporting.queue_status import refreshed
from tests.support.actors.kube import condition
from tests.support.objects import manifests
from tests.support.objects.values import NOW
from tests.support.waiting import eventually

NO_FLAVORS = Verdict(False, "FlavorNotFound", "Can't admit new workloads; some flavors are not found")
DOUBLED = Verdict(False, "FlavorNotFound", f"Can't admit new workloads; {NO_FLAVORS.message}")


def active(manifest):
    found = condition(manifest, "Active")
    return Verdict(found.get("status") == "True", found.get("reason"), found.get("message"))


def test_a_status_refresh_on_a_real_server_CQ_1_CQ_2_CQ_3_CQ_4_CQ_5(team, manager, hub):
    """These cases hand the refresh a condition that no hub would derive, so the hub is stopped for them."""
    team.make(CLUSTER_QUEUES, spec={"queueingStrategy": "StrictFIFO"})
    hub.stop()

    def refresh(verdict, pending):
        old = manager.get(CLUSTER_QUEUES, team.name).get("status", {})
        changes = replacing(old, refreshed(old, 1, verdict, QueueUsage(parked=pending), lambda usage: [], NOW))
        return changes, manager.patch(CLUSTER_QUEUES, team.name, {"status": changes}, subresource="status")

    for case, before, verdict, pending in [
        ("CQ-1", None, NO_FLAVORS, 2),
        ("CQ-2", READY, READY, 2),
        ("CQ-3", DOUBLED, TERMINATING, 2),
        ("CQ-4", NO_FLAVORS, READY, 2),
        ("CQ-5", READY, READY, 3),
    ]:
        manager.patch(CLUSTER_QUEUES, team.name, {"status": None}, subresource="status")
        if before:
            refresh(before, 2)
        changes, queue = refresh(verdict, pending)
        assert (active(queue), len(queue["status"].pop("conditions"))) == (verdict, 1), case
        counts = {"pendingWorkloads": pending, "reservingWorkloads": 0, "admittedWorkloads": 0}
        assert queue["status"] == counts | {"flavorsReservation": [], "flavorsUsage": []}, case
        assert bool(changes) == (case != "CQ-2"), case


def test_CQ_5_the_running_hub_counts_pending_workloads(team, manager):
    team.queue(check=None, queueingStrategy="StrictFIFO", resourceGroups=None)
    for count, name in enumerate(["alpha", "beta", "gamma"], 1):
        manager.create(WORKLOADS, manifests.workload(name, team.name, queueName="queue"))
        eventually(
            lambda n=count: manager.get(CLUSTER_QUEUES, team.name).get("status", {}).get("pendingWorkloads") == n
        )
    assert active(manager.get(CLUSTER_QUEUES, team.name)) == READY


def test_counts_and_usage_follow_the_jobs_and_an_unchanged_status_is_not_written(team, manager, hub):
    team.queue({"memory": "4Gi", "cpu": 2})
    team.run("running", requests={"cpu": "1500m", "memory": "1Gi"})
    team.submit("waiting")
    totals = [{"name": "cpu", "total": "1500m"}, {"name": "memory", "total": "1Gi"}]

    def shows(queue, entries):
        usage = [{"name": "sandbox", "resources": entries}]
        counts = {"pendingWorkloads": 1, "reservingWorkloads": 1, "admittedWorkloads": 1}
        assert queue["status"] | {"conditions": 0} == counts | {
            "conditions": 0,
            "flavorsReservation": usage,
            "flavorsUsage": usage,
        }
        return queue

    eventually(lambda: shows(manager.get(LOCAL_QUEUES, "queue", team.name), totals))
    before = eventually(lambda: shows(manager.get(CLUSTER_QUEUES, team.name), [t | {"borrowed": "0"} for t in totals]))
    hub.start()
    team.queue(name="later")
    eventually(lambda: active(manager.get(LOCAL_QUEUES, "later", team.name)).holds)
    assert manager.get(CLUSTER_QUEUES, team.name) == before


def test_an_inactive_queue_lists_every_cause_and_its_local_queue_follows(team, manager):
    def local():
        return active(manager.get(LOCAL_QUEUES, "queue", team.name)).reason

    team.make(LOCAL_QUEUES, "queue", spec={"clusterQueue": team.name})
    eventually(lambda: local() == "ClusterQueueDoesNotExist")
    spec = {
        "stopPolicy": "Hold",
        "resourceGroups": [manifests.resource_group({"b": {"cpu": 1}, "a": {"cpu": 1}})],
        "admissionChecksStrategy": {"admissionChecks": [{"name": "absent"}]},
    }
    team.make(CLUSTER_QUEUES, spec=spec)
    message = (
        "Can't admit new workloads: is stopped, references missing ResourceFlavor(s): a,b, "
        "references missing AdmissionCheck(s): absent."
    )
    eventually(lambda: active(manager.get(CLUSTER_QUEUES, team.name)) == Verdict(False, "Stopped", message))
    eventually(lambda: local() == "ClusterQueueIsInactive")

    manager.patch(CLUSTER_QUEUES, team.name, {"spec": dict.fromkeys(spec)})
    eventually(lambda: local() == "Ready")
    manager.patch(LOCAL_QUEUES, "queue", {"spec": {"stopPolicy": "Hold"}}, team.name)
    eventually(lambda: local() == "Stopped")


@pytest.mark.parametrize(("resource", "reason"), [(CLUSTER_QUEUES, "ClusterQueue"), (LOCAL_QUEUES, "LocalQueue")])
def test_hold_keeps_what_runs_and_drain_evicts_it_until_the_queue_resumes(team, manager, resource, reason):
    def stop(policy):
        where = ("queue", team.name) if resource.namespaced else (team.name, "")
        manager.patch(resource, where[0], {"spec": {"stopPolicy": policy}}, where[1])

    team.queue()
    team.run("running")
    stop("Hold")
    eventually(lambda: not active(manager.get(LOCAL_QUEUES, "queue", team.name)).holds)
    team.submit("late")
    eventually(lambda: "is inactive" in team.waiting_message("late"))
    assert team.row("running")["state"] == "running"

    stop("HoldAndDrain")
    eventually(lambda: "is inactive" in team.waiting_message("running"))
    assert condition(team.workload("running"), "Evicted")["reason"] == f"{reason}Stopped"
    assert team.remote(JOBS) == []

    stop("None")
    team.completes("late")
    team.reaches("running", "running")
    workload = team.workload("running")
    assert (condition(workload, "Evicted")["status"], condition(workload, "Requeued")["reason"]) == (
        "False",
        f"{reason}Restarted",
    )
    assert workload["status"]["schedulingStats"] == {
        "evictions": [{"reason": f"{reason}Stopped", "underlyingCause": "", "count": 1}]
    }


def test_finalizers_hold_each_object_until_its_last_user_is_gone(team, manager):
    team.make(resources.TOPOLOGIES, spec={"levels": [{"nodeLabel": "rack"}]})
    team.make(resources.RESOURCE_FLAVORS, spec={"topologyName": team.name, "nodeLabels": {"kubernetes.io/os": "linux"}})
    team.queue(workers=["worker1"], resourceGroups=[manifests.resource_group({team.name: {"cpu": 1}})])
    team.run("train")
    chain = (resources.TOPOLOGIES, resources.RESOURCE_FLAVORS, resources.ADMISSION_CHECKS, CLUSTER_QUEUES)
    for resource in chain:
        eventually(lambda r=resource: manager.get(r, team.name)["metadata"].get("finalizers") == [keys.IN_USE])
        manager.delete(resource, team.name)

    eventually(lambda: active(manager.get(CLUSTER_QUEUES, team.name)) == TERMINATING)
    team.submit("late")
    eventually(lambda: "terminating" in team.waiting_message("late"))
    assert all(manager.get(resource, team.name) for resource in chain)
    assert team.row("train")["state"] == "running"

    manager.delete(JOBS, "train", team.name)
    eventually(lambda: not any(manager.get(resource, team.name) for resource in chain))
