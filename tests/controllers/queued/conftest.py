"""A mixed fleet: one plain worker and two queued ones, on which the hub has only the role of Kueue's guide."""

import psycopg
import pytest
from psycopg.rows import dict_row

from hub.sandbox.layout import Shape
from tests.support.actors.pod_user import PodUser
from tests.support.actors.team import Team
from tests.support.fleets.fleet import Fleet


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


@pytest.fixture
def local_team(fleet):
    """The manager has no nodes. So this team's manager is a hub worker, on which its jobs run without a copy."""
    with psycopg.connect(fleet.sandbox.database_url_of("hub1"), row_factory=dict_row, autocommit=True) as database:
        made = Team(
            fleet.sandbox, fleet.workers["hub1"], {}, lambda sql, *values: database.execute(sql, values).fetchall()
        )
        yield made
        made.clean_up()
    assert "Traceback" not in fleet.sandbox.log(fleet.sandbox.queue_process("hub1")).read_text()


@pytest.fixture
def user(request, fleet, first, second):
    """By its parameter: on the manager, on a plain worker, which is the default, or on one of the queued ones."""
    if (place := getattr(request, "param", "plain")) == "manager":
        return PodUser(request.getfixturevalue("local_team"), fleet.workers["hub1"], None)
    worker = {"plain": fleet.workers["worker1"], "first": first, "second": second}[place]
    return PodUser(request.getfixturevalue("team"), fleet.manager, worker, has_queue=place != "plain")
