"""A manager and one worker that both run JobSet, the training operator, Trainer and KubeRay."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from hub.api.resources import NODES, RESOURCE_FLAVORS, TRAINING_RUNTIMES
from hub.sandbox.layout import Shape
from tests.operators import controllers, init_image, jobs
from tests.operators.dashboard import serving
from tests.support.actors.kube import RefusedError
from tests.support.fleets.fleet import Fleet
from tests.support.objects import manifests
from tests.support.objects.samples import GPU
from tests.support.waiting import eventually

_CONTROLLERS = (controllers.JOB_SET, controllers.TRAINING_OPERATOR, controllers.TRAINER, controllers.KUBERAY)


@pytest.fixture(scope="session")
def operators(request):
    if not (directory := request.config.getoption("--operators")):
        pytest.skip("needs the job kinds' real controllers: pass --operators=DIRECTORY")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def dashboard(operators):
    with serving() as server:
        yield server


@pytest.fixture(scope="module")
def fleet(request, operators, dashboard, tmp_path_factory):
    shape = Shape(workers=1, hub=False, real_nodes=getattr(request.module, "REAL_NODES", False))
    with Fleet.started(shape, tmp_path_factory) as fleet, ExitStack() as stack:
        if shape.real_nodes:
            init_image.load(fleet.sandbox, tmp_path_factory.mktemp("image"))
        clusters = (fleet.manager, *fleet.workers.values())
        for cluster in clusters:
            for controller in _CONTROLLERS:
                controllers.install_crds(controller, operators, cluster)
            for controller in _CONTROLLERS:
                stack.enter_context(controllers.running(controller, operators, fleet.sandbox, cluster, dashboard))
        for cluster in clusters:
            eventually(lambda cluster=cluster: _webhooks_answer(cluster), 90)
        for node in fleet.workers["worker1"].list(NODES):
            fleet.workers["worker1"].patch(NODES, node["metadata"]["name"], {"metadata": {"labels": jobs.POOL}})
        fleet.hub.start()
        yield fleet


def _webhooks_answer(cluster):
    probes = {kind.sample.resource: kind.spec("", "") for kind in (jobs.JOB_SET, jobs.PYTORCH_JOB)}
    try:
        for resource, spec in (probes | {TRAINING_RUNTIMES: jobs.RUNTIME}).items():
            metadata = {"name": "probe", "namespace": "default"}
            cluster.create(resource, {"metadata": metadata, "spec": spec}, dryRun="All")
    except RefusedError as error:
        raise AssertionError(error.message) from None
    return True


@pytest.fixture
def team(fleet):
    """Its queue `queue` leads to the worker, and `here` runs jobs on the manager."""
    with fleet.default_hub(), fleet.team() as team:
        team.make(RESOURCE_FLAVORS, spec={"nodeLabels": jobs.POOL})
        groups = [manifests.resource_group({team.name: {"cpu": 8, GPU: 4, "memory": "8Gi"}})]
        team.queue(resourceGroups=groups, preemption={"withinClusterQueue": "LowerPriority"})
        team.queue(name="here", check=None, resourceGroups=groups)
        for cluster in (fleet.manager, *fleet.workers.values()):
            team.make(TRAINING_RUNTIMES, "plain", on=cluster, spec=jobs.RUNTIME)
        yield team


@pytest.fixture
def run(kind, fleet, team, dashboard):
    return jobs.Run(kind, fleet, team, dashboard)
