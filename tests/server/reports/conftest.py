import pytest

from tests.support.fleets.gpu_fleet import Admin


@pytest.fixture
def other(plain_fleet, hub):
    with plain_fleet.team() as made:
        yield made


@pytest.fixture
def admin(plain_fleet, team):
    """The workers keep their own annotations, which `hub cluster add` gave them."""
    made = Admin(plain_fleet, team)
    yield made
    for worker in plain_fleet.workers:
        made.mark(worker, cordoned=None, drain_by=None, maintenance=None)
