"""Elastic RayClusters under KubeRay, and Kueue's example of an elastic Job. No Ray runs."""

from contextlib import nullcontext
from pathlib import Path

import pytest
import yaml

from hub.api import keys
from hub.api.resources import JOBS, PODS, WORKLOADS
from hub.jobs.kinds.ray import RAY_CLUSTER
from tests.support.fleets.worker_rights import granted
from tests.support.objects import manifests
from tests.support.objects.services import play_the_kubelet
from tests.support.waiting import eventually

RAY = RAY_CLUSTER.resource


@pytest.fixture
def team(team, fleet, place):
    """The narrow role of a queued worker has no RayClusters, and may not patch Jobs."""
    is_narrow = place.name in fleet.sandbox.queued_workers
    rights = {JOBS: ["patch"], RAY: ["get", "list", "watch", "create", "delete", "patch"]}
    with granted(fleet, place, rights) if is_narrow else nullcontext():
        yield team
        fleet.manager.request("DELETE", RAY.path(team.name))
        eventually(lambda: not place.list(RAY, team.name), 90)


def manifest(team, replicas, spare=0):
    """The head has 1 CPU, each of `compute` has 2, and each of `spare` has 1."""

    def template(cpu):
        return manifests.pod_template("sleep infinity", {"cpu": cpu}, terminationGracePeriodSeconds=1)

    groups = [
        {"groupName": name, "replicas": count, "minReplicas": 0, "maxReplicas": 10, "template": template(cpu)}
        for name, count, cpu in (("compute", replicas, "2"), ("spare", spare, "1"))
    ]
    marks = {"labels": {keys.QUEUE_NAME: "queue"}, "annotations": {keys.ELASTIC_JOB: "true"}}
    return {
        "apiVersion": RAY.api_version,
        "kind": RAY.kind,
        "metadata": {"name": "ray", "namespace": team.name, **marks},
        "spec": {"headGroupSpec": {"template": template("1")}, "workerGroupSpecs": groups},
    }


def until_running(fleet, team, place, name, count):
    """The UIDs of its pods that run, once there are that many and they are all that the manager charges for."""

    def has_them():
        if place is fleet.manager:
            play_the_kubelet(place, team.name)
        pods = [pod for pod in place.list(PODS, team.name) if pod["status"]["phase"] == "Running"]
        pods = [pod for pod in pods if pod["metadata"]["name"].startswith(name)]
        admission = (team.workload(name) or {}).get("status", {}).get("admission", {})
        charged = sum(each["count"] for each in admission.get("podSetAssignments", ()))
        assert (len(pods), charged) == (count, count), f"{team.row(name).get('message')} {team.attempts(name)}"
        return {pod["metadata"]["uid"] for pod in pods}

    return eventually(has_them, 180)  # Kueue may take two minutes to notice the CRD.


def test_a_ray_cluster_grows_waits_and_shrinks_and_keeps_its_head(fleet, team, place):
    def apply(*sizes, **options):
        result = fleet.run_kubectl("apply", "-f", "-", text=yaml.safe_dump(manifest(team, *sizes, **options)))
        assert "Warning" not in result.stderr

    def scale(replicas):
        patch = f'[{{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": {replicas}}}]'
        fleet.kubectl("patch", "raycluster", "ray", "-n", team.name, "--type=json", "-p", patch)

    def runs(count):
        return until_running(fleet, team, place, "ray", count)

    apply(1)
    first = runs(2)
    scale(3)
    grown = runs(4)
    apply(5)
    eventually(lambda: "It waits to grow by 2: couldn't assign flavors" in team.row("ray")["message"])
    assert first < grown == runs(4)

    apply(2)
    # On the manager the pods that wait exist already, and KubeRay may keep one of those instead.
    assert runs(3) < grown or place is fleet.manager
    apply(0)
    head = runs(1)
    assert head < first
    apply(2, spare=1)
    assert head < runs(4)
    apply(1, spare=3)
    assert head < runs(5)

    assert [outcome for _, outcome in team.attempts("ray")] == [None]
    fleet.manager.delete(RAY, "ray", team.name)
    parts = (RAY, PODS) if place.name == "worker1" else (RAY, PODS, WORKLOADS)
    eventually(lambda: not any(place.list(each, team.name) for each in parts), 90)


def test_kueues_scalable_job_grows_and_shrinks(request, fleet, team, place):
    if not (examples := request.config.getoption("--kueue-examples")):
        pytest.skip("needs Kueue's examples: pass --kueue-examples=DIRECTORY")
    document = yaml.safe_load((Path(examples) / "jobs/sample-scalable-job.yaml").read_text())
    name, document["metadata"]["namespace"] = document["metadata"]["name"], team.name
    fleet.manager.create(JOBS, document)
    first = until_running(fleet, team, place, name, 3)

    fleet.manager.patch(JOBS, name, {"spec": {"parallelism": 6}}, team.name)
    grown = until_running(fleet, team, place, name, 6)
    fleet.manager.patch(JOBS, name, {"spec": {"parallelism": 2}}, team.name)
    assert first < grown > until_running(fleet, team, place, name, 2)
    assert [outcome for _, outcome in team.attempts(name)] == [None]
