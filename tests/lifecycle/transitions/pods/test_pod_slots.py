"""Groups of Pods, in cases that take a kubelet's timing or Kubernetes' own controllers to bring about."""

from dataclasses import replace
from itertools import count

import pytest

from hub.api import keys
from hub.api.resources import Key
from hub.controllers.state.queued_pods import QueuedPods
from hub.jobs.dependencies import Dependencies
from hub.jobs.pod_groups.member import Member
from hub.jobs.pod_groups.mirror import mirrored_status
from hub.jobs.pod_groups.pod_job import on_the_manager
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.records import MANAGER, AssignedPodSet, Reservation, State
from hub.lifecycle.transitions import moves
from hub.lifecycle.transitions.evictions import reason_to_stop
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote, Route
from hub.lifecycle.transitions.pods import pod_slots
from hub.lifecycle.transitions.state_machine import step
from hub.scheduling.config.demand import Priorities, demand_of
from tests.support.fleets import queued_pods
from tests.support.objects import manifests, values
from tests.support.objects.values import NOW

RULES = RequestRules()
GROUP = Key("ns", "group")
_versions = count(1)


def pod(name, phase="Pending", *, size=2, started=None, grace=None, held=True, remote=False, notes=(), **status):
    """`started` is the group's UID, and `grace` that of the Pod's deletion."""
    annotations = {keys.POD_GROUP_COUNT: str(size), keys.ROLE_HASH: "role", **dict(notes)}
    annotations |= {keys.ATTEMPT: "a1", keys.GROUP_UID: started} if started else {}
    labels = {keys.POD_GROUP_NAME: "group", keys.MANAGED: "true"}
    where = {"schedulerName": keys.WORKER_SCHEDULER} if remote else {"nodeName": "node"} if started else {}
    metadata = {"resourceVersion": str(next(_versions)), "finalizers": [keys.MANAGED] * held}
    if grace is not None:
        metadata |= {"deletionTimestamp": NOW.isoformat(), "deletionGracePeriodSeconds": grace}
    manifest = queued_pods.pod(name, "ns", labels=labels, annotations=annotations, **where)
    return manifests.as_stored(manifest, **metadata) | {"status": {"phase": phase, **status}}


def group(*pods):
    return on_the_manager([Member.of(each) for each in pods], "uid")


def waiting(job):
    demand, problem = demand_of(job, None, Priorities(), RULES)
    assert problem is None
    return replace(values.record("group", job_kind="Pod"), demand=demand)


def running(worker=MANAGER):
    reservation = Reservation("r1", "cq", (AssignedPodSet("role", 2, ()),), NOW)
    admitted = moves.admit(waiting(group(pod("a"), pod("b"))), reservation, worker, "a1")
    return moves.release(admitted, admitted.attempt, NOW)


def watching(*pods):
    cache = QueuedPods(None, lambda key: None, lambda key: None)
    for each in pods:
        cache.informer.wrote(each)
        cache.jobs(GROUP)
    (job,) = cache.jobs(GROUP)
    return job


def test_a_group_that_takes_a_finished_groups_name_stays_apart_from_it_once_it_starts():
    finished = [pod(name, "Succeeded", started="uid-a", held=False) for name in "ab"]
    job = watching(*finished, pod("c"), pod("d"), pod("c", started="uid-c"))
    assert (job.meta.uid, [each.meta.name for each in job.members], job.result) == ("uid-c", ["c", "d"], None)


def test_a_group_keeps_its_result_while_its_pods_are_let_go_one_by_one():
    assert watching(pod("a", "Succeeded", started="u", held=False), pod("b", "Succeeded", started="u")).result.succeeded


def test_a_success_stands_if_the_pod_is_deleted_within_the_same_second_but_not_if_the_deletion_stopped_it():
    exited = {"containerStatuses": [{"name": "c", "state": {"terminated": {"finishedAt": NOW.isoformat()}}}]}

    def succeeded_after(phase):
        before = pod("a", phase, size=1, started="u", **exited)
        return bool(watching(before, pod("a", "Succeeded", size=1, started="u", grace=0, **exited)).result)

    assert (succeeded_after("Succeeded"), succeeded_after("Running")) == (True, False)


@pytest.mark.parametrize(
    ("phase", "held", "starts"), [("Running", True, []), ("Failed", True, []), ("Failed", False, ["c"])]
)
def test_a_replacement_waits_until_the_hub_has_let_the_deleted_pod_go(phase, held, starts):
    deleted = pod("b", phase, started="uid", grace=0, held=held, remote=True)
    job = group(pod("a", "Running", started="uid", remote=True), deleted, pod("c", remote=True))
    assert [each.meta.name for each in pod_slots.startable(running("w1"), job, RULES)] == starts


def test_a_replacement_for_a_group_of_another_size_waits_with_a_reason_and_gets_no_quota():
    job = group(pod("a", "Succeeded", started="uid"), pod("b", "Failed", started="uid"), pod("c", size=1))
    workload = waiting(job)
    assert (
        "Pod c is for a group of 1, and not of 2" in pod_slots.obstacle(workload, job, workload.demand, RULES).message
    )


def test_a_group_that_has_failed_on_the_manager_can_be_replaced_by_pods_for_workers():
    failed = [pod(name, "Failed", started="uid") for name in "ab"]
    assert (
        pod_slots.reason_to_stop(running("w1"), group(*failed, pod("c", remote=True), pod("d", remote=True)), RULES)
        is None
    )


def test_a_failed_group_keeps_its_quota_until_its_deleted_pods_have_stopped():
    workload, driver = running(), pod("a", "Failed", started="uid", notes={keys.RETRIABLE_IN_GROUP: "false"})

    def state_with(*others):
        seen = Observation(group(driver, *others), None, workload.demand, Route("cq"), Remote(Reachability.CONNECTED))
        return step(workload, seen, NOW).state

    assert (state_with(pod("b", "Running", started="uid", grace=600)), state_with()) == (State.RUNNING, State.FAILED)


def test_a_new_limit_range_does_not_evict_a_group_that_has_lost_a_pod():
    workload, job = running(), group(pod("a", "Running", started="uid"), pod("b", "Failed", started="uid"))
    larger = replace(workload.demand, pod_sets=(values.pods(2, "role", cpu=1, memory="1Gi"),))
    seen = Observation(job, values.workload_object(), larger, Route("cq"), Remote(Reachability.CONNECTED))
    assert reason_to_stop(workload, seen, NOW) is None


def test_the_status_of_a_copy_leaves_the_managers_own_claims_alone():
    claims = [{"name": "gpu", "resourceClaimName": "a-gpu"}]
    status = mirrored_status(pod("a", resourceClaimStatuses=claims), {"phase": "Running", "podIP": "10.0.0.1"})
    assert status == {"phase": "Running", "resourceClaimStatuses": claims}


def test_a_waiting_pod_does_not_wait_for_the_replacement_of_one_that_is_not_to_be_retried():
    last_try = {keys.RETRIABLE_IN_GROUP: "false"}
    assert group(pod("a", "Failed", started="uid", notes=last_try), pod("b", remote=True)).result.succeeded is False
    assert group(pod("a", "Failed", started="uid"), pod("b", remote=True, notes=last_try)).result is None


def test_a_group_waits_for_what_any_of_its_pods_waits_for():
    first, second = {keys.AFTER: "a", keys.HOLD: "false"}, {keys.AFTER: "b", keys.AFTER_ANY: "c", keys.HOLD: "true"}
    job = group(pod("first", notes=first), pod("second", notes=second))
    assert (Dependencies.of(job.meta.annotations).text, job.hold) == ("a,b;c", "true")
