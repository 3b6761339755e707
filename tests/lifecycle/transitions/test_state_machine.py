from dataclasses import replace
from datetime import timedelta

import pytest

from hub.api import keys
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome, Reservation
from hub.lifecycle.transitions.deadlines import wakes_at
from hub.lifecycle.transitions.moves import admit, evict, release
from hub.lifecycle.transitions.observation import Observation, Reachability, Rejection, Remote, Route
from hub.lifecycle.transitions.state_machine import step
from hub.lifecycle.workers.outage import Outage, OutageState
from tests.support.objects import values
from tests.support.objects.values import NOW, job_conditions

PENDING = values.record()
ADMITTED = admit(PENDING, Reservation("r1", "cq", (), NOW, "check"), "w1", "a1")
RUNNING = release(ADMITTED, ADMITTED.attempt, NOW)
DRAIN = Cause(Reason.CLUSTER_QUEUE_STOPPED, "stopped")
STOPPING = evict(RUNNING, Eviction(Outcome.EVICTED, DRAIN), NOW)

DELETING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
RELEASED = {"annotations": {keys.RELEASED: "true"}}


def showing(attempt, worker="w1"):
    updates = [{"name": "main", "labels": {keys.ATTEMPT: attempt}}]
    return values.workload_object(
        {"admission": {}, "clusterName": worker, "admissionChecks": [{"podSetUpdates": updates}]}
    )


def connected(job=None, **fields):
    return Remote(Reachability.CONNECTED, job, **fields)


def ended(*types, metadata=()):
    return connected(values.job({"conditions": job_conditions(*types)}, RELEASED | dict(metadata)))


def away(outage_state):
    return Remote(Reachability.UNREACHABLE, outage=Outage("w1", NOW, 900, outage_state))


CREATED = connected(values.job(suspend=True))
ALIVE = connected(values.job(metadata=RELEASED))
UNREACHABLE, CONNECTING = Remote(Reachability.UNREACHABLE), Remote(Reachability.CONNECTING)
GONE = {"job": None, "demand": None}
USER_SUSPENDED = values.job(suspend=True, metadata={"annotations": {keys.ATTEMPT: "a1"}})


def settle(workload, now=NOW, **seen):
    defaults = {"job": values.job(), "object": showing("a1"), "demand": PENDING.demand, "route": Route("cq")}
    observation = Observation(**(defaults | seen))
    for _ in range(10):
        following = step(workload, observation, now)
        if following == workload or following.closed:
            return following
        workload = following
    pytest.fail("the record never settles")


# The start, what is seen; then the state, whether quota is held, and the attempt's outcome.
CASES = {
    "released once created and recorded": (ADMITTED, {"remote": CREATED}, ("running", True, None)),
    "not released before it is created": (ADMITTED, {"remote": connected()}, ("admitted", True, None)),
    "not released before the Workload shows it": (
        ADMITTED,
        {"remote": CREATED, "object": values.workload_object()},
        ("admitted", True, None),
    ),
    "not released while the Workload shows an earlier attempt": (
        ADMITTED,
        {"remote": CREATED, "object": showing("a0")},
        ("admitted", True, None),
    ),
    "an unreleased attempt leaves an unreachable worker": (
        ADMITTED,
        {"remote": UNREACHABLE},
        ("pending", False, "refused"),
    ),
    "a refused attempt queues again": (
        ADMITTED,
        {"remote": connected(refusal=Rejection("no"))},
        ("pending", False, "refused"),
    ),
    "a job that the worker started by itself is stopped": (
        ADMITTED,
        {"remote": connected(values.job())},
        ("stopping", True, None),
    ),
    "an unreleased attempt whose release may have been lost stays": (
        ADMITTED,
        {"remote": replace(UNREACHABLE, in_doubt=True)},
        ("admitted", True, None),
    ),
    "a lost worker's job queues again": (RUNNING, {"remote": away(OutageState.LOST)}, ("pending", False, "lost")),
    "unless its policy is Wait": (
        RUNNING,
        {"remote": away(OutageState.LOST), "on_lost": "Wait"},
        ("running", True, None),
    ),
    "or the brake holds it": (RUNNING, {"remote": away(OutageState.HELD)}, ("running", True, None)),
    "an operator's word beats Wait": (
        STOPPING,
        {"remote": away(OutageState.FORGOTTEN), "on_lost": "Wait"},
        ("pending", False, "evicted"),
    ),
    "a result that only the manager still has counts": (
        RUNNING,
        {"remote": connected(), "job": ended("Complete").job},
        ("succeeded", False, "succeeded"),
    ),
    "unreachable is not gone": (RUNNING, {"remote": UNREACHABLE}, ("running", True, None)),
    "not yet listed is not gone": (RUNNING, {"remote": CONNECTING}, ("running", True, None)),
    "gone from a listed worker is lost": (RUNNING, {"remote": connected()}, ("pending", False, "lost")),
    "a lost job's pods keep its quota": (RUNNING, {"remote": connected(pods=1)}, ("stopping", True, None)),
    "success": (RUNNING, {"remote": ended("Complete")}, ("succeeded", False, "succeeded")),
    "failure": (RUNNING, {"remote": ended("Failed")}, ("failed", False, "failed")),
    "about to fail is not failed": (RUNNING, {"remote": ended("FailureTarget")}, ("running", True, None)),
    "a user's suspension stops it": (RUNNING, {"remote": ALIVE, "job": USER_SUSPENDED}, ("stopping", True, None)),
    "not yet unsuspended by the hub is no suspension": (
        RUNNING,
        {"remote": ALIVE, "job": values.job(suspend=True)},
        ("running", True, None),
    ),
    "a missing queue stops nothing": (
        RUNNING,
        {"remote": ALIVE, "route": Route(obstacle=Cause(Reason.LOCAL_QUEUE_NOT_FOUND, ""))},
        ("running", True, None),
    ),
    "a drain stops it": (RUNNING, {"remote": ALIVE, "route": Route("cq", DRAIN, DRAIN)}, ("stopping", True, None)),
    "an eviction waits for an unreachable worker": (STOPPING, {"remote": UNREACHABLE}, ("stopping", True, None)),
    "a deleted job does not": (RUNNING, {"remote": UNREACHABLE, **GONE}, ("deleted", False, "deleted")),
    "success during an eviction counts": (STOPPING, {"remote": ended("Complete")}, ("succeeded", False, "succeeded")),
    "a failure caused by the eviction does not": (
        STOPPING,
        {"remote": ended("Failed", metadata=DELETING)},
        ("stopping", True, None),
    ),
    "stopped and queued again": (STOPPING, {"remote": connected()}, ("pending", False, "evicted")),
}


@pytest.mark.parametrize(("start", "seen", "expected"), CASES.values(), ids=CASES)
def test_what_is_observed_settles_the_state_the_quota_and_the_outcome(start, seen, expected):
    result = settle(start, **seen)
    assert (result.state, result.reservation is not None, result.attempt.outcome) == expected


def test_a_result_is_stored_and_the_record_stays_open_until_the_clusters_show_it():
    done = settle(RUNNING, remote=ended("Complete"))
    assert done.final_status == {"conditions": job_conditions("Complete")}
    mirrored = {"job": ended("Complete").job, "object": None}

    assert not settle(done, remote=connected(), object=None).closed
    assert not settle(done, remote=ended("Complete"), **mirrored).closed
    assert settle(done, remote=connected(), **mirrored) == replace(done, phase=replace(done.phase, closed=True))


def test_a_worker_that_keeps_refusing_is_skipped_for_longer_each_time():
    workload, waits = PENDING, []
    for number in range(3):
        workload = admit(workload, Reservation(f"r{number}", "cq", (), NOW), "w1", f"a{number}")
        workload = settle(workload, remote=connected(refusal=Rejection("no")))
        waits.append(wakes_at(workload, Observation(None, None, None), NOW) - NOW)
    assert waits == [timedelta(seconds=seconds) for seconds in (5, 10, 20)]
    assert workload.attempt.number == 3
    assert wakes_at(settle(workload, now=NOW + waits[-1]), Observation(None, None, None), NOW) is None


@pytest.mark.parametrize(
    ("status", "minutes"),
    [
        ({"completionTime": "2026-01-01T00:10:00Z"}, 10),
        ({"completionTime": "2026-01-01T00:59:45Z"}, 60),
        ({"completionTime": "2025-01-01T00:00:00Z"}, 0),
        ({"completionTime": "soon"}, 60),
        ({}, 60),
    ],
)
def test_an_attempt_that_finished_during_an_outage_ends_when_its_job_says(status, minutes):
    unseen = settle(RUNNING, NOW + timedelta(minutes=5), remote=UNREACHABLE)
    job = values.job({"conditions": job_conditions("Complete"), **status}, RELEASED)
    attempt = settle(unseen, NOW + timedelta(hours=1), remote=connected(job)).attempt
    assert (attempt.ended_at, attempt.unseen_since) == (NOW + timedelta(minutes=minutes), None)


def test_the_time_of_an_outage_stays_lost_if_the_worker_returns_without_the_job():
    unseen = settle(RUNNING, remote=UNREACHABLE)
    assert settle(unseen, NOW + timedelta(hours=1), remote=ALIVE).attempt.unseen_since is None
    attempt = settle(unseen, NOW + timedelta(hours=1), remote=connected()).attempt
    assert (attempt.outcome, attempt.unseen_since) == (Outcome.LOST, NOW)
