"""Pods land on the nodes that the hub has counted on. The clusters' real schedulers bind them."""

import subprocess
from collections import Counter
from contextlib import contextmanager

import pytest

from hub.api import keys, resources
from hub.api.crds.topology import as_domains
from hub.api.resources import JOBS, MULTIKUEUE_CONFIGS, NODES, PODS, WORKLOADS
from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.topology import GATE, PREFIX
from tests.support.actors.kube import condition, is_true
from tests.support.fleets.gpu_fleet import FOREVER, GPU, ours
from tests.support.objects import manifests
from tests.support.waiting import eventually

RACK, INDEX = "example.com/rack", "batch.kubernetes.io/job-completion-index"
IN_ONE_RACK = {"required-topology": RACK}


class Racks:
    """One cluster's nodes, known to the test by short names such as a1, which is in rack a."""

    def __init__(self, fleet, team, cluster, **gpus):
        self.manager, self.team, self.cluster = fleet.manager, team, cluster
        for name, amount in gpus.items():
            self.add(name, amount)

    def add(self, name, gpus):
        amounts = {"cpu": 64, "pods": 110, GPU: gpus}
        status = {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
        labels = {HOSTNAME: name, RACK: name[0], "team": self.team.name}
        self.team.make(NODES, self.node(name), on=self.cluster, metadata={"labels": labels}, status=status)

    def node(self, name):
        return f"{self.team.name}-{name}"

    def queue(self, **options):
        team = self.team
        team.make(resources.TOPOLOGIES, spec={"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOSTNAME}]})
        team.make(resources.RESOURCE_FLAVORS, spec={"topologyName": team.name, "nodeLabels": {"team": team.name}})
        groups = [manifests.resource_group({team.name: {GPU: 100}})]
        team.queue(resourceGroups=groups, preemption={"withinClusterQueue": "LowerPriority"}, **options)
        team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=100)

    def submit(self, name, pods, gpus, asks=(), *, urgent=False):
        labels = {keys.PRIORITY_CLASS: self.team.name} if urgent else {}
        sizes = {"parallelism": pods, "completions": pods, "completionMode": "Indexed", "backoffLimit": 100}
        job = manifests.job(name, self.team.name, FOREVER, requests={GPU: gpus}, labels=labels, **sizes)
        job["spec"]["template"]["metadata"] = {
            "annotations": {PREFIX + key: value for key, value in dict(asks).items()}
        }
        self.manager.create(JOBS, job)

    def pods(self, name):
        listed = self.cluster.list(PODS, self.team.name, labelSelector=f"job-name={name}")
        return [p for p in listed if p["status"]["phase"] != "Failed" and "deletionTimestamp" not in p["metadata"]]

    def hosts(self, name):
        """By rank."""
        bound = [pod for pod in self.pods(name) if "nodeName" in pod["spec"]]
        ranked = sorted(bound, key=lambda pod: int(pod["metadata"]["labels"].get(INDEX, 0)))
        return [pod["spec"]["nodeName"].rpartition("-")[2] for pod in ranked]

    def assigned(self, workload):
        (given,) = ((workload or {}).get("status", {}).get("admission") or {}).get("podSetAssignments", [{}])
        shown = as_domains(given["topologyAssignment"]) if "topologyAssignment" in given else {"domains": []}
        return {domain["values"][-1]: domain["count"] for domain in shown["domains"]}

    def lands(self, name, hosts):
        def has_landed():
            assert (self.hosts(name), self.assigned(self.team.workload(name))) == (hosts, Counter(hosts))
            return True

        eventually(has_landed)

    def fail(self, host):
        """As the node controller would, some minutes after it has gone silent."""
        down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        self.cluster.patch(NODES, self.node(host), down, subresource="status")
        self.cluster.patch(NODES, self.node(host), {"spec": {"unschedulable": True}})
        for pod in self.cluster.list(PODS, self.team.name, fieldSelector=f"spec.nodeName={self.node(host)}"):
            self.cluster.delete(PODS, pod["metadata"]["name"], self.team.name)


@pytest.fixture
def on_worker(fleet, team):
    return lambda **gpus: Racks(fleet, team, fleet.workers["worker1"], **gpus)


def test_pods_land_in_their_domains_after_a_restart_a_node_failure_and_a_preemption(fleet, team, on_worker):
    racks = on_worker(a1=2, a2=4, a3=2, b1=4, b2=4, b3=4, b4=4)
    racks.queue(workers=["worker1"])
    racks.submit("too-wide", 5, 4, IN_ONE_RACK)
    eventually(lambda: f"{RACK} has room for 4 of the 5 pods" in team.waiting_message("too-wide"))
    assert f"{RACK} has room for 4 of the 5 pods" in fleet.run("explain", "too-wide", "-n", team.name).replace(
        "\n", " "
    )
    fleet.manager.delete(JOBS, "too-wide", team.name)

    racks.submit("train", 3, 2, IN_ONE_RACK)
    racks.lands("train", ["a1", "a2", "a2"])

    fleet.hub.stop()
    racks.fail("a1")
    eventually(lambda: any("schedulingGates" in pod["spec"] for pod in racks.pods("train")))
    fleet.hub.start()
    racks.lands("train", ["a3", "a2", "a2"])
    assert team.attempts("train") == [("worker1", None)]

    # The scheduler alone would spread these over four nodes, in no order.
    racks.submit("filler", 6, 2, IN_ONE_RACK | {"slice-required-topology": HOSTNAME, "slice-size": "2"}, urgent=True)
    racks.lands("filler", ["b1", "b1", "b2", "b2", "b3", "b3"])
    racks.submit("urgent", 3, 2, IN_ONE_RACK, urgent=True)
    racks.lands("urgent", ["a2", "a2", "a3"])
    assert team.attempts("train") == [("worker1", "preempted")]


def test_S_1_a_lender_gets_one_whole_node_back_and_its_victims_keep_off_it(fleet, team, admin, on_worker):
    racks = on_worker(a1=4, a2=4)
    team.queue({GPU: 4}, name="borrower", workers=["worker1"], cohortName=team.name)
    team.queue({GPU: 4}, workers=["worker1"], cohortName=team.name, preemption={"reclaimWithinCohort": "Any"})
    small = [f"small{number}" for number in range(8)]
    for name in small:
        admin.submit(name, queue="borrower")
    for name in small:
        admin.running(name)
    before = {name: racks.hosts(name) for name in small}
    admin.run("large", 4)
    victims = [name for name in small if team.attempts(name) == [("worker1", "preempted")]]
    assert [before[name] for name in victims] == [racks.hosts("large")] * 4


def test_small_jobs_keep_off_the_node_that_a_waiting_pod_counts_on(team, admin, on_worker):
    racks = on_worker(a1=4, a2=3)
    team.queue(workers=["worker1"])
    admin.submit("large", 4, pod={"schedulingGates": [{"name": "example.com/slow"}]})
    (pod,) = eventually(lambda: racks.pods("large"))
    admin.run("small", parallelism=3, completions=3)
    racks.cluster.patch(PODS, pod["metadata"]["name"], {"spec": {"schedulingGates": None}}, team.name)
    admin.running("large")
    assert (racks.hosts("large"), racks.hosts("small")) == (["a1"], ["a2"] * 3)


def test_small_jobs_are_packed_if_the_fleet_asks(fleet, team, admin, on_worker):
    racks = on_worker(a1=4, a2=4, a3=4)
    name = team.queue(workers=["worker1"])
    fleet.manager.patch(MULTIKUEUE_CONFIGS, name, {"metadata": {"annotations": ours(pack_nodes="true")}})
    racks.submit("first", 1, 4)
    admin.running("first")
    for name in ("b", "c", "d"):
        admin.submit(name)
    hosts = {host for name in ("b", "c", "d") if admin.running(name) for host in racks.hosts(name)}
    assert len(hosts) == 1


@contextmanager
def a_scheduler_on_the_manager(sandbox):
    flags = [f"--kubeconfig={sandbox.kubeconfig('manager')}", "--leader-elect=false", "--secure-port=0"]
    with subprocess.Popen([sandbox.programs / "kube-scheduler", *flags], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def test_on_the_manager_pods_land_in_their_domains_and_a_workload_without_a_job_keeps_its_own(fleet, team):
    racks, manager = Racks(fleet, team, fleet.manager, a1=4, b1=4, b2=4, c1=4, c2=4, c3=4), fleet.manager
    check = team.check("gate")
    racks.queue(check=None)
    team.queue(name="checked", check=check, resourceGroups=[manifests.resource_group({team.name: {GPU: 100}})])
    bare = manifests.workload("bare", team.name, requests={GPU: 4}, queueName="queue")
    bare["spec"]["podSets"][0] |= {"count": 2, "topologyRequest": {"required": RACK}}
    with a_scheduler_on_the_manager(fleet.sandbox):
        manager.create(WORKLOADS, bare)
        eventually(lambda: racks.assigned(manager.get(WORKLOADS, "bare", team.name)) == {"b1": 1, "b2": 1})
        racks.submit("train", 4, 2, IN_ONE_RACK)
        racks.lands("train", ["c1", "c1", "c2", "c2"])

    team.submit("later", FOREVER, queue="checked", requests={GPU: 4})
    reserved = eventually(lambda: is_true(workload := team.workload("later"), "QuotaReserved") and workload)
    assert reserved["status"]["admission"]["podSetAssignments"][0]["delayedTopologyRequest"] == "Pending"
    team.decide("later", check, "Ready")
    eventually(lambda: [pod["spec"].get("nodeSelector", {}).get(HOSTNAME) for pod in racks.pods("later")] == ["a1"])

    manager.patch(WORKLOADS, team.workload("later")["metadata"]["name"], {"spec": {"active": False}}, team.name)
    eventually(lambda: condition(team.workload("later"), "QuotaReserved")["status"] == "False")
    eventually(lambda: GATE not in str(team.job("later")["spec"]))
    manager.request("DELETE", JOBS.path(team.name), {"propagationPolicy": "Background"})
    eventually(
        lambda: (
            manager.request("DELETE", PODS.path(team.name), {"gracePeriodSeconds": 0})
            and not manager.list(PODS, team.name)
        )
    )
