"""A manager with the controllers of LeaderWorkerSet and KubeRay, and a worker of each kind with KubeRay alone."""

from contextlib import ExitStack

import pytest

from hub.sandbox.layout import Shape
from tests.operators import controllers
from tests.support.fleets import queued_pods
from tests.support.fleets.fleet import Fleet
from tests.support.waiting import eventually


@pytest.fixture(scope="session")
def fleet(request, operators, dashboard, tmp_path_factory):
    binary, manifests = map(request.config.getoption, ("--kueue", "--kueue-manifests"))
    with_kueue = {"kueue_workers": 1, "kueue": binary, "kueue_manifests": manifests} if binary else {}
    shape = Shape(workers=1, hub=False, hub_workers=1, kueue_queues_ray=True, **with_kueue)
    with Fleet.started(shape, tmp_path_factory) as fleet, ExitStack() as stack:
        clusters = (fleet.manager, *fleet.workers.values())
        placed = [(controllers.LEADER_WORKER_SET, fleet.manager), *((controllers.KUBERAY, each) for each in clusters)]
        for controller, cluster in placed:
            controllers.install_crds(controller, operators, cluster)
            stack.enter_context(controllers.running(controller, operators, fleet.sandbox, cluster, dashboard))
        eventually(lambda: controllers.takes_a_leader_worker_set(fleet.manager), 90)
        with queued_pods.switched_on(fleet):
            yield fleet


@pytest.fixture(params=["manager", "worker1", "hub1", "kueue1"])
def place(request, fleet):
    """The cluster on which the team's pods run."""
    if request.param not in ("manager", *fleet.workers):
        pytest.skip("needs a Kueue: pass --kueue=BINARY --kueue-manifests=FILE")
    return fleet.workers.get(request.param, fleet.manager)


@pytest.fixture
def team(fleet, place):
    """`queue` has 10 CPUs, and `user-queue` is the one that Kueue's examples name."""
    route = {"check": None} if place is fleet.manager else {"workers": [place.name]}
    quota = {"cpu": 10, "memory": "64Gi"}
    with fleet.default_hub(), fleet.team() as team:
        for name in ("queue", "user-queue"):
            team.queue(quota, name=name, preemption={"withinClusterQueue": "LowerPriority"}, **route)
            if place.name in fleet.sandbox.queued_workers:
                team.queue(quota, name=name, on=place)
        yield team
