from dataclasses import replace
from datetime import timedelta

import pytest

from hub.jobs.pods.constraints import HOSTNAME
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import State
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.cache.pending_queue import Gate, SortKey
from hub.scheduling.config.policy import Check, Cohort, Quota
from hub.scheduling.planning import planner
from hub.scheduling.planning.backfill_order import MOST_RESERVED_STARTS
from hub.scheduling.reporting.explanations import Explanations
from tests.scheduling.planning.timetable import Timetable, at, hours_of
from tests.scheduling.small_fleet import RACKED, SmallFleet, gang, hosts, queue
from tests.support.objects.values import GPU, NOW, pods

AUDIT = Check("audit", "example.com/audit", True, "", ())


def backfill(name="cq", gpus=8, *flavors, **fields):
    return queue(name, gpus, *flavors, backfills=True, **fields)


def crowded(the_queue, workers=None):
    """A stream of small jobs that never leaves all 8 GPUs free, and a job that needs them all."""
    table = Timetable([the_queue], workers)
    table.stream("small", 1, 2, every=0.5, until=24)
    table.submit("large", 8, 1, arrives=3.1)
    return table.run()


@pytest.mark.parametrize("workers", [None, {"w": hosts(a1x=8)}], ids=["quota", "nodes"])
def test_a_large_job_starts_at_its_reserved_time_where_it_would_otherwise_starve(workers):
    assert crowded(queue("cq", 8), workers).starts["large"] > 24
    table = crowded(backfill(), workers)
    assert (table.reserved_hours("large"), table.starts["large"]) == ([5], 5)


def test_others_pass_a_reserved_start_only_if_they_end_in_time_or_fit_beside_it():
    table = Timetable([backfill(gpus=10)])
    table.submit("running", 4, 4)
    table.submit("large", 8, 1, arrives=1)
    for name, gpus, runs in (("short", 2, 2), ("too-long", 3, 2.1), ("beside", 2, 50)):
        table.submit(name, gpus, runs, arrives=2)
    assert table.run().starts == {"running": 0, "short": 2, "beside": 2, "large": 4, "too-long": 5}


def test_a_reserved_start_moves_earlier_as_jobs_end_before_their_limits():
    table = Timetable([backfill()])
    table.submit("early", 4, 2, limit=10)
    table.submit("punctual", 4, 5)
    table.submit("large", 8, 1, arrives=1)
    table.submit("would-have-passed", 4, 6, arrives=3)
    assert (table.run().reserved_hours("large"), table.starts["large"]) == ([10, 5], 5)


def test_a_start_is_reserved_on_one_workers_nodes_and_long_jobs_go_to_the_others():
    table = Timetable([backfill(gpus=100)], {"w1": hosts(a1x=4, a1y=4), "w2": hosts(b1x=3, b1y=3)})
    table.submit("running", 4, 3)
    table.submit("large", 4, 1, size=2, arrives=1)
    table.stream("long", 3, 9, every=0.1, start=2, until=2.3)
    table.run()
    (start,) = table.reserved["large"]
    assert (start.worker, [node for node, _ in start.nodes], table.starts["large"]) == ("w1", ["a1x", "a1y"], 3)
    assert [(table.workers[name], table.starts[name]) for name in ("long0", "long1")] == [("w2", 2), ("w2", 2.1)]
    assert table.starts["long2"] == 4


def test_a_required_rack_is_reserved_whole():
    racks = hosts(a1x=4, a1y=4, a2x=4, a2y=4)
    table = Timetable([backfill("cq", 100, RACKED)], {"w": racks})
    for name, host, runs in (("first", "a1x", 2), ("second", "a2x", 5)):
        table.submit(name, 0, runs, pod_sets=[pods(spec={"nodeSelector": {HOSTNAME: host}}, gpu=4)])
    table.submit("large", 0, 1, arrives=1, pod_sets=[gang(2, 4, required="rack")])
    table.stream("long", 1, 9, every=0.1, start=1.1, until=1.7)
    table.run()
    assert (table.starts["large"], table.nodes["large"]) == (2, {"a1x", "a1y"})
    assert {node for name, nodes in table.nodes.items() if table.starts[name] < 2 for node in nodes} == {
        "a1x",
        "a2x",
        "a2y",
    }


def test_a_reserved_start_keeps_its_part_of_a_workers_offer():
    table = Timetable([backfill(gpus=100)], {"w": hosts(a1x=8, a1y=8, a2x=8)}, offers={"w": 8})
    table.submit("running", 4, 3)
    table.submit("large", 8, 1, arrives=1)
    table.submit("long", 4, 5, arrives=2)
    assert table.run().starts == {"running": 0, "large": 3, "long": 4}


def test_the_least_declared_work_goes_first_and_jobs_without_a_limit_go_last_by_age():
    table = Timetable([backfill(gpus=160)], {"w": hosts(a1x=2)})
    table.submit("first", 2, 1)
    table.submit("next", 2, 1, limit=100, arrives=0.1)
    for name, limit in (("unlimited", None), ("long", 90), ("unlimited-too", None), ("short", 50)):
        table.submit(name, 2, 1, limit=limit, arrives=0.5)
    assert list(table.run().starts) == ["first", "next", "short", "long", "unlimited", "unlimited-too"]


@pytest.mark.parametrize(("limit", "overdue_at"), [(10, 20.5), (100, 72.5), (None, 72.5)])
def test_a_long_job_is_passed_until_it_has_waited_twice_its_limit_or_three_days(limit, overdue_at):
    table = Timetable([backfill(gpus=160)], {"w": hosts(a1x=1)})
    table.stream("short", 1, 1, every=1, until=100)
    table.submit("also-short", 1, 1)
    table.submit("long", 1, 5, limit=limit, arrives=0.5)
    assert overdue_at < table.run().starts["long"] <= overdue_at + 2


def test_behind_jobs_without_a_limit_a_start_has_no_time_and_only_jobs_with_one_pass_it():
    table = Timetable([backfill()])
    table.submit("running", 4, 6, limit=None)
    table.submit("large", 8, 1, arrives=1)
    table.submit("unlimited", 1, 1, limit=None, arrives=2)
    table.submit("limited", 1, 5, arrives=2)
    table.run()
    assert [start.is_open_ended for start in table.reserved["large"]] == [True, False]
    assert table.starts == {"running": 0, "limited": 2, "large": 7, "unlimited": 8}


def test_a_job_that_can_never_fit_holds_nothing_back_and_keeps_no_other_from_a_reserved_start():
    table = Timetable([backfill(gpus=100)], {"w": hosts(a1x=8)})
    table.submit("impossible", 16, 1)
    table.stream("small", 1, 2, every=0.5, until=24)
    table.submit("large", 8, 1, arrives=3.1)
    assert (table.run().starts["large"], table.reserved["impossible"]) == (5, [])


def test_many_jobs_that_can_never_fit_do_not_use_up_the_searches():
    table = Timetable([backfill(gpus=100)], {"w": hosts(a1x=8)})
    for gpus in range(9, 25):
        table.submit(f"impossible{gpus}", gpus, 1)
    table.stream("small", 2, 1, every=0.5, until=6)
    table.submit("large", 8, 1, arrives=0.75)
    assert table.run().starts["large"] == 1.5


def test_a_start_without_a_time_leaves_its_turn_to_the_next_large_job():
    table = Timetable([backfill(gpus=24)], {"w": hosts(a1x=8, a1y=8, a2x=8)})
    table.submit("endless", 1, 200, limit=None)
    table.submit("whole", 8, 1, size=3, arrives=0.1)
    table.stream("small", 1, 2, every=0.25, until=12)
    table.submit("large", 8, 1, size=2, arrives=3.1)
    assert table.run().starts["large"] <= 5


def test_a_lenders_start_displaces_a_borrowers_which_then_cannot_push_it_back():
    table = Timetable([backfill(), backfill("guest", 0)], {"w": hosts(a1x=8)})
    table.submit("running", 4, 2)
    table.submit("borrower", 8, 50, arrives=0.1, queue="guest")
    table.submit("large", 8, 1, arrives=0.2)
    table.stream("small", 2, 1, every=0.5, start=0.3, until=10.3)
    assert (table.run().reserved_hours("large"), table.starts["large"]) == ([2], 2)


def test_a_higher_priority_displaces_the_start_of_another_queue_on_the_same_nodes():
    table = Timetable([replace(backfill(name), cohort=None) for name in ("cq", "other")], {"w": hosts(a1x=8)})
    table.submit("running", 8, 2)
    table.submit("low", 8, 50, arrives=0.1)
    table.submit("high", 8, 1, arrives=0.2, priority=1, queue="other")
    assert table.run().starts == {"running": 0, "high": 2, "low": 3}


def test_a_higher_priority_displaces_a_reserved_start_and_a_lower_one_gets_none_in_its_way():
    table = Timetable([backfill()])
    table.submit("running", 4, 4)
    table.submit("large", 8, 1, arrives=1)
    table.submit("urgent", 4, 5, arrives=2, priority=1)
    table.submit("humble", 8, 1, arrives=0.5, priority=-1)
    assert table.run().starts == {"running": 0, "urgent": 2, "large": 7, "humble": 8}
    assert table.reserved_hours("large") == [4, 7]


def test_a_preemptor_takes_no_victim_that_an_equal_jobs_reserved_start_counts_on():
    table = Timetable([backfill(within="LowerPriority")])
    table.submit("equal", 4, 3, priority=1)
    table.submit("lower", 4, 2)
    table.submit("large", 8, 1, arrives=0.5, priority=1)
    table.submit("long", 4, 9, arrives=1, priority=1)
    assert (table.run().starts["large"], table.evicted) == (3, [])


def test_a_queue_on_the_same_nodes_leaves_a_reserved_start_alone_though_it_does_not_backfill():
    table = Timetable([replace(each, cohort=None) for each in (backfill(), queue("other", 8))], {"w": hosts(a1x=8)})
    table.stream("small", 1, 2, every=0.5, until=24, queue="other")
    table.submit("large", 8, 1, arrives=3.1)
    assert table.run().starts["large"] == 5


def test_a_start_on_borrowed_quota_binds_other_borrowers_and_not_the_lender():
    def start_beside(other):
        table = Timetable([backfill(gpus=4), queue("lender", 4), queue("guest", 0)])
        table.submit("running", 4, 3)
        table.submit("large", 8, 1, arrives=1)
        table.submit("long", 4, 9, arrives=2, queue=other)
        return table.run().starts["large"]

    assert (start_beside("guest"), start_beside("lender")) == (3, 11)


def test_under_fair_sharing_a_smaller_share_goes_before_a_reserved_start_and_a_larger_one_does_not():
    def start_beside(other):
        pool = Cohort(quotas={("plain", GPU): Quota(20_000)})
        table = Timetable([backfill(gpus=0), queue("heavy", 0), queue("light", 0)], fair=True, cohort=pool)
        table.submit("running", 6, 3, queue="light")
        table.submit("held", 9, 50, queue="heavy")
        table.submit("large", 8, 1, arrives=1)
        table.submit("long", 4, 9, arrives=2, queue=other)
        return table.run().starts["large"]

    assert (start_beside("heavy"), start_beside("light")) == (3, 11)


def test_a_queue_has_only_so_many_reserved_starts_and_the_highest_priorities_keep_theirs():
    table = Timetable([backfill()])
    table.submit("running", 8, 10)
    for priority in range(MOST_RESERVED_STARTS + 3):
        table.submit(f"p{priority}", 8, 1, arrives=0.1 * (priority + 1), priority=priority)
    held, most = set(), 0
    for change in table.simulation.run():
        (held.add if change.new.reserved_start else held.discard)(change.new.key.name)
        if change.new.key.name == "running" and change.new.ended_at:
            most = len(held)
            assert held == {f"p{priority}" for priority in range(3, MOST_RESERVED_STARTS + 3)}
    assert most == MOST_RESERVED_STARTS


def test_where_the_search_for_an_earlier_start_is_costly_it_rests_and_is_made_up_for(monkeypatch):
    monkeypatch.setattr(planner, "_MOST_ENDINGS_WITHOUT_REST", 1)
    monkeypatch.setattr(planner, "_REST_PER_ENDING", timedelta(hours=1))
    table = Timetable([backfill()])
    table.submit("early", 4, 2, limit=10)
    table.submit("punctual", 4, 5)
    table.submit("large", 8, 1, arrives=1)
    moves = [
        (hours_of(at), hours_of(new.reserved_start.at)) for _, new, at in table.run().changes if new.reserved_start
    ]
    assert moves == [(1, 10), (3, 5)]


# What happens between passes on real clusters: pods that are on no node yet, jobs that stop late, a new leader.


def waiting_for_a_node(**fields):
    fleet = SmallFleet([backfill(gpus=100, **fields)], {"w": hosts(a1x=8, a1y=8, a2x=4)})
    fleet.start("running", 4, "w", "a1x", deadline_seconds=7200)
    fleet.submit("large", pods(2, gpu=8), deadline_seconds=3600)
    assert fleet.cycle() == ([], [])
    assert (fleet.records["large"].reserved_start.at - at(1)).total_seconds() < 10
    return fleet


def test_the_pods_of_a_long_job_are_steered_off_the_reserved_nodes_and_those_of_a_short_one_are_not():
    fleet = waiting_for_a_node()
    before = fleet.records["large"].reserved_start
    long, short = (fleet.place(pods(gpu=4), deadline_seconds=seconds) for seconds in (9000, 600))
    assert fleet.assignment(long).node_plan.avoided_hosts == ("a1x", "a1y")
    assert fleet.assignment(short).node_plan.avoided_hosts == ()
    assert (fleet.cycle(), fleet.records["large"].reserved_start) == (([], []), before)


def test_a_job_that_is_held_back_is_told_until_when_and_the_other_when_it_will_start():
    fleet = waiting_for_a_node()
    fleet.submit("long", pods(gpu=8), deadline_seconds=9000)
    fleet.cycle()
    explanations = Explanations(fleet.cache, lambda key: fleet.records[key.name])
    for workload in explanations.rewritten([each.key for each in fleet.records.values()], fleet.scheduler):
        fleet.stage(workload.key.name, workload)
    large, long = fleet.records["large"].cause, fleet.records["long"].cause
    assert "Its start is reserved on worker w for 2026-01-01 01:00:0" in large.message
    assert long.reason is Reason.KEPT_FOR_OTHERS
    assert "a start in ClusterQueue cq is reserved for 2026-01-01 01:00:0" in long.message
    assert fleet.explain("long") == {"w": "its free nodes are kept for a reserved start or a Reservation"}


def test_a_start_keeps_its_turn_while_what_it_follows_is_late_to_stop_and_lapses_if_that_never_does():
    fleet = waiting_for_a_node()
    fleet.submit("follower", pods(gpu=8), deadline_seconds=9000)
    fleet.cycle()
    before = fleet.records["large"].reserved_start
    fleet.now = at(1.1)
    fleet.submit("tiny", pods(gpu=8), deadline_seconds=1)
    assert (fleet.cycle(), fleet.records["large"].reserved_start) == (([], []), before)
    fleet.now = at(1.3)
    assert (fleet.cycle(), fleet.records["large"].reserved_start) == ((["follower"], []), None)


def test_a_start_keeps_its_nodes_while_the_pods_of_a_finished_job_are_still_on_them():
    fleet = waiting_for_a_node()
    fleet.submit("follower", pods(gpu=8), deadline_seconds=9000)
    fleet.finish("running", pods_linger=True)
    assert (fleet.cycle(), fleet.records["large"].reserved_start.at) == (([], []), NOW)


def test_a_start_that_is_a_little_late_pushes_the_next_back_and_does_not_fall_behind_it():
    fleet = waiting_for_a_node()
    fleet.submit("follower", pods(gpu=8), deadline_seconds=9000)
    fleet.cycle()
    fleet.now = at(1.1)
    fleet.finish("running")
    assert fleet.cycle() == (["large"], [])
    assert fleet.records["follower"].reserved_start.at == at(2.1)


def comes_to_rest(fleet):
    """As the leader runs it: again while anything has changed, and each time a little later."""
    for _ in range(5):
        fleet.now += timedelta(milliseconds=10)
        fleet.cycle()
    return not fleet.cache.changes


def test_the_starts_behind_a_late_one_are_not_rewritten_in_every_cycle():
    fleet = waiting_for_a_node()
    fleet.submit("follower", pods(gpu=8), deadline_seconds=9000)
    fleet.cycle()
    fleet.now = at(1.01)
    assert comes_to_rest(fleet)
    assert at(2) < fleet.records["follower"].reserved_start.at < at(2.02)


def test_a_start_behind_a_preemptor_is_not_rewritten_in_every_cycle():
    fleet = SmallFleet([backfill(), queue("other", 8, within="LowerPriority")], {"w": hosts(a1x=8)})
    fleet.start("victim", 8, "w", "a1x", queue="other", deadline_seconds=9000)
    fleet.submit("large", pods(gpu=8), deadline_seconds=60)
    fleet.cycle()
    fleet.submit("urgent", pods(gpu=8), queue="other", priority=1, deadline_seconds=7200)
    assert comes_to_rest(fleet)
    # After the time for its victim to stop, and one step at most.
    assert timedelta(seconds=30) < fleet.records["large"].reserved_start.at - at(2) <= timedelta(seconds=60)


def test_a_preemptors_claim_stays_on_one_node_so_that_starts_can_be_planned_around_it():
    fleet = SmallFleet([backfill(gpus=8, within="LowerPriority")], {"w": hosts(a1x=8, a1y=8), "v": hosts(b1x=8)})
    fleet.start("victim", 8, "v", "b1x", priority=-1, deadline_seconds=9000)
    fleet.submit("urgent", pods(gpu=4), priority=1, deadline_seconds=7200)
    claimed = set()
    for _ in range(4):
        fleet.cycle()
        snapshots = fleet.fleet()
        fleet.scheduler.keep_room_for_preemptors(snapshots)
        claimed |= set(snapshots("w").capacity.occupied_by(fleet.records["urgent"].key))
    assert len(claimed) == 1


def test_a_start_for_some_of_a_jobs_pods_keeps_only_their_part_of_an_offer():
    fleet = SmallFleet([backfill(gpus=16)], {"w": hosts(a1x=8, a1y=8)})
    fleet.limits["w"] = WorkerLimits(offered={GPU: 8000})
    fleet.start("running", 8, "w", "a1x", deadline_seconds=7200)
    fleet.submit("elastic", replace(pods(4, gpu=4), min_count=1), deadline_seconds=60)
    fleet.cycle()
    before, fleet.now = fleet.records["elastic"].reserved_start, at(1.01)
    assert (dict(before.requests)[GPU], comes_to_rest(fleet)) == (8000, True)
    assert fleet.records["elastic"].reserved_start == before


def test_a_start_behind_a_job_whose_checks_take_long_moves_with_it_and_is_not_lost():
    fleet = SmallFleet([backfill(checks=(AUDIT,))], {"w": hosts(a1x=8)})
    fleet.place(pods(gpu=2), deadline_seconds=600)
    fleet.submit("large", pods(gpu=8), deadline_seconds=60)
    fleet.cycle()
    fleet.now = at(0.5)
    fleet.submit("long", pods(gpu=4), deadline_seconds=9000)
    assert (fleet.cycle(), fleet.records["large"].reserved_start.at) == (([], []), at(0.5) + timedelta(seconds=600))


def test_a_job_that_found_no_worker_gets_its_start_as_soon_as_one_connects():
    fleet = SmallFleet([backfill()], {"w": hosts(a1x=8)})
    fleet.start("running", 4, "w", "a1x", deadline_seconds=7200)
    fleet.connecting.add("w")
    fleet.submit("large", pods(gpu=8), deadline_seconds=60)
    fleet.submit("long", pods(gpu=4), deadline_seconds=9000)
    fleet.cycle()
    fleet.connecting.clear()
    assert fleet.cycle() == ([], [])
    assert fleet.records["large"].reserved_start


def test_a_job_of_any_queue_that_passes_a_start_cannot_raise_its_deadline_past_it():
    fleet = SmallFleet([backfill(), queue("other", 8)], {"w": hosts(a1x=8)})
    fleet.start("running", 4, "w", "a1x", deadline_seconds=7200)
    free = fleet.place(pods(gpu=1), queue="other", deadline_seconds=60)
    fleet.submit("large", pods(gpu=8), deadline_seconds=60)
    fleet.cycle()
    passing = fleet.place(pods(gpu=1), queue="other", deadline_seconds=60)
    seconds = (fleet.records["large"].reserved_start.at - NOW).seconds
    assert [fleet.records[name].demand.queue_seconds for name in (free, passing)] == [None, seconds + 300]


def test_a_new_scheduler_keeps_the_stored_start_also_while_its_worker_is_still_connecting():
    fleet = waiting_for_a_node()
    before = fleet.records["large"].reserved_start
    fleet.restart()
    fleet.connecting.add("w")
    fleet.submit("long", pods(gpu=8), deadline_seconds=9000)
    assert (fleet.cycle(), fleet.records["large"].reserved_start) == (([], []), before)
    fleet.connecting.clear()
    assert (fleet.cycle(), fleet.records["large"].reserved_start) == (([], []), before)


def test_a_start_lapses_when_its_node_goes_or_its_queue_stops_backfilling():
    fleet = waiting_for_a_node()
    fleet.inventories["w"].replace(fleet.inventories["w"].nodes["a1y"], None)
    assert (fleet.cycle(), fleet.records["large"].reserved_start) == (([], []), None)
    fleet = waiting_for_a_node()
    fleet.restart(replace(fleet.policy.cluster_queues["cq"], backfills=False))
    assert (fleet.cycle(), fleet.records["large"].reserved_start) == (([], []), None)


def test_a_job_that_has_passed_its_checks_avoids_reserved_nodes_and_a_reserved_one_keeps_its_room_through_them():
    fleet = waiting_for_a_node(checks=(AUDIT,))
    long = fleet.place(pods(gpu=4), deadline_seconds=9000)
    fleet.pass_checks(long)
    assert fleet.assignment(long).node_plan.avoided_hosts == ("a1x", "a1y")
    fleet.finish("running")
    assert fleet.cycle() == (["large"], [])
    fleet.submit("short", pods(gpu=8), deadline_seconds=1)
    assert fleet.cycle() == ([], [])
    assert fleet.pass_checks("large").state is State.ADMITTED


def test_an_older_job_in_the_backlog_keeps_its_place():
    fleet = SmallFleet([backfill()], {"w": hosts(a1x=8)})
    fleet.submit("newer", pods(gpu=1), deadline_seconds=60)
    key = fleet.records["newer"].key
    fleet.cache.set_gates({"cq": [Gate(SortKey(0, at(-1), 0, key._replace(name="~")), key, frozenset())]})
    assert fleet.cycle() == ([], [])
    fleet.cache.set_gates({})
    assert (fleet.cycle(), fleet.now) == ((["newer"], []), NOW)


def test_a_reserved_start_does_not_wait_for_an_older_job_in_the_backlog():
    fleet = waiting_for_a_node()
    key = fleet.records["large"].key
    fleet.cache.set_gates({"cq": [Gate(SortKey(0, at(-1), 0, key._replace(name="~")), key, frozenset())]})
    fleet.finish("running")
    assert fleet.cycle() == (["large"], [])
