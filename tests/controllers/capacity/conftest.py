"""Two plain workers with real schedulers, whose nodes each test shapes for itself."""

import pytest

from hub.sandbox.layout import Shape
from tests.support.fleet import Fleet
from tests.support.gpu_fleet import Admin


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    with Fleet.started(Shape(nodes=0, hub=False), tmp_path_factory) as started:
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
