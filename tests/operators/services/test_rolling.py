"""Deployments and StatefulSets on every kind of worker. tests/services has the rest."""

import pytest

from hub.api.resources import DEPLOYMENTS, PODS, STATEFUL_SETS
from tests.support.objects.services import Service
from tests.support.waiting import eventually


@pytest.mark.parametrize("resource", [DEPLOYMENTS, STATEFUL_SETS], ids=lambda each: each.kind)
def test_it_rolls_and_leaves_nothing_behind(fleet, team, place, resource):
    service = Service(fleet, team, resource)
    service.create(3)
    service.until(3)
    service.roll()
    service.until(3, release="2")
    eventually(
        lambda: [pod["metadata"]["annotations"].get("release") for pod in place.list(PODS, team.name)] == ["2"] * 3
    )
    service.scale(0)
    eventually(lambda: not (service.pods() or service.workloads() or team.remote(PODS)))
