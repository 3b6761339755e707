"""A running job, and what becomes of the ResourceClaimTemplate that it was charged by."""

from dataclasses import replace

import pytest

from hub.api import keys
from hub.lifecycle.model.records import MANAGER, AssignedPodSet, Reservation
from hub.lifecycle.transitions.evictions import reason_to_stop
from hub.lifecycle.transitions.moves import admit, release
from hub.lifecycle.transitions.observation import Observation, Remote, Route
from tests.support.objects import values
from tests.support.objects.devices import CLASS_PREFIX

REFUSED = None


def demand(devices):
    if devices is REFUSED:
        return replace(values.record().demand, pod_sets=())
    return values.record("train", values.pods(cpu=1, **({f"{CLASS_PREFIX}gpu": devices} if devices else {}))).demand


@pytest.mark.parametrize(
    ("worker", "before", "now", "is_evicted"),
    [
        (MANAGER, 1, 2, True),
        (MANAGER, 2, 1, False),
        (MANAGER, 1, REFUSED, False),
        (MANAGER, 0, 2, False),
        (MANAGER, REFUSED, 2, False),
        ("w1", 1, 2, False),
        ("w1", 1, REFUSED, False),
        ("w1", REFUSED, 2, False),
    ],
)
def test_P5_only_a_job_on_the_manager_whose_template_has_grown_is_evicted(worker, before, now, is_evicted):
    reservation = Reservation("r1", "cq", (AssignedPodSet("main", 1, ()),), values.NOW)
    admitted = admit(values.record(demand=demand(before)), reservation, worker, "a1")
    running = release(admitted, admitted.attempt, values.NOW)
    job = values.job(metadata={"annotations": {keys.ATTEMPT: "a1"}})
    eviction = reason_to_stop(running, Observation(job, None, demand(now), Route("cq"), Remote()), values.NOW)
    assert (eviction is not None) == is_evicted
