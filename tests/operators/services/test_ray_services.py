"""No Ray runs, and simulated pods have no addresses. So the test plays the dashboard and the endpoints."""

import pytest

from hub.api import keys
from hub.api.resources import PODS, WORKLOADS
from hub.jobs.kinds.ray_service import RAY_SERVICE
from tests.operators.jobs import charged, requested
from tests.operators.ray_service import RayService
from tests.support.actors.kube import is_true, refusal
from tests.support.objects import manifests
from tests.support.waiting import eventually


def template(command="sleep infinity", cpu="1"):
    return manifests.pod_template(command, {"cpu": cpu, "memory": "1Gi"})


def spec(release="first"):
    workers = [{"groupName": "serve", "replicas": 2, "template": template(cpu="2")}]
    cluster = {"headGroupSpec": {"template": template()}, "workerGroupSpecs": workers}
    return {"serveConfigV2": f"applications: [{{name: app, import_path: {release}}}]", "rayClusterConfig": cluster}


@pytest.fixture
def service(fleet, team, place):
    team.make(RAY_SERVICE.resource, "serve", metadata={"labels": {keys.QUEUE_NAME: "queue"}}, spec=spec())
    return RayService(fleet, team, place, "serve")


def test_it_serves_takes_a_new_configuration_is_evicted_and_serves_again(fleet, team, place, service, dashboard):
    def set_active(active):
        name = team.workload("serve")["metadata"]["name"]
        fleet.manager.patch(WORKLOADS, name, {"spec": {"active": active}}, team.name)

    pods = service.until_ready(3)
    workload = eventually(lambda: is_true(found := team.workload("serve"), "PodsReady") and found)
    assert charged(workload) == requested(pods)
    assert place is fleet.manager or fleet.manager.list(PODS, team.name) == []

    service.patch({"spec": {"serveConfigV2": spec(team.name)["serveConfigV2"]}})
    eventually(lambda: any(team.name in each for each in dashboard.serve_configs))
    assert len(team.attempts("serve")) == 1

    set_active(False)
    team.reaches("serve", "suspended")
    eventually(lambda: not place.list(PODS, team.name) and not is_true(service.get(), "Ready"))
    set_active(True)
    service.until_ready(3)
    service.delete()
    assert [outcome for _, outcome in team.attempts("serve")] == ["suspended", "deleted"]


@pytest.mark.parametrize("place", ["manager", "worker1"], indirect=True)
def test_an_edit_of_its_cluster_never_runs_two_on_the_quota_of_one(fleet, team, place, service):
    edit = {"spec": {"rayClusterConfig": {"headGroupSpec": {"template": template("sleep 7200")}}}}
    service.until_ready(3)
    if place is fleet.manager:
        with refusal(403, "KubeRay would run a second cluster"):
            service.patch(edit)
    else:
        service.patch(edit)
        assert "does not reach the worker until the job is suspended and resumed" in fleet.manager.warnings
    service.patch({"spec": {"rayClusterConfig": {"suspend": True}}})  # As under Kueue.
    team.reaches("serve", "suspended")
    eventually(lambda: not place.list(PODS, team.name))
    service.patch(edit)
    service.patch({"spec": {"suspend": False, "rayClusterConfig": {"suspend": False}}})
    assert "sleep 7200" in str(service.until_ready(3))
    service.delete()
