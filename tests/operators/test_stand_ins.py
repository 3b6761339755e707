"""KubeRay runs on the manager too, where it could take a RayCluster's stand-ins for pods of its own."""

from contextlib import ExitStack

import pytest

from hub.api import keys
from hub.api.resources import PODS
from hub.jobs.kinds.ray import RAY_CLUSTER
from hub.sandbox.layout import Shape
from tests.operators import controllers
from tests.support.actors.kube import is_true
from tests.support.fleets import virtual_nodes
from tests.support.fleets.fleet import Fleet
from tests.support.fleets.virtual_nodes import name, node_of, uid
from tests.support.objects import manifests
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def fleet(operators, dashboard, tmp_path_factory):
    with Fleet.started(Shape(workers=1, hub=False), tmp_path_factory) as fleet, ExitStack() as stack:
        for cluster in (fleet.manager, *fleet.workers.values()):
            controllers.install_crds(controllers.KUBERAY, operators, cluster)
            stack.enter_context(controllers.running(controllers.KUBERAY, operators, fleet.sandbox, cluster, dashboard))
        with virtual_nodes.switched_on(fleet):
            yield fleet


@pytest.fixture
def team(fleet):
    with fleet.default_hub(), fleet.team() as team:
        team.queue()
        yield team


def test_a_ray_clusters_pods_are_shown_and_the_managers_kuberay_leaves_them_alone(fleet, team):
    manager, worker = fleet.manager, fleet.workers["worker1"]
    template = manifests.pod_template("sleep infinity", terminationGracePeriodSeconds=1)
    group = {"groupName": "compute", "replicas": 2, "template": template}
    spec = {"headGroupSpec": {"template": template}, "workerGroupSpecs": [group]}
    team.make(RAY_CLUSTER.resource, "ray", metadata={"labels": {keys.QUEUE_NAME: "queue"}}, spec=spec)

    def shown(without=None):
        pods, theirs = manager.list(PODS, team.name), worker.list(PODS, team.name)
        assert [name(pod) for pod in pods] == [name(pod) for pod in theirs]
        assert [(pod["spec"].get("nodeName"), is_true(pod, "Ready")) for pod in pods] == [
            (node_of("worker1"), True)
        ] * 3
        assert without not in map(name, pods)
        return {name(pod): uid(pod) for pod in pods}

    before = eventually(shown)
    (head,) = manager.list(PODS, team.name, labelSelector="ray.io/cluster=ray,ray.io/node-type=head")
    assert fleet.kubectl("logs", f"-n={team.name}", name(head))

    victim = next(each for each in before if each != name(head))
    manager.delete(PODS, victim, team.name)
    after = eventually(lambda: shown(without=victim))
    assert before.items() - after.items() == {(victim, before[victim])}

    manager.delete(RAY_CLUSTER.resource, "ray", team.name)
    eventually(lambda: not manager.list(PODS, team.name) and not worker.list(PODS, team.name))
