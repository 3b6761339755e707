"""Nobody is preempted for a job that the calendar then refuses."""

import os
import random
from collections import Counter
from unittest import mock

import pytest

from hub.lifecycle.model.causes import Reason
from hub.scheduling import scheduling_pass
from hub.scheduling.planning.calendar import Calendar
from tests.scheduling.planning.timetable import Timetable, reservation, window
from tests.scheduling.small_fleet import hosts, queue

WORLDS = int(os.environ.get("HUB_TEST_WORLDS", "60")) // 3
SECOND = 1 / 3600
SECOND_PREEMPTOR = (27, 116, 182)
"""In these worlds a later decision takes what the first preemptor has left for a Reservation."""


def without_foresight():
    return mock.patch.multiple(
        scheduling_pass, judge_with_foresight=Calendar.judge, around_own_claim=lambda calendar, *_: calendar
    )


def reclaiming(nodes, reserved, **options):
    """Quota is plentiful, so only nodes are short. `owner` borrows all that it uses."""
    queues = [queue("owner", 0), queue("guest", 0), queue("cq", 100, reclaim="Any")]
    return Timetable(queues, {"w": nodes}, reservations=(reservation("owner", reserved, 0, 7),), **options)


@pytest.mark.parametrize(
    ("reserved", "options", "starts"),
    [
        pytest.param(8, {}, 7, id="the Reservation would keep the node"),
        pytest.param(8, {"offers": {"w": 8}}, 7, id="it would keep the offer"),
        pytest.param(4, {}, 1, id="its queue uses more than it reserved"),
        pytest.param(4, {"offers": {"w": 8}}, 1, id="the same of an offer"),
    ],
)
@pytest.mark.parametrize("time_to_stop", [0, 0.005])
def test_a_queues_own_job_is_not_preempted_to_free_what_its_reservation_would_keep(
    reserved, options, starts, time_to_stop
):
    nodes = hosts(a1x=4, a1y=4, **({"a2x": 4} if options else {}))
    table = reclaiming(nodes, reserved, time_to_stop=time_to_stop, **options)
    table.submit("first", 4, 20, queue="owner")
    table.submit("second", 4, 20, queue="owner", arrives=0.5)
    table.submit("lender", 4, 30, arrives=1)
    assert (table.run().starts["lender"], table.evicted) == (starts + time_to_stop, ["second"])


def test_another_borrower_is_preempted_in_its_place():
    table = reclaiming(hosts(a1x=4, a1y=4), 4)
    table.submit("guest", 4, 20, queue="guest")
    table.submit("reserved-for", 4, 20, queue="owner", arrives=0.5)
    table.submit("lender", 4, 30, arrives=1)
    assert (table.run().starts["lender"], table.evicted) == (1, ["guest"])


@pytest.mark.parametrize(("to_spare", "starts", "evicted"), [(10, 6, []), (30, 1 + 20 * SECOND, ["low"])])
@pytest.mark.parametrize(
    "booked", [{"maintenance": {"w": (window(4, 6),)}}, {"reservations": (reservation("owner", 8, 4, 6),)}], ids=str
)
def test_a_job_preempts_only_if_it_still_ends_in_time_once_its_victims_have_stopped(booked, to_spare, starts, evicted):
    queues = [queue("owner", 8), queue("cq", 8, within="LowerPriority")]
    table = Timetable(queues, {"w": hosts(a1x=8)}, time_to_stop=20 * SECOND, **booked)
    table.submit("low", 8, 3)
    table.submit("high", 8, 3 - to_spare * SECOND, arrives=1, priority=1)
    assert (table.run().starts["high"], table.evicted) == (pytest.approx(starts), evicted)


def test_a_shorter_job_of_the_same_size_preempts_though_the_one_before_it_may_not():
    queues = [queue("cq", 8, within="LowerPriority")]
    table = Timetable(queues, {"w": hosts(a1x=8)}, maintenance={"w": (window(4, 6),)})
    table.submit("low", 8, 3)
    table.submit("just-too-long", 8, 3, arrives=1, priority=1)
    table.submit("short", 8, 2, arrives=1, priority=1)
    assert table.run().starts == {"low": 0, "short": 1, "just-too-long": 6}


def test_a_start_that_is_reserved_behind_a_preemptor_leaves_its_victims_time_to_stop():
    queues = [queue("cq", 8, reclaim="Any"), queue("guest", 0), queue("other", 8, backfills=True)]
    table = Timetable(queues, {"w": hosts(a1x=8)}, time_to_stop=20 * SECOND)
    table.submit("guest", 8, 9, queue="guest")
    table.submit("next", 8, 1, arrives=0.5, queue="other")
    table.submit("lender", 8, 2, arrives=1)
    assert table.run().starts["lender"] == pytest.approx(1 + 20 * SECOND)
    assert table.evicted == ["guest"]


def world(seed):
    """Three queues that reclaim from each other, amid Reservations and maintenance. No two things come at once."""
    chance, names = random.Random(seed), ("q0", "q1", "q2")
    workers = {f"w{n}": hosts(a1x=4, a1y=chance.choice([4, 8])) for n in range(chance.randint(1, 2))}
    queues = [
        queue(name, chance.choice([4, 8, 16]), within=chance.choice(["Never", "LowerPriority"]), reclaim="Any")
        for name in names
    ]
    reservations = tuple(
        reservation(chance.choice(names), chance.choice([4, 8]), at, at + chance.randint(2, 5), f"from-{at}")
        for at in chance.sample([0, 5, 10], chance.randint(1, 3))
    )
    table = Timetable(
        queues,
        workers,
        offers={name: 6 for name in workers if chance.random() < 0.3},
        time_to_stop=chance.choice([0, 20 * SECOND]),
        fair=chance.random() < 0.3,
        reservations=reservations,
        maintenance={name: (window(at := chance.randint(2, 12), at + 2),) for name in workers if chance.random() < 0.3},
    )
    for number in range(24):
        options = {"queue": chance.choice(names), "priority": chance.choice([0, 0, 1]), "size": chance.choice([1, 2])}
        arrives, runs = number / 2 + chance.uniform(0.1, 0.4), chance.uniform(0.5, 8)
        table.submit(f"job{number}", chance.choice([1, 2, 4]), runs, arrives=arrives, **options)
    return table


def ends_of_preemptions(table):
    """What each preemptor's cause became next."""
    moves = ((old.cause.reason, new.cause.reason) for old, new, _ in table.run().changes if old)
    return Counter(new for old, new in moves if old is Reason.PREEMPTING and new is not old)


def test_on_seeded_fleets_no_preemptor_is_refused_for_what_is_booked():
    started = 0
    for seed in (*range(WORLDS), *SECOND_PREEMPTOR):
        ends = ends_of_preemptions(world(seed))
        assert not ends[Reason.KEPT_FOR_OTHERS], f"seed {seed}"
        started += ends[Reason.STARTED]
    assert started > WORLDS


def test_the_judge_notices_a_scheduler_without_foresight():
    with without_foresight():
        assert ends_of_preemptions(world(2))[Reason.KEPT_FOR_OTHERS]
