"""A job's way through a queued worker."""

import pytest

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, MULTIKUEUE_CLUSTERS, PODS, WORKLOADS
from hub.sandbox import control
from hub.sandbox.credentials import HUB_USER
from tests.support.actors.autoscaler import Autoscaler
from tests.support.actors.kube import check_of, condition, is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually


def queues(team, *workers, quota=None, **spec):
    """One on the manager for these workers, and one on each of them."""
    for worker in workers:
        team.queue(quota, on=worker, **spec)
    return team.queue(workers=[worker.name for worker in workers])


def is_clean(team, *workers):
    return not any(worker.list(kind, team.name) for worker in workers for kind in (WORKLOADS, JOBS, PODS))


def test_the_workload_goes_first_and_the_job_follows_once_it_is_admitted(team, fleet, first):
    gate = team.check("gate", on=first)
    check = queues(team, first, checks=[gate])
    manifest = manifests.job("train", team.name, "sleep 1", labels={keys.MAX_EXECUTION_TIME: "600"})
    variables = [{"name": name, "value": value} for name, value in (("A", "old"), ("B", "b"), ("A", "new"))]
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = variables
    fleet.manager.create(JOBS, manifest)

    eventually(
        lambda: f"admission check {gate} is Pending" in check_of(team.workload("train"), check).get("message", "")
    )
    waiting, copy = team.workload("train"), team.workload("train", first)
    assert waiting["status"]["nominatedClusterNames"] == [first.name]
    assert (is_true(waiting, "QuotaReserved"), is_true(waiting, "Admitted")) == (True, False)
    assert (copy["metadata"]["name"], copy["metadata"]["labels"][keys.ORIGIN]) == (
        waiting["metadata"]["name"],
        "multikueue",
    )
    assert (first.list(JOBS, team.name), team.row("train")["state"]) == ([], "reserved")

    team.decide("train", gate, "Ready", on=first)
    team.completes("train")
    done = eventually(lambda: is_true(found := team.workload("train"), "Finished") and found)
    assert (done["status"]["clusterName"], done["status"].get("nominatedClusterNames")) == (first.name, None)
    assert check_of(done, check)["message"] == f'The workload was admitted on "{first.name}"'
    assert (team.attempts("train"), team.started_pods()) == ([(first.name, "succeeded")], ["train"])
    eventually(lambda: is_clean(team, first))


def test_a_mixed_fleet_runs_each_job_once_and_reports_failures(team, fleet, first, second):
    for worker in (first, second):
        team.queue({"cpu": 4, "nvidia.com/gpu": 8}, on=worker)
    team.queue(workers=["worker1", first.name, second.name])
    names = [f"job{number}" for number in range(9)]
    for name in names:
        team.submit(name, f"sleep 2; exit {int(name == 'job1')}", requests={"nvidia.com/gpu": 4})
    team.completes(*(name for name in names if name != "job1"))
    eventually(lambda: is_true(team.job("job1"), "Failed"))

    attempts = [attempt for name in names for attempt in team.attempts(name)]
    assert sorted(outcome for _, outcome in attempts) == ["failed"] + ["succeeded"] * 8
    assert {worker for worker, _ in attempts} == {"worker1", first.name, second.name}
    assert team.started_pods() == names
    eventually(lambda: is_clean(team, first, second))


def test_a_failure_on_a_queued_worker_is_final(team, first):
    queues(team, first)
    team.submit("broken", "exit 3")
    eventually(lambda: condition(team.workload("broken"), "Finished").get("reason") == "Failed")
    eventually(lambda: is_true(team.job("broken"), "Failed") and is_clean(team, first))
    assert team.attempts("broken") == [(first.name, "failed")]


def test_preemption_on_the_manager_frees_the_workers_quota_and_the_victim_runs_again(team, fleet, first):
    team.queue({"cpu": 1}, on=first)
    team.queue({"cpu": 1}, workers=[first.name], preemption={"withinClusterQueue": "LowerPriority"})
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)
    team.run("low")
    team.submit("high", labels={keys.PRIORITY_CLASS: team.name})
    team.completes("high")
    eventually(lambda: team.started_pods() == ["high", "low", "low"])
    assert team.attempts("low") == [(first.name, "preempted"), (first.name, None)]


def test_F_18_a_job_that_its_workers_queue_evicts_runs_on_another(team, first, second):
    check = queues(team, first, second)
    evicting = team.run("train")
    evicting.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "HoldAndDrain"}})

    eventually(lambda: team.started_pods() == ["train", "train"])
    (_, outcome), (other, _) = team.attempts("train")
    assert (outcome, other != evicting.name) == ("lost", True)
    assert "evicted on worker" in team.rows("attempts", "train", "number")[0]["message"]
    eventually(lambda: check_of(team.workload("train"), check).get("retryCount") == 1 and is_clean(team, evicting))


def test_a_copy_that_is_out_of_sync_is_retried_and_never_finishes_the_job(team, first, second):
    queues(team, first, second)
    worker = team.run("train", completions=4)
    worker.patch(JOBS, "train", {"spec": {"parallelism": 2}}, team.name)

    eventually(lambda: len(team.attempts("train")) == 2 and team.row("train")["state"] == "running")
    assert team.row("train")["cluster"] != worker.name
    assert not is_true(team.workload("train"), "Finished")


def test_a_new_priority_reaches_the_copy_in_place(team, fleet, first):
    queues(team, first)
    team.run("train")
    copy = team.workload("train", first)["metadata"]
    fleet.manager.patch(WORKLOADS, copy["name"], {"spec": {"priority": 70}}, team.name)
    eventually(lambda: team.workload("train", first)["spec"]["priority"] == 70)
    assert (team.workload("train", first)["metadata"]["uid"], team.started_pods()) == (copy["uid"], ["train"])


def test_F_24_the_workers_queue_gives_the_flavor_that_was_charged(team, first):
    names = [f"{team.name}-{number}" for number in (1, 2)]
    for number, name in enumerate(names, 1):
        on_node = {"nodeLabels": {"kubernetes.io/hostname": f"{first.name}-node{number}"}}
        team.make(resources.RESOURCE_FLAVORS, name, on=first, spec=on_node)
    team.make(resources.RESOURCE_FLAVORS, spec=on_node)
    team.queue(on=first, resourceGroups=[manifests.resource_group({name: {"cpu": 1} for name in names})])
    team.queue(workers=[first.name], resourceGroups=[manifests.resource_group({team.name: {"cpu": 1}})])
    team.run("train")
    assert team.workload("train", first)["status"]["admission"]["podSetAssignments"][0]["flavors"] == {"cpu": names[1]}
    assert [pod["spec"]["nodeName"] for pod in first.list(PODS, team.name)] == [f"{first.name}-node2"]


def test_without_a_topology_in_its_flavor_a_job_that_requires_one_goes_only_to_queued_workers(team, fleet, first):
    team.queue({"cpu": 0}, on=first)
    team.queue(workers=["worker1", first.name])
    manifest = manifests.job("train", team.name)
    manifest["spec"]["template"]["metadata"] = {"annotations": {f"{keys.KUEUE}/podset-required-topology": "rack"}}
    fleet.manager.create(JOBS, manifest)
    assert fleet.manager.warnings == ""

    eventually(
        lambda: (
            "worker1: a required topology needs a flavor with a topologyName" in team.row("train").get("message", "")
        )
    )
    for workload in (eventually(lambda: team.workload("train")), eventually(lambda: team.workload("train", first))):
        assert workload["spec"]["podSets"][0]["topologyRequest"]["required"] == "rack"


def test_a_worker_provisions_with_the_jobs_parameters_and_retries_after_a_failure(team, fleet, first):
    autoscaler = Autoscaler(first)
    if autoscaler.install() and first.name.startswith("kueue"):
        control.start_process(fleet.sandbox, fleet.sandbox.queue_process(first.name))
    queues(team, first, checks=[autoscaler.check(team, retryStrategy={"backoffBaseSeconds": 1})])
    manifest = manifests.job("train", team.name, "sleep infinity")
    manifest["metadata"]["annotations"] = {f"{keys.PROVISIONING_PREFIX}hours": "4"}
    fleet.manager.create(JOBS, manifest)

    assert autoscaler.request(team, 1)["spec"]["parameters"] == {"hours": "4"}
    autoscaler.answer(team, 1, "Failed", message="out of stock")
    name = autoscaler.answer(team, 2, "Provisioned")
    (pod,) = eventually(lambda: first.list(PODS, team.name))
    assert pod["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"] == name
    assert team.attempts("train") == [(first.name, None)]


def test_status_names_what_the_narrow_role_costs_and_with_patch_a_create_starts_nothing(team, fleet, first):
    def reconnect(kind):
        connected = len(fleet.hub.logged("ready for work"))
        fleet.manager.patch(MULTIKUEUE_CLUSTERS, first.name, {"metadata": {"annotations": {keys.WORKER_KIND: kind}}})
        eventually(lambda: len(fleet.hub.logged("ready for work")) > connected)

    def costs():
        return condition(fleet.manager.get(MULTIKUEUE_CLUSTERS, first.name), "Restricted")["message"]

    assert "Without patch on jobs: a job starts as it is created" in costs()
    assert "list, watch on nodes" in costs()
    assert not condition(fleet.manager.get(MULTIKUEUE_CLUSTERS, "worker1"), "Restricted")

    rbac = resources.CLUSTER_ROLES.group
    team.make(
        resources.CLUSTER_ROLES, on=first, rules=[{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["patch"]}]
    )
    role, user = {"apiGroup": rbac, "kind": "ClusterRole", "name": team.name}, {"kind": "User", "name": HUB_USER}
    team.make(resources.CLUSTER_ROLE_BINDINGS, on=first, roleRef=role, subjects=[user])
    with first.as_user(HUB_USER) as as_the_hub:
        eventually(lambda: as_the_hub.may("patch", "batch", "jobs"))
    reconnect("Queued")
    eventually(lambda: "patch" not in costs())
    queues(team, first)
    since = first.request("GET", JOBS.path(team.name)).json()["metadata"]["resourceVersion"]
    team.submit("train")
    team.completes("train")
    created = first.first_event(JOBS, team.name, since)
    assert created["metadata"]["annotations"][keys.PREBUILT_WORKLOAD].startswith("unreleased-")

    # The hub still believes that it may patch, and finds out by trying.
    first.delete(resources.CLUSTER_ROLE_BINDINGS, team.name)
    with first.as_user(HUB_USER) as as_the_hub:
        eventually(lambda: not as_the_hub.may("patch", "batch", "jobs"))
    team.submit("later")
    team.completes("later")
    assert "patch on jobs" in costs()
    assert team.started_pods() == ["later", "train"]
    reconnect(None)


def test_kueue_as_the_manager_dispatches_to_the_hub_and_evicts_there(team, fleet, first):
    if not first.name.startswith("kueue"):
        pytest.skip("only a fleet with Kueue has such a manager")
    worker = fleet.workers["hub1"]
    team.queue(on=worker)
    kubeconfig = fleet.sandbox.hub_kubeconfig("hub1").read_text()
    team.make(resources.SECRETS, on=first, namespace="kueue-system", stringData={"kubeconfig": kubeconfig})
    team.make(MULTIKUEUE_CLUSTERS, on=first, spec={"clusterSource": {"kubeConfig": {"location": team.name}}})
    team.make(resources.MULTIKUEUE_CONFIGS, on=first, spec={"clusters": [team.name]})
    parameters = {"apiGroup": keys.KUEUE, "kind": "MultiKueueConfig", "name": team.name}
    team.make(resources.ADMISSION_CHECKS, on=first, spec={"controllerName": keys.MULTIKUEUE, "parameters": parameters})
    team.queue(on=first, checks=[team.name])
    # Both managers have the origin `multikueue` here, so the hub would collect Kueue's copies.
    fleet.hub.stop()

    first.create(JOBS, manifests.job("short", team.name, "sleep 1"))
    first.create(JOBS, manifests.job("long", team.name, "sleep infinity"))
    eventually(lambda: is_true(first.get(JOBS, "short", team.name), "Complete"))
    eventually(lambda: first.get(JOBS, "long", team.name)["status"].get("ready"))
    first.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "HoldAndDrain"}})
    eventually(lambda: not is_true(team.workload("long", first), "QuotaReserved") and is_clean(team, worker))
    assert (team.started_pods(), first.list(PODS, team.name)) == (["long", "short"], [])
