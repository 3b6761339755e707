from dataclasses import replace
from datetime import timedelta
from fractions import Fraction
from itertools import count, islice

from hub.api import keys
from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.records import State
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Check, Window
from hub.scheduling.simulator.fleet import SimulatedFleet, SimulatedWorker
from hub.scheduling.simulator.simulation import Simulation
from tests.scheduling.small_fleet import SmallFleet, hosts, queue
from tests.support.objects.values import GPU, NOW, pods, record

MINUTE = timedelta(minutes=1)


def simulation_of(state, time_to_stop=timedelta(), **policy):
    fleet = SimulatedFleet({name: SimulatedWorker(inventory) for name, inventory in state.inventories.items()})
    return Simulation(replace(state.policy, **policy), SchedulerCache(AdmissionFairSharing()), fleet, NOW, time_to_stop)


def job(name, gpus, at=0, priority=0, **demand):
    workload, since = record(name, pods(1, gpu=gpus), priority=priority, cluster_queue="cq"), NOW + at * MINUTE
    return replace(workload, submitted_at=since, queued_at=since, demand=replace(workload.demand, **demand))


def moves_of(simulation):
    """In minutes."""
    changes = [each for each in simulation.run() if each.old and each.old.state is not each.new.state]
    return [((at - NOW) / MINUTE, new.key.name, new.state.value) for _, new, at in changes]


def test_pods_take_their_nodes_until_they_end():
    state = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=8, a1y=8)})
    simulation = simulation_of(state)
    for name, gpus, at, minutes in (("a", 5, 0, 10), ("b", 5, 1, 20), ("c", 6, 2, 5)):
        simulation.add(job(name, gpus, at), minutes * MINUTE)

    assert moves_of(simulation) == [
        (0, "a", "running"),
        (1, "b", "running"),
        (10, "a", "succeeded"),
        (10, "c", "running"),
        (15, "c", "succeeded"),
        (21, "b", "succeeded"),
    ]
    assert state.inventories["w"].in_use[GPU] == 0


def test_it_begins_with_what_already_runs_and_counts_from_its_admission():
    state = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=8, a1y=8)})
    state.start("endless", 8, "w", "a1x")
    state.start("old", 8, "w", "a1y")
    simulation, old = simulation_of(state), state.records["old"]
    for workload, runtime in ((state.records["endless"], None), (old, NOW - old.admitted_at + 7 * MINUTE)):
        simulation.fleet.bind(workload.key, "w", state.bound[workload.key], is_counted=True)
        simulation.add(workload, runtime)
    simulation.add(job("next", 8), None)
    simulation.add(job("never", 8, 1), MINUTE)

    assert moves_of(simulation) == [(7, "old", "succeeded"), (7, "next", "running")]
    assert list(simulation.fleet.plan_of(job("next", 8).key)) == ["a1y"]


def test_one_that_was_admitted_and_has_no_pods_yet_keeps_its_room():
    state = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=8)})
    starting = state.records[state.place(pods(1, gpu=8))]
    simulation = simulation_of(state)
    simulation.add(starting, 3 * MINUTE)
    simulation.add(job("next", 1), None)

    assert moves_of(simulation) == [(3, starting.key.name, "succeeded"), (3, "next", "running")]


def test_a_time_limit_ends_a_job_only_if_it_is_shorter_than_its_runtime():
    simulation = simulation_of(SmallFleet([queue("cq", 100)], {"w": hosts(a1x=8)}))
    for name, runtime in (("exact", 2 * MINUTE), ("late", 3 * MINUTE), ("endless", None)):
        simulation.add(job(name, 1, deadline_seconds=120), runtime)

    assert sorted(moves_of(simulation)[3:]) == [
        (2, "endless", "failed"),
        (2, "exact", "succeeded"),
        (2, "late", "failed"),
    ]


def test_it_wakes_for_a_minimum_run_time_although_nothing_else_is_due_and_ends_although_usage_is_sampled():
    protective = queue("cq", 8, within="LowerPriority", min_run_time=timedelta(days=2), by_recent_use=True)
    state = SmallFleet([protective], {"w": hosts(a1x=8)})
    simulation = simulation_of(state, MINUTE, shared_by_use={Key("ns", "queue"): Fraction(1)})
    simulation.add(job("low", 8), None)
    simulation.add(job("high", 8, 1, priority=1), None)

    assert moves_of(simulation)[1:] == [(2880, "low", "stopping"), (2881, "low", "pending"), (2881, "high", "running")]


def test_admission_checks_pass_at_once():
    checked = queue("cq", 100, checks=(Check("budget", "example.com/budget", True, "", ()),))
    simulation = simulation_of(SmallFleet([checked], {"w": hosts(a1x=8)}), dispatcher=keys.INCREMENTAL)
    simulation.add(job("a", 8), MINUTE)
    simulation.add(job("b", 8), MINUTE)

    assert [move for move in moves_of(simulation) if move[2] == "running"] == [(0, "a", "running"), (1, "b", "running")]


def test_maintenance_requeues_what_still_runs_there():
    state = SmallFleet([queue("cq", 100)], {"w": hosts(a1x=8), "other": hosts(b1x=8)})
    state.start("there", 8, "w", "a1x")
    state.start("elsewhere", 8, "other", "b1x")
    simulation = simulation_of(state, maintenance={"w": (Window(NOW + 5 * MINUTE, NOW + 9 * MINUTE),)})
    for name, worker in (("there", "w"), ("elsewhere", "other")):
        workload = state.records[name]
        simulation.fleet.bind(workload.key, worker, state.bound[workload.key], is_counted=True)
        simulation.add(workload, None)

    assert moves_of(simulation)[:2] == [(5, "there", "stopping"), (5, "there", "pending")]


def test_arrivals_are_taken_only_as_they_come():
    simulation, numbers = simulation_of(SmallFleet([queue("cq", 100)], {"w": hosts(a1x=8)})), count()
    simulation.expect((job(f"j{number}", 1, number), MINUTE) for number in numbers)

    ends = (change for change in simulation.run() if change.new.state is State.SUCCEEDED)

    assert [change.new.key.name for change in islice(ends, 3)] == ["j0", "j1", "j2"]
    assert next(numbers) <= 5
