"""A mixed fleet: one plain worker and two queued ones, on which the hub has only the role of Kueue's guide."""

import pytest

from hub.sandbox.layout import Shape
from tests.support.fleet import Fleet


@pytest.fixture(scope="package", params=["hub", pytest.param("kueue", marks=pytest.mark.kueue)])
def fleet(request, tmp_path_factory):
    if request.param == "hub":
        yield request.getfixturevalue("mixed_fleet")
        return
    shape = Shape(workers=1, hub=False, hub_workers=1, kueue_workers=2, **request.getfixturevalue("kueue"))
    with Fleet.started(shape, tmp_path_factory) as started:
        yield started


@pytest.fixture
def first(fleet):
    return fleet.workers.get("kueue1") or fleet.workers["hub1"]


@pytest.fixture
def second(fleet):
    return fleet.workers.get("kueue2") or fleet.workers["hub2"]


@pytest.fixture
def team(fleet):
    logs = [fleet.sandbox.log(fleet.sandbox.queue_process(worker)) for worker in fleet.sandbox.queued_workers]
    with fleet.default_hub(), fleet.team() as made:
        yield made
    assert not [log for log in logs if "Traceback" in log.read_text()]
