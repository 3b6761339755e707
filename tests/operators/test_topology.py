"""Scheduling gates and avoided hosts reach the pods through each kind's own controller."""

from collections import Counter, defaultdict

import pytest

from hub.api.crds.topology import as_domains
from hub.api.resources import CLUSTER_QUEUES, NODES, PODS, RESOURCE_FLAVORS, TOPOLOGIES
from hub.jobs.paths import find, put
from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.topology import GATE, POD_SET_LABEL, PREFIX
from tests.operators import scenarios
from tests.operators.jobs import EVERY, FOREVER, JOB_SET, PYTORCH_JOB, RAY_JOB, TRAIN_JOB, of, requested
from tests.support.objects import manifests
from tests.support.objects.samples import GPU
from tests.support.waiting import eventually

RACK = "example.com/rack"
IN_ONE_RACK = {"required-topology": RACK}
_PREFERRED = "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def racks(team, run):
    """Makes nodes such as a1, which is in rack a, and the queue `racks`, whose flavor has only those."""

    def make(on, *, topology=True, **gpus):
        simulated = run.worker.list(NODES)[0]["status"]
        for host, count in gpus.items():
            amounts = simulated["allocatable"] | {GPU: count}
            labels = {HOSTNAME: host, RACK: host[0], "team": team.name}
            status = simulated | {"capacity": amounts, "allocatable": amounts}
            team.make(NODES, f"{team.name}-{host}", on=on, metadata={"labels": labels}, status=status)
        team.make(TOPOLOGIES, spec={"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOSTNAME}]})
        flavor = {"nodeLabels": {"team": team.name}} | ({"topologyName": team.name} if topology else {})
        team.make(RESOURCE_FLAVORS, f"{team.name}-racks", spec=flavor)
        team.queue(name="racks", check=None if on is run.manager else "sandbox", **_quota(f"{team.name}-racks"))

    return make


def _quota(flavor):
    return {"resourceGroups": [manifests.resource_group({flavor: {"cpu": 8, GPU: 8, "memory": "8Gi"}})]}


def _templates(part):
    if isinstance(part, dict) and find(part, "spec.containers"):
        yield part
    elif isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _templates(each)


def _submit(run, asks, command=FOREVER, **spec):
    """Each of its pod sets asks for the same."""
    spec, metadata = run.spec(command) | spec, {"annotations": {PREFIX + key: value for key, value in asks.items()}}
    for template in _templates(spec):
        template["metadata"] = metadata
    if run.kind is TRAIN_JOB:
        node = put({"name": "node"}, "template.spec.template.metadata", metadata)
        patch = put({"manager": "example.com/user"}, "trainingRuntimeSpec.template.spec.replicatedJobs", [node])
        spec["runtimePatches"] = [patch]
    run.submit(queue="racks", **spec)


def _host(pod):
    """The manager has no scheduler, so there it is the one that the pod selects."""
    return (find(pod, "spec.nodeName") or find(pod, "spec.nodeSelector", {}).get(HOSTNAME, "")).rpartition("-")[2]


def _gpu_hosts(pods):
    return sorted(_host(pod) for pod in pods if requested([pod])[GPU])


def _assert_as_assigned(pods, workload):
    landed, assigned = defaultdict(Counter), {}
    for pod in pods:
        assert (pod["spec"]["nodeSelector"].get(HOSTNAME), find(pod, "spec.schedulingGates")) == (_host(pod), None)
        landed[pod["metadata"]["labels"][POD_SET_LABEL]][_host(pod)] += 1
    for each in workload["status"]["admission"]["podSetAssignments"]:
        if each["count"]:
            domains = as_domains(each["topologyAssignment"])["domains"]
            assigned[each["name"]] = {domain["values"][-1]: domain["count"] for domain in domains}
    assert landed == assigned


def _until_ungated(run):
    def all_are():
        pods = run.pods(run.manager)
        assert [find(pod, "spec.schedulingGates") for pod in pods] == [None] * len(pods)
        run.report("Running", pods)  # KubeRay makes the submitter only once the cluster runs.
        return len(pods) == run.kind.pods and pods

    return eventually(all_are, 90)


def _evict(team, run):
    run.set_active(False)
    team.reaches(run.name, "suspended")
    eventually(lambda: not run.pods(run.manager) and GATE not in str(run.job()["spec"]))


@EVERY
def test_its_pods_land_in_the_assigned_domains_of_a_required_rack_and_it_finishes(team, run, racks):
    racks(run.worker, a1=1, b1=1, b2=1, c1=4)
    since = run.worker.request("GET", PODS.path(team.name)).json()["metadata"]["resourceVersion"]
    _submit(run, IN_ONE_RACK, "sleep 2")
    run.ray_says("SUCCEEDED")
    run.shows(run.kind.success)
    run.until_collected()

    changes = scenarios.changes(run.worker, PODS, team.name, since)
    pods = [change["object"] for change in changes if change["type"] == "DELETED"]
    _assert_as_assigned(pods, team.workload(run.name))
    assert _gpu_hosts(pods) == ["a1"] * (run.kind is PYTORCH_JOB) + ["b1", "b2"]
    assert team.attempts(run.name) == [("worker1", "succeeded")]


@of(JOB_SET)
def test_with_slices_the_size_of_its_jobs_each_job_has_one_rack(team, run, racks):
    racks(run.worker, a1=1, a2=1, b1=1, b2=1, b3=1, c1=1, c2=1)
    workers = run.spec()["replicatedJobs"][1] | {"replicas": 3}
    workers["template"]["spec"] |= {"parallelism": 2, "completions": 2}
    _submit(run, {"slice-required-topology": RACK, "slice-size": "2"}, replicatedJobs=[workers])
    workload, pods = run.until_ready(), run.pods(run.worker)
    _assert_as_assigned(pods, workload)
    by_job = defaultdict(str)
    for pod in pods:
        by_job[pod["metadata"]["labels"]["job-name"]] += _host(pod)[0]
    assert sorted(by_job.values()) == ["aa", "bb", "cc"]


@of(JOB_SET, PYTORCH_JOB, RAY_JOB)
def test_a_leader_and_its_workers_in_one_group_share_a_rack(team, run, racks):
    """On its own, the leader would take a1."""
    racks(run.worker, a1=1, b1=1, b2=2)
    _submit(run, IN_ONE_RACK | {"group-name": "all"})
    pods = run.until_running(run.worker)
    _assert_as_assigned(pods, run.until_ready())
    assert {_host(pod)[0] for pod in pods} == {"b"}


@EVERY
def test_its_pods_keep_off_the_node_that_a_larger_pod_counts_on(team, run, racks):
    racks(run.worker, topology=False, a1=4, a2=3)
    slow = {"schedulingGates": [{"name": "example.com/slow"}]}
    team.submit("large", FOREVER, queue="racks", requests={GPU: 4}, pod=slow)
    eventually(lambda: run.pods(run.worker))
    run.submit(queue="racks")
    run.until_ready()
    pods = [pod for pod in run.pods(run.worker) if pod["metadata"]["name"].startswith(run.name)]
    away = {
        "weight": 100,
        "preference": {"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": ["a1"]}]},
    }
    placed = [(_host(pod), find(pod, _PREFERRED)) for pod in pods if requested([pod])[GPU]]
    assert placed == [("a2", [away])] * (3 if run.kind is PYTORCH_JOB else 2)
    assert team.attempts(run.name) == [("worker1", None)]


@EVERY
def test_on_the_manager_it_is_gated_and_evicted_and_starts_again_in_another_rack(team, run, racks):
    racks(run.manager, a1=3, b1=4)
    _submit(run, IN_ONE_RACK | {"group-name": "all"})
    pods = _until_ungated(run)
    _assert_as_assigned(pods, run.until_ready())
    (first,) = set(map(_host, pods))
    _evict(team, run)

    run.manager.patch(NODES, f"{team.name}-{first}", {"spec": {"unschedulable": True}})
    team.submit("later")
    team.completes("later")
    run.set_active(True)
    pods = _until_ungated(run)
    _assert_as_assigned(pods, run.until_ready())
    assert set(map(_host, pods)) == {"a1", "b1"} - {first}
    assert team.attempts(run.name) == [("(manager)", "suspended"), ("(manager)", None)]


@of(JOB_SET, TRAIN_JOB)
def test_on_the_manager_no_pod_stays_gated_when_its_next_flavor_has_no_topology(team, run, racks):
    """JobSet's controller never takes a gate off its Jobs."""
    racks(run.manager, a1=4)
    run.submit(queue="racks")
    assert set(map(_host, _until_ungated(run))) == {"a1"}
    _evict(team, run)
    run.manager.patch(CLUSTER_QUEUES, f"{team.name}-racks", {"spec": _quota(team.name)})
    team.submit("later")
    team.completes("later")
    run.set_active(True)
    assert set(map(_host, _until_ungated(run))) == {""}


@of(RAY_JOB)
def test_on_the_manager_the_cluster_that_outlives_a_finished_job_is_suspended(team, run):
    run.submit(queue="here", ttlSecondsAfterFinished=3600)
    pods = run.until_running(run.manager)
    run.ray_says("SUCCEEDED")
    run.report("Succeeded", [pod for pod in pods if "ray.io/node-type" not in pod["metadata"]["labels"]])
    team.reaches(run.name, "succeeded")
    eventually(lambda: not _gpu_hosts(run.pods(run.manager)))
    assert "RayCluster" in run.parts(run.manager)
