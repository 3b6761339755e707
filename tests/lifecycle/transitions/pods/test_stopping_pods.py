import pytest

from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome
from hub.lifecycle.transitions.moves import evict
from hub.lifecycle.transitions.pods.stopping_pods import FOREGROUND
from tests.support.objects.pods import Run, at, pod, stamp

STOPPED = 100
STOPPING, STUCK = ("stopping", "InClusterQueue"), ("stopping", "PodStuck")
KEEP = ["example.com/keep"]


def preempted(on_lost="Requeue"):
    run = Run(2, on_lost)
    run.workload = evict(
        run.workload, Eviction(Outcome.PREEMPTED, Cause(Reason.IN_CLUSTER_QUEUE, "Preempted")), at(STOPPED)
    )
    run.job_metadata |= {"deletionTimestamp": stamp(STOPPED), "finalizers": [FOREGROUND]}
    return run


@pytest.mark.parametrize("fields", [{"phase": "Failed"}, {"phase": "Pending", "node": None}], ids=["ended", "no node"])
def test_R_10_it_is_over_once_no_pod_can_run_and_no_more_have_come(fields):
    run, kept = preempted(), pod("kept", deleted=STOPPED, finalizers=KEEP, **fields)
    assert run.see(120, kept, pod("saving", deleted=STOPPED)) == STOPPING
    assert (run.see(125, kept, quiet_since=125), run.next_wake) == (STOPPING, 130)
    assert run.see(130, kept, quiet_since=125) == ("pending", "Queued")
    assert run.workload.attempt.message.endswith("kept by the finalizer example.com/keep on pod kept")


@pytest.mark.parametrize(("on_lost", "later"), [("Requeue", ("pending", "Queued")), ("Wait", STUCK)])
def test_R_11_a_pod_is_stuck_only_after_its_grace_period_and_given_up_only_under_requeue(on_lost, later):
    run, dead = preempted(on_lost), pod(deleted=STOPPED)
    assert (run.see(139, dead), run.next_wake, run.see(140, dead)) == (STOPPING, 140, STUCK)
    assert (
        "Pod pod on node node1" in run.workload.cause.message
        and "`hub forget train -n ns`" in run.workload.cause.message
    )
    assert (run.see(140 + 899, dead), run.see(140 + 900, dead)) == (STUCK, later)


def test_a_workers_clock_that_is_behind_does_not_shorten_the_grace_period():
    assert preempted().see(139, pod(deleted=STOPPED - 3600)) == STOPPING


def test_a_pod_that_nobody_has_deleted_is_never_given_up_by_time_and_the_way_out_is_named():
    run = preempted()
    assert run.see(STOPPED + 86400, pod()) == ("stopping", "StopOverdue")
    assert "`hub forget train -n ns` gives it up" in run.workload.cause.message
