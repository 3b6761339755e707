"""Kueue's published examples, as they are but for their namespace. The simulated nodes pull no image."""

from pathlib import Path

import pytest
import yaml

from hub.api.resources import PODS
from hub.jobs.registry import OPT_IN
from tests.operators.ray_service import RayService
from tests.support.actors.kube import is_true
from tests.support.objects.services import Service, play_the_kubelet
from tests.support.waiting import eventually


@pytest.fixture(scope="session")
def examples(request):
    if not (directory := request.config.getoption("--kueue-examples")):
        pytest.skip("needs Kueue's examples: pass --kueue-examples=DIRECTORY")
    return Path(directory)


def documents_in(file):
    for document in filter(None, yaml.safe_load_all(file.read_text())):
        yield next(each for each in OPT_IN if each.kind == document["kind"]), document


@pytest.mark.parametrize(("file", "count"), [("kueue-pod.yaml", 1), ("kueue-pod-group.yaml", 2)])
def test_its_pods_run_to_their_end(examples, fleet, team, place, file, count):
    for resource, document in documents_in(examples / "pods-kueue" / file):
        document["metadata"]["namespace"] = team.name
        fleet.manager.create(resource, document)

    def have_succeeded():
        if place is fleet.manager:
            play_the_kubelet(place, team.name, "Succeeded")
        return [pod["status"]["phase"] for pod in fleet.manager.list(PODS, team.name)] == ["Succeeded"] * count

    eventually(have_succeeded)
    service = Service(fleet, team, PODS)
    eventually(lambda: [is_true(each, "Finished") for each in service.workloads()] == [True])
    assert len(team.started_pods()) == (0 if place is fleet.manager else count)


@pytest.mark.parametrize(
    ("name", "pod_sets"),
    [
        ("deployment", [{"main": 1}] * 3),
        ("statefulset", [{"main": 3}]),
        ("leaderworkerset", [{"leader": 1, "worker": 2}] * 2),
    ],
)
def test_its_services_become_ready(examples, fleet, team, place, name, pod_sets):
    ((resource, document),) = documents_in(examples / f"serving-workloads/sample-{name}.yaml")
    metadata, count = document["metadata"], sum(sum(each.values()) for each in pod_sets)
    team.make(resource, metadata["name"], metadata=metadata, spec=document["spec"])
    service = Service(fleet, team, resource, metadata["name"])
    service.until(count)
    service.until_shown(document["spec"]["replicas"])
    assert (service.pod_sets(), len(place.list(PODS, team.name))) == (pod_sets, count)


def test_its_ray_service_becomes_ready(examples, fleet, team, place):
    ((resource, document),) = documents_in(examples / "jobs/ray-service-sample.yaml")
    name, labels = document["metadata"]["name"], document["metadata"]["labels"]
    team.make(resource, name, metadata={"labels": labels}, spec=document["spec"])
    service = RayService(fleet, team, place, name)
    service.until_ready(2)
    service.delete()
