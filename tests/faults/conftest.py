"""Faults that need three workers or several hubs."""

import pytest

from tests.support.fleets.hub_process import HubProcess


@pytest.fixture
def fleet(mixed_fleet):
    return mixed_fleet


@pytest.fixture
def team(fleet):
    with fleet.default_hub(), fleet.team() as made:
        yield made


@pytest.fixture
def replica(fleet, team, tmp_path):
    process = HubProcess(fleet.sandbox, tmp_path, replica=True)
    yield process
    process.stop()
    assert "Traceback" not in process.all_output()
