"""A scheduler that undoes its own decisions for ever cannot hang a simulation or a forecast."""

from dataclasses import replace
from unittest import mock

import pytest

from hub.scheduling.simulator import progress
from tests.scheduling.estimates.test_forecast import Fleet
from tests.scheduling.planning.test_foresight import without_foresight
from tests.scheduling.planning.timetable import Timetable, reservation
from tests.scheduling.small_fleet import hosts, queue

QUEUES = [queue("owner", 0), queue("cq", 100, reclaim="Any")]
RESERVED = (reservation("owner", 4, 0, 7),)


@pytest.fixture(autouse=True)
def preempting_in_vain():
    with without_foresight(), mock.patch.object(progress, "_MOST_PASSES_IN_VAIN", 20):
        yield


def test_a_simulation_ends_with_an_error_that_names_the_moment():
    table = Timetable(QUEUES, {"w": hosts(a1x=4)}, reservations=RESERVED)
    table.submit("reserved-for", 4, 20, queue="owner")
    table.submit("lender", 4, 1, arrives=1)
    with pytest.raises(progress.LivelockError, match=r"cannot get past \S+ \d\d:00:00 UTC"):
        table.run()


def test_a_forecast_leaves_the_rest_without_an_estimate():
    fleet = Fleet(*QUEUES, workers={"w": hosts(a1x=4)})
    fleet.policy = replace(fleet.policy, reservations=RESERVED)
    fleet.runs("reserved-for", 4, "a1x", limit=20, queue="owner")
    fleet.waits("lender", 4, limit=1)
    found = fleet.forecast()
    assert (found.by_key, found.truncated) == ({}, {"cq"})


def test_many_passes_at_one_moment_are_no_fault_if_each_gets_somewhere():
    table = Timetable([queue("cq", 1)])
    for number in range(50):
        table.submit(f"instant{number}", 1, 0, limit=None)
    assert list(table.run().starts.values()) == [0] * 50
