import pytest

from hub.api.preemption_messages import AWAITS_VICTIMS
from hub.api.resources import WORKLOADS
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.offers.worker_limits import closed_message
from tests.support.objects import manifests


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


def test_the_sentences_that_released_hubs_and_commands_read_are_unchanged():
    assert AWAITS_VICTIMS == "It needs quota or room that stopping workloads still hold"
    assert closed_message("it is cordoned", 3, None) == "It gets no new jobs, since it is cordoned; 3 are left"
