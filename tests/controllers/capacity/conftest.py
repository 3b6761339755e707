"""Two plain workers with real schedulers, whose nodes each test shapes for itself. All have the kinds' CRDs."""

import pytest

from hub.sandbox.layout import Shape
from tests.support.fleets.fleet import Fleet
from tests.support.fleets.gpu_fleet import Admin
from tests.support.objects import crds, samples


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    with Fleet.started(Shape(nodes=0, hub=False), tmp_path_factory) as started:
        # At the start, since a cluster takes up to 30 s before it can delete a new kind in the foreground.
        for cluster in (started.manager, *started.workers.values()):
            for resource in samples.RESOURCES:
                crds.install(cluster, resource)
        started.hub.start()
        yield started


@pytest.fixture
def team(fleet):
    with fleet.default_hub(), fleet.team() as made:
        yield made


@pytest.fixture
def admin(fleet, team):
    made = Admin(fleet, team)
    yield made
    made.unmark_all()
