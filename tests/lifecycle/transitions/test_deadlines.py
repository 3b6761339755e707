from dataclasses import replace
from datetime import timedelta

import pytest

from hub.api import keys
from hub.config import Config
from hub.jobs.kind import Activity
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation, State
from hub.lifecycle.transitions.deadlines import wakes_at
from hub.lifecycle.transitions.moves import admit, release
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote, Route
from hub.lifecycle.transitions.state_machine import step
from tests.support.objects import values
from tests.support.objects.values import NOW

READY, UNREADY = Activity(ready=True), Activity()


class Life:
    """A Workload without a job on a virtual clock, so that it stops as soon as it is told to."""

    def __init__(self, max_seconds=None, **wait_for_pods_ready):
        self.wait_for_pods_ready = Config.model_validate({"waitForPodsReady": wait_for_pods_ready}).pods_ready_rules
        self.now, workload = NOW, values.record(job_kind=None)
        self.workload = replace(workload, demand=replace(workload.demand, max_seconds=max_seconds))

    def admit(self):
        assignments = (AssignedPodSet("main", 4, (Charge("f", "cpu", 4000),)),)
        self.workload = admit(self.workload, Reservation("r", "cq", assignments, self.now), None, "")
        return self

    def after(self, seconds, activity=UNREADY, *, active=True):
        self.now += timedelta(seconds=seconds)
        seen = Observation(None, values.workload_object(active=active), self.workload.demand, Route("cq"))
        seen = replace(seen, activity=activity, wait_for_pods_ready=self.wait_for_pods_ready)
        while (following := step(self.workload, seen, self.now)) != self.workload:
            self.workload = following
        return self.workload.state

    def next_wake(self):
        due = wakes_at(
            self.workload, Observation(None, None, None, wait_for_pods_ready=self.wait_for_pods_ready), self.now
        )
        return due and (due - self.now).total_seconds()


def test_pods_get_30_minutes_by_default_and_the_backoff_doubles_to_an_hour():
    life, waits = Life(), []
    for _ in range(8):
        assert (life.admit().next_wake(), life.after(1799), life.after(1)) == (1800, State.ADMITTED, State.INADMISSIBLE)
        assert life.workload.queued_at == life.now
        waits.append(life.next_wake())
        assert life.after(waits[-1]) is State.PENDING
    assert waits == [60, 120, 240, 480, 960, 1920, 3600, 3600]


def test_with_the_creation_timestamp_it_keeps_its_place():
    life = Life(requeuingStrategy={"timestamp": "Creation"}).admit()
    assert (life.after(1800), life.workload.queued_at) == (State.INADMISSIBLE, NOW)


def test_past_the_limit_it_is_deactivated_and_reactivation_starts_afresh():
    life = Life(requeuingStrategy={"backoffLimitCount": 1}).admit()
    assert (life.after(1800), life.after(60)) == (State.INADMISSIBLE, State.PENDING)
    assert life.admit().after(1800) is State.SUSPENDED
    assert life.workload.eviction.cause.reason.as_kueue_eviction() == ("Deactivated", "RequeuingLimitExceeded")
    assert (life.after(9999), life.after(0, active=False), life.after(0)) == (
        State.SUSPENDED,
        State.SUSPENDED,
        State.PENDING,
    )
    assert life.workload.timing.timeouts == 0


@pytest.mark.parametrize(
    ("recovery", "state"), [("1m", State.INADMISSIBLE), ("0s", State.ADMITTED), (None, State.ADMITTED)]
)
def test_pods_that_were_ready_get_the_recovery_timeout(recovery, state):
    life = Life(recoveryTimeout=recovery).admit()
    assert (life.after(1, READY), life.after(5000, READY), life.after(1), life.after(60)) == (
        *[State.ADMITTED] * 3,
        state,
    )


@pytest.mark.parametrize(
    ("wait_for_pods_ready", "activity"), [({}, None), ({"enable": False}, UNREADY)], ids=["unseen", "off"]
)
def test_there_is_no_timeout_while_the_pods_cannot_be_seen_or_it_is_off(wait_for_pods_ready, activity):
    assert Life(**wait_for_pods_ready).admit().after(9999, activity) is State.ADMITTED


def test_execution_time_adds_up_over_admissions_and_starts_again_after_it_ran_out():
    life = Life(max_seconds=100).admit()
    assert (life.after(70, READY, active=False), life.after(500)) == (State.SUSPENDED, State.PENDING)
    assert (life.admit().next_wake(), life.after(29, READY), life.after(1, READY)) == (
        30,
        State.ADMITTED,
        State.SUSPENDED,
    )
    assert "exceeded its maximum execution time" in life.workload.cause.message
    assert (life.after(0, active=False), life.after(0), life.admit().next_wake()) == (
        State.SUSPENDED,
        State.PENDING,
        100,
    )


def test_reclaimed_pods_free_their_part_for_good():
    life = Life().admit()
    for reclaimable in (3, 1):
        life.after(1, Activity(reclaimable=(("main", reclaimable),)))
        assert life.workload.reservation.held() == {("f", "cpu"): 1000}


def test_the_wait_for_its_pods_pauses_while_their_worker_is_unreachable():
    wait_for_pods_ready, admitted = (
        Config().pods_ready_rules,
        admit(values.record(), Reservation("r", "cq", (), NOW), "w1", "a1"),
    )
    workload = release(admitted, admitted.attempt, NOW)
    alive = Remote(Reachability.CONNECTED, values.job(metadata={"annotations": {keys.RELEASED: "true"}}))
    states = []
    for seconds, remote in ((600, Remote()), (4000, Remote()), (4200, alive), (5399, alive), (5400, alive)):
        seen = Observation(
            values.job(), None, workload.demand, Route("cq"), remote, remote.job and UNREADY, wait_for_pods_ready
        )
        while (following := step(workload, seen, NOW + timedelta(seconds=seconds))) != workload:
            workload = following
        states.append(workload.state)
    assert states == [State.RUNNING] * 4 + [State.STOPPING]


def test_a_deadline_in_the_past_hides_no_later_one():
    life = Life(max_seconds=5000).admit()
    assert (life.next_wake(), life.after(2000, activity=None), life.next_wake()) == (1800, State.ADMITTED, 3000)


@pytest.mark.parametrize(("at_first", "cause"), [(UNREADY, "WaitForStart"), (READY, "WaitForRecovery")])
def test_a_timeout_is_counted_by_what_it_waited_for(at_first, cause):
    life = Life(timeout="10s").admit()
    life.after(1, at_first), life.after(1), life.after(10)
    assert life.workload.eviction.cause.reason == "PodsReadyTimeout"
    assert life.workload.kueue_evictions == {("PodsReadyTimeout", cause): 1}


@pytest.mark.parametrize(("edited", "planned_by"), [(200, 200), (None, 400), (1, 100)])
def test_a_running_jobs_deadline_is_followed_up_and_not_down_and_its_queues_limit_stays(edited, planned_by):
    life = Life()
    life.workload = replace(
        life.workload, demand=replace(life.workload.demand, deadline_seconds=100, queue_seconds=400)
    )
    demand = replace(life.admit().workload.demand, deadline_seconds=edited, queue_seconds=None)
    life.workload = step(life.workload, Observation(None, values.workload_object(), demand, Route("cq")), NOW)
    assert (life.workload.time_limit, life.workload.demand.queue_seconds) == (planned_by, 400)
