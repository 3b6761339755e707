from dataclasses import replace

import pytest

from hub.jobs.pods.claims import resource_of
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation
from hub.lifecycle.model.usage import requests_of
from tests.support.objects.values import NOW, pods, record

CLAIMED = resource_of("gpu.nvidia.com")


@pytest.mark.parametrize(
    ("charged_as", "flavor"),
    [({"example.com/gpu": "a100"}, "a100"), ({"example.com/gpu": "a100", "example.com/nic": "fast"}, None), ({}, None)],
)
def test_claimed_devices_have_the_flavor_of_the_quota_that_they_are_charged_to(charged_as, flavor):
    charges = (("cpu", 1000), *((resource, 2000) for resource in charged_as))
    pod_set = replace(pods(3), requests=(("cpu", 1000), (CLAIMED, 2000)), charges=charges)
    flavors = {"cpu": "plain"} | charged_as
    assignment = AssignedPodSet("main", 3, tuple(Charge(flavors[resource], resource, 3 * n) for resource, n in charges))
    assert requests_of(record("train", pod_set, reservation=Reservation("id", "cq", (assignment,), NOW))) == [
        {"flavor": "plain", "resource": "cpu", "amount": 3000},
        {"flavor": flavor, "resource": CLAIMED, "amount": 6000},
    ]
