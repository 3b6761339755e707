"""What admins and other controllers can do to a workload, and what its Workload then shows."""

from dataclasses import replace

import pytest

from hub.api import keys
from hub.api.resources import Key
from hub.api.v1beta2.queues import LocalQueueSpec
from hub.jobs.remote.remote_job import remote_job
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER, Eviction, Outcome
from hub.lifecycle.objects.remote_workload import workload_copy
from hub.lifecycle.status.workload_spec import gate_changes, workload_manifest
from hub.lifecycle.transitions import moves
from hub.lifecycle.transitions.deadlines import wakes_at
from hub.scheduling.config.policy import TERMINATING, ClusterQueue, Policy
from hub.scheduling.config.routing import route, withdrawal_of
from tests.support.objects import values
from tests.support.objects.shown_workload import ShownWorkload

OWNER = {"apiVersion": "example.com/v1", "kind": "Pipeline", "name": "p", "uid": "uid-p"}
PREEMPTED = Eviction(Outcome.PREEMPTED, Cause(Reason.IN_CLUSTER_QUEUE, "preempted"), by="cq")
GATED = {"annotations": {keys.ADMISSION_GATED_BY: "example.com/a,example.com/b"}}


def job(**metadata):
    return values.job(suspend=True, metadata=metadata)


def queues(local="None", **cluster):
    entrance = {
        Key("ns", "queue"): LocalQueueSpec.model_validate({"clusterQueue": "cq", "stopPolicy": local or "None"})
    }
    return Policy({"cq": ClusterQueue("cq", **cluster)}, entrance if local else {})


CLOSED = {
    "a ClusterQueue on hold": queues(stop_policy="Hold"),
    "a ClusterQueue that drains": queues(stop_policy="HoldAndDrain"),
    "a ClusterQueue that is being deleted": queues(active=TERMINATING),
    "a ClusterQueue that is gone": replace(queues(), cluster_queues={}),
    "a LocalQueue on hold": queues("Hold"),
    "a LocalQueue that is gone": queues(None),
}
UNADMITTED = {
    "a job": lambda: ShownWorkload(job(), ("first", "second")),
    "no job": lambda: ShownWorkload(None, ("first", "second")),
    "a job that looks for a worker": lambda: ShownWorkload(job(), ("first",), "multikueue"),
}


@pytest.mark.parametrize("policy", CLOSED.values(), ids=CLOSED)
@pytest.mark.parametrize("make", UNADMITTED.values(), ids=UNADMITTED)
def test_S_8_a_closed_queue_takes_back_a_reservation_and_evicts_nothing(make, policy):
    shown = make().reserve().settle().set_check("first", "Ready").settle()
    assert (shown.record.state, withdrawal_of(queues(), shown.record)) == ("reserved", None)
    obstacle = route(policy, Key("ns", "queue"), {}, None).obstacle or Cause(Reason.CLUSTER_QUEUE_INACTIVE, "")

    shown.settle(withdrawal=withdrawal_of(policy, shown.record), obstacle=obstacle)

    assert (shown.record.state, shown.record.reservation, shown.record.evictions) == ("inadmissible", None, {})
    assert (shown.condition("QuotaReserved"), shown.condition("Evicted")) == (("False", "Inadmissible"), None)
    assert ("admission" in shown.status, shown.check("first")["state"]) == (False, "Pending")


@pytest.mark.parametrize("policy", CLOSED.values(), ids=CLOSED)
def test_S_8_what_is_admitted_keeps_its_reservation(policy):
    assert withdrawal_of(policy, ShownWorkload().admit().record) is None


def preempted(**metadata):
    shown = ShownWorkload(checks=("check",), **metadata).reserve().settle().set_check("check", "Ready").settle()
    shown.record = moves.evict(shown.record, PREEMPTED, shown.now)
    return shown


@pytest.mark.parametrize("owner", [OWNER, OWNER | {"controller": True}], ids=["an owner", "a controller"])
def test_S_9_an_evicted_workload_keeps_its_quota_until_its_owner_clears_the_admission(owner):
    shown = preempted(ownerReferences=[owner]).settle().settle(60)
    assert (shown.record.state, bool(shown.record.reservation)) == ("stopping", True)
    assert ("admission" in shown.status, shown.condition("Evicted")) == (True, ("True", "Preempted"))

    del shown.status["admission"]
    assert "admission" not in shown.write().status
    assert (shown.settle().record.state, shown.check("check")["state"]) == ("pending", "Pending")


def test_S_9_an_owner_is_given_up_after_a_time_that_runs_from_when_it_was_told():
    shown = preempted(ownerReferences=[OWNER]).settle(after_seconds=3600).settle(120)
    assert shown.record.cause.reason is Reason.STOP_OVERDUE
    assert (wakes_at(shown.record, shown.seen, shown.now) - shown.now).total_seconds() == 780
    assert shown.settle(779).record.reservation
    assert (shown.settle(1).record.state, "admission" in shown.status) == ("pending", False)


def test_S_9_nobody_is_waited_for_without_an_owner_or_before_admission():
    assert preempted().settle().record.state == "pending"
    reserved = ShownWorkload(checks=("check",), ownerReferences=[OWNER]).reserve().settle()
    assert reserved.set_check("check", "Retry").settle().record.state == "pending"


HOLDERS = {
    "on the manager": lambda: ShownWorkload(job()).admit(MANAGER),
    "on a worker": lambda: ShownWorkload(job(), multikueue="multikueue").admit("w1"),
    "without a job": lambda: ShownWorkload().admit(),
    "awaiting a check": lambda: ShownWorkload(job(), ("check",)).reserve(),
}


@pytest.mark.parametrize("make", HOLDERS.values(), ids=HOLDERS)
def test_S_10_another_controllers_eviction_is_obeyed_once_and_keeps_its_reason(make):
    shown = make().settle().set_condition("Evicted", "Maintenance").settle(1)
    assert (shown.record.state, shown.condition("Evicted")) == ("pending", ("True", "Maintenance"))
    assert shown.record.eviction.cause.message == "Another controller evicted it as Maintenance: said by another"

    assert shown.reserve().settle().record.reservation
    assert (shown.record.evictions, shown.condition("Evicted")[0]) == ({Reason.EVICTED_ON_MANAGER: 1}, "False")


def test_S_10_it_does_not_queue_again_while_that_eviction_is_unanswered():
    shown = ShownWorkload(job()).admit(MANAGER).settle().set_condition("Evicted", "Maintenance")
    assert shown.decide().record.state == "stopping"


def test_S_10_an_eviction_counts_although_the_owner_has_cleared_the_admission_already():
    shown = ShownWorkload(ownerReferences=[OWNER]).admit().settle().settle(5).set_condition("Evicted", "Maintenance")
    del shown.status["admission"]
    assert (shown.settle().record.state, "admission" in shown.status) == ("pending", False)


def test_S_10_the_hubs_own_earlier_eviction_is_not_taken_for_anothers():
    shown = ShownWorkload(job()).admit(MANAGER).settle()
    shown.record = moves.evict(shown.record, PREEMPTED, shown.now)
    assert shown.write().decide().admit(MANAGER).decide().record.state == "running"


@pytest.mark.parametrize("worker", ["w1", None], ids=["placed", "searching"])
@pytest.mark.parametrize(
    ("state", "expected"),
    [("Rejected", ("suspended", Reason.REJECTED_BY_CHECK)), ("Retry", ("pending", Reason.RETRY_BY_CHECK))],
)
def test_S_10_a_multikueue_check_that_another_controller_fails_is_obeyed(worker, state, expected):
    shown = ShownWorkload(job(), multikueue="multikueue")
    (shown.admit(worker) if worker else shown.reserve()).settle().set_check("multikueue", state).settle()
    assert (shown.record.state, shown.record.eviction.cause.reason) == expected
    assert shown.check("multikueue")["state"] == "Pending"


@pytest.mark.parametrize("make", [lambda: ShownWorkload(job(**GATED)), lambda: ShownWorkload(**GATED)])
def test_S_11_a_gated_workload_stays_out_of_its_queue_until_the_gates_are_gone(make):
    shown = make().settle()
    assert (shown.record.state, shown.condition("QuotaReserved")) == ("suspended", ("False", "AdmissionGated"))
    assert shown.record.cause.message == "Admission is gated by: example.com/a,example.com/b"

    shown.job, shown.metadata = shown.job and job(), {}
    assert shown.settle().record.state == "pending"


def test_S_11_a_gated_job_does_not_start_on_a_prebuilt_workloads_quota():
    shown = ShownWorkload().admit().settle()
    shown.job = job(labels={keys.PREBUILT_WORKLOAD: "train"}, **GATED)
    shown.record = replace(shown.record, job_kind="Job")
    assert (shown.settle().record.cause.reason, shown.record.attempt) == (Reason.ADMISSION_GATED, None)


def test_S_11_the_workload_follows_its_jobs_gates_and_a_workers_copy_has_none():
    record, gated = values.record(), values.workload_object(metadata=GATED)
    assert workload_manifest(record, job(**GATED))["metadata"]["annotations"] == GATED["annotations"]
    assert gate_changes(job(**GATED), gated) == {}
    assert gate_changes(job(), gated) == {"metadata": {"annotations": {keys.ADMISSION_GATED_BY: None}}}
    copy = workload_copy(gated.meta, record.demand, job().kind, remote_job(job(), "origin", "a1", {}))
    assert copy["metadata"]["annotations"] == {}


def test_a_namespace_that_the_queue_does_not_select_is_pending():
    shown = ShownWorkload(job()).settle(obstacle=Cause(Reason.NAMESPACE_NOT_SELECTED, ""))
    assert shown.condition("QuotaReserved") == ("False", "Pending")


@pytest.mark.parametrize("owners", [[OWNER], []], ids=["owned", "without an owner"])
def test_an_admission_that_is_written_only_after_the_eviction_is_not_taken_for_anothers(owners):
    shown = ShownWorkload(ownerReferences=owners).settle().admit()
    before, in_flight = shown.status, shown.write().status
    shown.status, shown.record = before, moves.evict(shown.record, PREEMPTED, shown.now)
    assert shown.decide().record.state == "stopping"

    shown.status = in_flight
    assert shown.decide().record.state == "stopping"
    assert shown.settle().condition("Evicted") == ("True", "Preempted")


def test_one_that_is_evicted_before_its_admission_is_written_waits_for_no_owner():
    shown = ShownWorkload(ownerReferences=[OWNER]).settle().admit()
    shown.record = moves.evict(shown.record, PREEMPTED, shown.now)
    assert (shown.settle().record.state, "admission" in shown.status) == ("pending", False)
