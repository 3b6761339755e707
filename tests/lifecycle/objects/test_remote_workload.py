import pytest

from hub.api.resources import WORKLOADS
from hub.lifecycle.model.causes import AWAITS_VICTIMS
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from tests.support import manifests


@pytest.mark.parametrize(
    ("message", "preempting"),
    [
        ("insufficient unused quota for cpu. Pending the preemption of 1 workload(s)", True),
        (f"{AWAITS_VICTIMS}: 2 of them", True),
        (f"It is behind team/other in a StrictFIFO queue: {AWAITS_VICTIMS}: 2 of them", False),
        ("insufficient unused quota for cpu", False),
    ],
)
def test_a_copy_is_preempting_only_if_the_victims_are_its_own(message, preempting):
    waiting = {"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": message}
    shown = {"apiVersion": WORKLOADS.api_version, "status": {"conditions": [waiting]}}
    assert RemoteWorkload.of(manifests.as_stored(manifests.workload("copy")) | shown).preempting is preempting
