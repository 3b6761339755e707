from dataclasses import replace

import pytest

from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Nomination, Reservation, Search, State
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions import moves
from hub.scheduling.cache.queue_usage import UsageByQueue
from hub.scheduling.config.policy import READY, ClusterQueue
from hub.scheduling.reporting.gauges import cluster_queue_samples, local_queue_samples
from tests.support.objects import values
from tests.support.objects.values import NOW

RESERVATION = Reservation("r", "cq", (), NOW, "multikueue")
WAITING = [
    values.record(reason, state=state, cause=Cause(reason, ""))
    for state, reason in (
        (State.PENDING, Reason.QUEUED),
        (State.PENDING, Reason.NO_QUOTA),
        (State.PENDING, Reason.PREEMPTING),
        (State.PENDING, Reason.AWAITING_EVICTIONS),
        (State.INADMISSIBLE, Reason.NAMESPACE_NOT_SELECTED),
        (State.SUSPENDED, Reason.ADMISSION_GATED),
    )
]
SEARCHING = moves.reserve(values.record(), RESERVATION, ())
ADMITTED = moves.admit(values.record(), RESERVATION, "w1", "a1")


def usage_of(*workloads):
    usage = UsageByQueue()
    usage.recount(workloads)
    return usage.of(Key("", "cq"))


def series(samples, name, *labels):
    return {"/".join(each.labels[label] for label in labels): each.value for each in samples if each.name == name}


@pytest.mark.parametrize(("strict", "active", "inadmissible"), [(False, 3, 2), (True, 4, 1)])
def test_a_preemptor_and_a_blocked_strict_head_are_active(strict, active, inadmissible):
    queue, usage = ClusterQueue("cq", strict=strict), usage_of(*WAITING)
    local = local_queue_samples(Key("ns", "queue"), queue, READY, {}, usage, 0)
    for samples in (cluster_queue_samples(queue, usage, 0), local):
        assert series(samples, "pending_workloads", "status") == {"active": active, "inadmissible": inadmissible}


def test_unadmitted_workloads_are_counted_by_kueues_reasons():
    samples = list(cluster_queue_samples(ClusterQueue("cq"), usage_of(*WAITING, SEARCHING, ADMITTED), 0))
    assert series(samples, "unadmitted_workloads", "reason", "underlying_cause") == {
        "NoReservation/PendingEvaluation": 1,
        "NoReservation/WaitingForQuota": 1,
        "NoReservation/WaitingForPreemptedWorkloads": 2,
        "NoReservation/Misconfigured": 1,
        "NoReservation/AdmissionGated": 1,
        "UnsatisfiedAdmissionChecks/": 1,
    }
    assert series(samples, "admission_cycle_preemption_skips") == {"": 1}


@pytest.mark.parametrize(("queue", "count"), [(ClusterQueue("cq"), 1), (None, 0)])
def test_a_local_queue_holds_nothing_once_its_cluster_queue_is_gone(queue, count):
    samples = list(local_queue_samples(Key("ns", "queue"), queue, READY, {}, usage_of(ADMITTED), 0))
    assert series(samples, "admitted_active_workloads") == series(samples, "reserving_active_workloads") == {"": count}


def test_a_workload_is_dispatched_once_to_each_worker_and_admitted_on_one():
    def counted(old, new):
        change = WorkloadChange(old, new, NOW)
        return change.dispatched_to, change.admitted_on

    nominations = tuple(Nomination(f"n-{worker}", worker, NOW, False) for worker in ("w1", "w2"))
    nominated = moves.with_search(SEARCHING, Search(NOW, nominations))
    assert counted(SEARCHING, nominated) == (["w1", "w2"], None)
    assert counted(nominated, moves.admit(nominated, RESERVATION, "w2", "n-w2")) == ([], "w2")
    assert counted(values.record(), ADMITTED) == (["w1"], "w1")
    assert counted(ADMITTED, replace(ADMITTED, cause=Cause(Reason.WORKER_UNREACHABLE, ""))) == ([], None)
