import pytest


@pytest.fixture
def team(real_fleet):
    with real_fleet.default_hub(), real_fleet.team() as made:
        yield made
