"""What a Workload, its Events and the counts say of an eviction."""

from dataclasses import replace

import pytest

from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER, Eviction, Outcome
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.status.check_entries import reset
from hub.lifecycle.status.notices import workload_notice_of
from hub.lifecycle.transitions import moves
from tests.support.objects import values
from tests.support.objects.shown_workload import ShownWorkload
from tests.support.objects.values import NOW


@pytest.mark.parametrize(("state", "retries"), [("Retry", 3), ("Rejected", 2), ("Ready", None)])
def test_a_check_that_is_reset_keeps_its_wait_and_its_count_unless_it_was_ready(state, retries):
    check = reset({"name": "c", "state": state, "retryCount": 2, "requeueAfterSeconds": 7, "podSetUpdates": [{}]}, NOW)
    assert (check["state"], check["requeueAfterSeconds"], check.get("retryCount")) == ("Pending", 7, retries)
    assert "podSetUpdates" not in check


def test_preemptions_of_all_kinds_are_one_entry_without_an_underlying_cause():
    shown = ShownWorkload()
    counts = {Reason.IN_CLUSTER_QUEUE: 1, Reason.IN_COHORT_RECLAMATION: 2, Reason.PODS_READY_TIMEOUT: 1}
    shown.record = replace(shown.record, evictions=counts)
    assert shown.write().status["schedulingStats"]["evictions"] == [
        {"reason": "PodsReadyTimeout", "underlyingCause": "WaitForStart", "count": 1},
        {"reason": "Preempted", "underlyingCause": "", "count": 3},
    ]


@pytest.mark.parametrize(
    ("reason", "by", "told"),
    [
        (Reason.IN_CLUSTER_QUEUE, "cq", "Preempted"),
        (Reason.REJECTED_BY_CHECK, None, "AdmissionCheckRejected"),
        (Reason.JOB_CHANGED, None, None),
    ],
)
def test_a_workload_gets_one_event_when_it_is_preempted_or_rejected(reason, by, told):
    admitted = ShownWorkload(values.job()).admit(MANAGER).record
    stopping = moves.evict(admitted, Eviction(Outcome.EVICTED, Cause(reason, ""), by=by), NOW)
    notice = workload_notice_of(WorkloadChange(admitted, stopping, NOW))
    assert (notice and notice.reason) == told
    assert workload_notice_of(WorkloadChange(stopping, moves.free_quota(stopping, stopping.eviction, NOW), NOW)) is None
