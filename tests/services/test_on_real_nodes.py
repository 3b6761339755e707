"""The examples, and the ways to reach a service that docs/services.md gives."""

from pathlib import Path

import pytest

from hub.api import keys
from hub.api.extensions.annotations import COPY_DEPENDENCIES
from hub.api.resources import DEPLOYMENTS, MULTIKUEUE_CLUSTERS, PODS, ROLE_BINDINGS, SERVICES, STATEFUL_SETS
from hub.install.worker_role import copier_role, copy_reader_role
from hub.sandbox.layout import Shape
from tests.support.fleets import queued_pods
from tests.support.fleets.fleet import Fleet
from tests.support.fleets.gpu_fleet import grant
from tests.support.objects.services import Service, template
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

EXAMPLES = Path(__file__).parents[2] / "examples/services"
SERVER = "hostname > /tmp/index.html; httpd -f -p 8080 -h /tmp"
WEB = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}
COPIED = {"labels": {keys.COPY: "true"}}


@pytest.fixture(scope="module")
def fleet(real_fleet):
    with queued_pods.switched_on(real_fleet):
        yield real_fleet


@pytest.fixture
def team(fleet):
    with fleet.default_hub(), fleet.team() as team:
        team.queue()
        yield team


@pytest.fixture
def copying(fleet, team):
    def mark(value):
        fleet.manager.patch(
            MULTIKUEUE_CLUSTERS, "worker1", {"metadata": {"annotations": {COPY_DEPENDENCIES.key: value}}}
        )

    grant(team, team.workers[0], copier_role())
    grant(team, fleet.manager, copy_reader_role(), ROLE_BINDINGS)
    mark("true")
    yield
    mark(None)


def fetched_from(fleet, team, address):
    """By a job on the worker."""
    team.submit("client", f"until wget -qO- {address} 2>&-; do sleep 0.2; done", requests={"cpu": "10m"})
    team.completes("client")
    return fleet.run("logs", "client", "-n", team.name).strip()


def test_the_examples_run_and_a_service_on_the_worker_leads_to_the_deployment(fleet, team):
    team.queue(name="sandbox")
    fleet.kubectl("apply", "-n", team.name, "-f", EXAMPLES / "pods.yaml")
    eventually(lambda: [pod["status"]["phase"] for pod in fleet.manager.list(PODS, team.name)] == ["Succeeded"] * 3)
    fleet.kubectl("delete", "-n", team.name, "-f", EXAMPLES / "pods.yaml")

    fleet.kubectl("apply", "-n", team.name, "-f", EXAMPLES / "deployment.yaml")
    fleet.kubectl("rollout", "status", "-n", team.name, "deployment/web", "--timeout=90s")
    pods = fleet.manager.list(PODS, team.name)
    assert [pod["status"].get("podIP") for pod in pods] == [None, None]
    team.make(SERVICES, "web", on=team.workers[0], spec=WEB)
    assert fetched_from(fleet, team, "web") in [pod["metadata"]["name"] for pod in pods]
    fleet.kubectl("delete", "-n", team.name, "-f", EXAMPLES / "deployment.yaml")


@pytest.mark.usefixtures("copying")
def test_a_service_that_a_deployments_pods_name_follows_them_to_the_worker(fleet, team):
    team.make(SERVICES, "web", metadata=COPIED, spec=WEB)
    deployment = Service(fleet, team, DEPLOYMENTS)
    deployment.create(2, template=template(SERVER, "10m", subdomain="web"))
    names = [pod["metadata"]["name"] for pod in deployment.until(2)]
    assert fetched_from(fleet, team, "web") in names
    deployment.scale(0)
    eventually(lambda: not team.workers[0].list(SERVICES, team.name))


@pytest.mark.usefixtures("copying")
def test_a_stateful_sets_pods_have_their_own_names_on_the_worker(fleet, team):
    team.make(SERVICES, "peers", metadata=COPIED, spec=WEB | {"clusterIP": "None"})
    stateful_set = Service(fleet, team, STATEFUL_SETS)
    stateful_set.create(2, serviceName="peers", template=template(SERVER, "10m"))
    stateful_set.until(2)
    assert fetched_from(fleet, team, "web-1.peers:8080") == "web-1"


def test_on_the_managers_own_node_replicas_run_and_roll_within_quota(tmp_path_factory):
    shape = Shape(workers=1, nodes=1, hub=False, real_nodes=True, manager_nodes=1)
    with Fleet.started(shape, tmp_path_factory) as fleet, queued_pods.switched_on(fleet), fleet.default_hub():
        for resource, replicas, spec in (
            (DEPLOYMENTS, 3, {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}),
            (STATEFUL_SETS, 2, {}),
        ):
            with fleet.team() as team:
                team.queue({"cpu": "20m"}, check=None)
                service = Service(fleet, team, resource)
                service.create(replicas, template=template(SERVER, "10m"), **spec)
                service.until(2, of=replicas)
                service.scale(2)
                service.roll()
                assert all(pod["status"]["podIP"] for pod in service.until(2, release="2"))
