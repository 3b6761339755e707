"""What the scheduler does about Reservations and maintenance windows."""

from dataclasses import replace
from datetime import timedelta

import pytest

from hub.scheduling.planning.risks import risk_of
from hub.scheduling.quota.cohorts import Forest
from hub.scheduling.quota.snapshot import Snapshot
from tests.scheduling.planning.timetable import Timetable, reservation, window
from tests.scheduling.small_fleet import SmallFleet, hosts, queue
from tests.support.objects.values import NOW, node, pods


def apart(*queues):
    return [replace(each, cohort=None) for each in queues]


@pytest.mark.parametrize("fields", [{}, {"backfills": True}], ids=["best-effort", "backfill"])
def test_before_a_reservation_others_borrow_only_for_jobs_that_end_in_time(fields):
    table = Timetable([queue("owner", 8), queue("cq", 2, **fields)], reservations=(reservation("owner", 8, 5, 7),))
    table.submit("unlimited", 4, 1, limit=None)
    table.submit("too-long", 4, 1, limit=6)
    table.submit("short", 4, 5)
    table.submit("own-quota", 2, 20)
    table.submit("reserved-for", 8, 1, arrives=5.5, queue="owner")
    assert table.run().starts == {"short": 0, "own-quota": 0, "reserved-for": 5.5, "unlimited": 7, "too-long": 7}


def test_the_queues_own_use_counts_towards_its_reservation():
    table = Timetable([queue("owner", 8), queue("cq", 0)], reservations=(reservation("owner", 6, 1, 7),))
    table.submit("own", 4, 9, queue="owner")
    table.stream("guest", 1, 9, every=0.1, until=0.3)
    assert [table.run().starts[f"guest{number}"] for number in range(3)] == [0, 0.1, 7]


@pytest.mark.parametrize(("min_run_hours", "starts"), [(0, 0), (5, 0), (6, 7)])
def test_a_borrower_that_can_be_preempted_in_time_may_run_into_a_reservation(min_run_hours, starts):
    queues = [queue("owner", 8, reclaim="Any"), queue("cq", 0, min_run_time=timedelta(hours=min_run_hours))]
    table = Timetable(queues, {"w": hosts(a1x=8)}, reservations=(reservation("owner", 8, 5, 7),))
    table.submit("guest", 8, 20)
    table.submit("reserved-for", 8, 1, arrives=5.5, queue="owner")
    assert table.run().starts == {"guest": starts, "reserved-for": 5.5}


def test_what_a_queue_has_reserved_beyond_its_quota_is_not_reclaimed_from_it_until_the_end():
    queues = [queue("owner", 4), queue("cq", 4, reclaim="Any")]
    table = Timetable(queues, reservations=(reservation("owner", 8, 0, 7),))
    table.submit("reserved-for", 8, 20, queue="owner")
    table.submit("lender", 4, 1, arrives=1)
    assert table.run().starts == {"reserved-for": 0, "lender": 7}


def test_a_reservation_keeps_whole_nodes_with_their_cpus_against_a_queue_of_another_cohort():
    nodes = [node(name, gpu=8, cpu=64) for name in ("a", "b", "c")]
    cpus = replace(queue("cq", 100), groups=())
    table = Timetable(
        apart(queue("owner", 16), cpus),
        {"w": nodes},
        reservations=(reservation("owner", 16, 5, 7),),
        ignores_undeclared=True,
    )
    table.stream("gpu", 1, 20, every=0.1, until=1)
    table.submit("cpus", 0, 20, pod_sets=[pods(2, cpu=40)], arrives=2)
    table.submit("reserved-for", 0, 1, pod_sets=[pods(2, gpu=8, cpu=60)], arrives=5, queue="owner")
    table.run()
    assert (table.starts["reserved-for"], table.starts["gpu7"], table.starts["gpu8"]) == (5, 0.7, 7)
    assert table.starts["cpus"] == 7


def test_a_start_is_reserved_for_after_a_reservation_that_it_would_run_into():
    queues = [queue("owner", 4), queue("cq", 4, backfills=True)]
    table = Timetable(queues, reservations=(reservation("owner", 4, 5, 7),))
    table.submit("running", 4, 3)
    table.submit("large", 8, 3, arrives=1)
    assert (table.run().reserved_hours("large"), table.starts["large"]) == ([7], 7)


@pytest.mark.parametrize("fields", [{}, {"backfills": True}], ids=["best-effort", "backfill"])
def test_until_its_maintenance_a_worker_takes_jobs_that_end_in_time_and_afterwards_all(fields):
    table = Timetable([queue("cq", 100, **fields)], {"w": hosts(a1x=8)}, maintenance={"w": (window(4, 6),)})
    for name, limit in (("unlimited", None), ("too-long", 4.1), ("in-time", 4)):
        table.submit(name, 1, 1, limit=limit)
    table.submit("meanwhile", 1, 0.1, arrives=5)
    assert (table.run().starts, table.evicted) == ({"in-time": 0, "unlimited": 6, "too-long": 6, "meanwhile": 6}, [])


def test_a_job_that_would_run_into_one_workers_maintenance_goes_to_another():
    workers = {"w1": hosts(a1x=8, a1y=8), "w2": hosts(b1x=2)}
    table = Timetable([queue("cq", 100)], workers, maintenance={"w1": (window(4, 6),)})
    table.stream("long", 1, 5, every=0.1, until=0.3)
    assert [table.run().workers[f"long{number}"] for number in range(3)] == ["w2", "w2", "w2"]
    assert table.starts["long2"] == 5


def test_under_strict_fifo_a_head_that_would_not_end_in_time_holds_up_its_queue():
    table = Timetable([queue("cq", 8, strict=True)], {"w": hosts(a1x=8)}, maintenance={"w": (window(4, 6),)})
    table.submit("too-long", 1, 5)
    table.submit("short", 1, 1)
    assert table.run().starts == {"too-long": 6, "short": 6}


def risk(queues, running=(), **policy):
    fleet, kept = SmallFleet(queues, {"w": hosts(a1x=8, a1y=8)}), reservation("owner", 12, 5, 7)
    for name, seconds in running:
        fleet.start(name, 8, "w", "a1x", deadline_seconds=seconds)
    policy = replace(fleet.policy, reservations=(kept,), **policy)
    forest = Forest(policy)
    return risk_of(kept, Snapshot(policy, forest, fleet.cache, [forest.queues["owner"].root], NOW), fleet.fleet())


def test_a_reservation_is_at_risk_from_work_that_outlasts_its_start_and_cannot_be_preempted():
    patient, reclaiming, guest = queue("owner", 16), queue("owner", 16, reclaim="Any"), queue("cq", 0)
    assert risk([patient, guest], [("in-time", 5 * 3600)]) is None
    assert risk([reclaiming, guest], [("unlimited", None)]) is None
    assert "may run past its start, and hold 4 nvidia.com/gpu" in risk([patient, guest], [("unlimited", None)])
    assert "nodes of flavor plain lack 4 nvidia.com/gpu" in risk(apart(patient, queue("cq", 8)), [("unlimited", None)])


def test_a_reservation_is_at_risk_from_maintenance():
    assert risk([queue("owner", 16)], maintenance={"w": (window(7, 8),)}) is None
    assert risk([queue("owner", 16)], maintenance={"w": (window(6, 8),)}).endswith("w: it has maintenance then")
