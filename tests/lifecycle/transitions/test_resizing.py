"""A running elastic job of 1 GPU for each pod, whose owner asks for another size."""

from dataclasses import replace
from datetime import timedelta

import pytest

from hub.api import keys
from hub.api.resources import WORKLOADS
from hub.jobs import elastic
from hub.lifecycle.model import usage
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER, AssignedPodSet, Charge, Growth, Reservation, State, Timing
from hub.lifecycle.model.topology import TopologyAssignment
from hub.lifecycle.objects.attempt_pods import AttemptPod, PodReport
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.transitions import moves, resizing
from hub.lifecycle.transitions.observation import Observation, Reachability, Remote, Route
from hub.lifecycle.transitions.state_machine import step
from hub.scheduling.decisions import records_after, to_apply
from tests.scheduling.small_fleet import SmallFleet, hosts, queue
from tests.support.objects import manifests, values
from tests.support.objects.values import GPU, NOW, pods

GATED = {"schedulingGates": [{"name": elastic.GATE}]}
POD = AttemptPod.of(
    manifests.as_stored({"metadata": {"name": "pod", "labels": {keys.ATTEMPT: "a1"}}, "spec": {"containers": []}})
)


def running(size, worker="w", *, queued=False, **assigned):
    assignment = AssignedPodSet("main", size, (Charge("plain", GPU, size * 1000),), **assigned)
    record = values.record("train", pods(size, gpu=1), timing=Timing(pods_ready=True, readiness_changed_at=NOW))
    admitted = moves.admit(record, Reservation("r1", "cq", (assignment,), NOW, "check", admitted_at=NOW), worker, "a1")
    return moves.release(admitted, replace(admitted.attempt, queued=queued), NOW)


def copy(size, shrunk_for=0, **spec):
    marks = {keys.RELEASED: "true", keys.SHRUNK_FOR: str(shrunk_for)}
    return values.job({"ready": size}, {"annotations": marks}, parallelism=size, **spec)


def on_worker(size, live=None, shrunk_for=0, **fields):
    live = size if live is None else live
    defaults = {"job": copy(size, shrunk_for), "pods": live, "pod_report": PodReport(NOW, (POD,) * live, made=live)}
    return Remote(Reachability.CONNECTED, **defaults | fields)


def in_a_queue(size, admitted, *conditions, is_slice=True, gates=GATED, **fields):
    holding = (
        {"type": type_, "status": "True", "lastTransitionTime": NOW.isoformat()}
        for type_ in ("QuotaReserved", "Admitted")
    )
    manifest = manifests.workload("train", podSets=[{"name": "main", "count": admitted}])
    manifest = manifests.as_stored(manifest, annotations={keys.SLICE_OF: "train"} if is_slice else {})
    shown = {"apiVersion": WORKLOADS.api_version, "status": {"conditions": [*holding, *conditions]}}
    there = {"job": copy(size, pod=gates), "queued": True, "remote_workload": RemoteWorkload.of(manifest | shown)}
    return on_worker(size, **there | fields)


def seeing(workload, asked, remote, generation=2, pod_set="main", **route):
    marks = {"annotations": {keys.ELASTIC_JOB: "true", keys.ATTEMPT: "a1"}, "generation": generation}
    demand = replace(workload.demand, pod_sets=(pods(asked, pod_set, gpu=1),))
    activity = remote.job and remote.job.activity()
    return Observation(
        values.job(metadata=marks, parallelism=asked), None, demand, Route("cq", **route), remote, activity
    )


def settle(workload, *seen, now=NOW, **options):
    observation = seeing(workload, *seen, **options)
    for _ in range(10):
        if (following := step(workload, observation, now)) == workload or following.state is State.STOPPING:
            return following
        workload = following
    pytest.fail("the record never settles")


def granted(workload, now=NOW):
    """As if the scheduler had admitted its growth."""
    growth = moves.pending_growth(workload)
    more = tuple(AssignedPodSet(each.name, each.count, ()) for each in growth.demand.pod_sets)
    return resizing.with_decision(workload, moves.admit(growth, Reservation("r2", "cq", more, now), "w", "a2"), now)


def charged(workload):
    (assignment,) = workload.reservation.assignments
    return assignment.count, assignment.charges[0].amount // 1000


IN_A_RACK = TopologyAssignment(("rack",), ((("a",), 2),))
HINDRANCES = {
    "its pod sets are no longer the same": (running(2), on_worker(2), {"pod_set": "other"}),
    "its pods are placed in a Topology": (running(2, topology=IN_A_RACK), on_worker(2), {}),
    "more pods have to pass the admission checks": (running(2), on_worker(2), {"checks": ("provision",)}),
    "it was started without gates": (running(2, MANAGER), Remote(Reachability.CONNECTED), {}),
    "the hub may not patch it": (running(2), on_worker(2, can_release=False), {}),
    "watch its pods on worker w": (running(2), on_worker(2, pod_report=None), {}),
    "its copy on worker w cannot take that size": (running(2), on_worker(2, job=values.job(suspend=True)), {}),
    "the queue of worker w did not start it as an elastic job": (
        running(2, queued=True),
        in_a_queue(2, 2, gates={}),
        {},
    ),
    "did not start it as an elastic job": (running(2, queued=True), in_a_queue(2, 2, is_slice=False), {}),
}


@pytest.mark.parametrize("why", HINDRANCES)
def test_a_job_that_cannot_be_resized_starts_again_and_is_told_why(why):
    workload, remote, options = HINDRANCES[why]
    stopped = settle(workload, 3, remote, **options)
    assert (stopped.state, stopped.eviction.cause.reason) == (State.STOPPING, Reason.JOB_CHANGED)
    assert why in stopped.eviction.cause.message


def test_a_growth_that_has_quota_and_can_no_longer_reach_the_copy_does_not_wait_for_ever():
    grown = granted(settle(running(2), 3, on_worker(2)))
    assert settle(grown, 3, on_worker(2)).state is State.RUNNING
    assert "may not patch" in settle(grown, 3, on_worker(2, can_release=False)).eviction.cause.message


def test_admission_checks_do_not_hinder_a_shrink():
    assert resizing.told_sizes(settle(running(2), 1, on_worker(2), checks=("provision",))) == {"main": 1}


def test_nothing_is_decided_against_a_job_whose_worker_cannot_be_seen():
    workload = settle(running(2, queued=True), 1, Remote(Reachability.UNREACHABLE))
    assert (workload.state, charged(workload)) == (State.RUNNING, (2, 2))


def test_a_shrink_frees_quota_only_once_the_pods_are_gone_and_no_late_patch_can_bring_them_back():
    shrinking = settle(running(4), 1, on_worker(4), generation=7)
    assert resizing.next_size(shrinking, copy(4)) == ({"main": 1}, 7)
    for remote in (on_worker(4, live=1), on_worker(1, live=2, shrunk_for=7), on_worker(1, shrunk_for=6)):
        kept = settle(shrinking, 1, remote, generation=7)
        assert (charged(kept), kept.cause.reason) == ((4, 4), Reason.SHRINKING)
    shrunk = settle(shrinking, 1, on_worker(1, shrunk_for=7), generation=7)
    assert (charged(shrunk), shrunk.cause.reason) == ((1, 1), Reason.STARTED)


def test_a_shrink_that_is_taken_back_needs_no_new_admission():
    going = on_worker(1, live=4, shrunk_for=2)
    back = settle(settle(running(4), 1, going), 4, going, generation=3)
    assert (charged(back), back.growth, resizing.next_size(back, copy(1))) == ((4, 4), None, ({"main": 4}, 0))


def test_a_copy_that_is_larger_than_its_record_is_charged_and_not_cut_back():
    assert resizing.next_size(running(2), copy(5)) == ({"main": 5}, 0)
    workload = settle(running(2), 5, on_worker(5))
    assert (workload.state, charged(workload), workload.growth) == (State.RUNNING, (5, 5), None)


def test_asking_for_another_number_keeps_the_growths_place_in_the_queue():
    waiting = settle(running(2), 3, on_worker(2))
    more = settle(waiting, 6, on_worker(2), now=NOW + timedelta(hours=1))
    assert (more.growth.since, more.growth.pod_sets[0].count, charged(more)) == (NOW, 4, (2, 2))
    assert settle(more, 2, on_worker(2)).growth is None


def test_a_growth_waits_out_an_obstacle_while_the_job_runs_on():
    stopped = Cause(Reason.CLUSTER_QUEUE_INACTIVE, "its queue is stopped")
    workload = settle(running(2), 3, on_worker(2), obstacle=stopped)
    assert (workload.state, workload.growth.state) == (State.RUNNING, State.INADMISSIBLE)
    assert workload.cause.message.endswith("It waits to grow by 1: its queue is stopped")


def test_each_size_is_accounted_for_from_its_own_time():
    def size(workload):
        return usage.requests_of(workload)[0]["amount"], (usage.size_since(workload) - NOW) / timedelta(hours=1)

    grown = granted(settle(first := running(2), 8, on_worker(2)), NOW + timedelta(hours=1))
    shrunk = settle(grown, 1, on_worker(1, shrunk_for=2), now=NOW + timedelta(hours=3))
    assert [size(first), size(grown), size(shrunk)] == [(2000, 0), (8000, 1), (1000, 3)]


# In a worker's own queue.

GROWN = granted(settle(running(2, queued=True), 5, in_a_queue(2, 2)))


def test_the_user_reads_what_kueue_says_of_the_slice_and_the_copy_keeps_its_size():
    successor = replace(in_a_queue(2, 5).remote_workload, waits_for="3 more needed")
    waiting = settle(GROWN, 5, in_a_queue(2, 2, successor=successor))
    assert waiting.cause.message == "Running on worker w. It waits to grow by 3 in that worker's queue: 3 more needed"
    assert resizing.next_size(waiting, copy(2), {"main": 2}) == ({"main": 2}, 0)
    assert resizing.next_size(waiting, copy(2), {"main": 9}) == ({"main": 5}, 0)
    assert settle(waiting, 5, in_a_queue(5, 5)).cause.reason is Reason.STARTED


def test_pods_that_a_hub_on_the_worker_holds_back_do_not_count_as_unready():
    growing = {"type": "WaitingToGrow", "status": "True", "message": "3 more needed"}
    two_are_ready = values.job({"ready": 2}, {"annotations": {keys.RELEASED: "true"}}, parallelism=5, pod=GATED)
    waiting = settle(GROWN, 5, in_a_queue(5, 2, growing, job=two_are_ready))
    assert waiting.timing.pods_ready and waiting.cause.message.endswith("queue: 3 more needed")
    assert not settle(waiting, 5, in_a_queue(5, 5, job=two_are_ready)).timing.pods_ready


def test_a_growth_that_the_worker_never_admitted_gives_its_quota_back_when_it_is_lowered():
    remote = in_a_queue(2, 2, job=copy(2, shrunk_for=3, pod=GATED))
    assert charged(settle(GROWN, 4, remote, generation=3)) == (4, 4)


# Before the scheduler.


class Growing(SmallFleet):
    def ask(self, size, has):
        if "train" not in self.records:
            self.start("train", 1, "w", *["a1x"] * has)
            admitted = self.records["train"]
            admitted = moves.with_attempt(admitted, replace(admitted.attempt, id="a1"))
            self.stage("train", moves.release(admitted, admitted.attempt, NOW))
        self.stage("train", settle(self.records["train"], size, on_worker(has)))

    def cycle(self):
        self.cache.changes.room = True
        for decision in to_apply(self.scheduler.cycle(self.fleet(), self.now)):
            for decided in records_after(decision, self._record_at, self._new_id, self.now):
                own = self.records[Growth.workload_of(decided.key).name]
                self.stage(
                    own.key.name, decided if own.key == decided.key else resizing.with_decision(own, decided, NOW)
                )
        return {name: charged(each)[0] for name, each in self.records.items() if each.reservation}

    def _record_at(self, key):
        return resizing.record_at(key, lambda own: self.records.get(own.name))

    def arrives(self, name, gpus, **demand):
        """After the growth."""
        self.submit(name, pods(gpu=gpus), **demand)
        self.stage(name, replace(self.records[name], queued_at=NOW + timedelta(seconds=1)))


def test_a_growth_needs_room_on_its_own_worker_and_that_room_is_kept_for_its_pods():
    fleet = Growing([queue("cq", 100)], {"w": hosts(a1x=4), "other": hosts(b1x=8)})
    fleet.ask(5, has=2)
    assert fleet.cycle() == {"train": 2}
    fleet.ask(4, has=2)
    assert fleet.cycle() == {"train": 4}
    fleet.arrives("filler", 8)
    fleet.arrives("next", 1)
    assert fleet.cycle() == {"train": 4, "filler": 1}


@pytest.mark.parametrize(("is_strict", "others"), [(True, {}), (False, {"small": 1})])
def test_under_strict_fifo_a_growth_that_does_not_fit_holds_up_those_behind_it(is_strict, others):
    fleet = Growing([queue("cq", 6, strict=is_strict)], {"w": hosts(a1x=8)})
    fleet.start("blocker", 2, "w", "a1x")
    fleet.ask(5, has=2)
    fleet.arrives("small", 1)
    assert fleet.cycle() == {"train": 2, "blocker": 1} | others
    fleet.finish("blocker")
    assert fleet.cycle() == {"train": 5, "small": 1}


def test_under_backfill_a_growth_gets_a_reserved_start_that_only_short_jobs_pass():
    fleet = Growing([queue("cq", 6, backfills=True)], {"w": hosts(a1x=8)})
    fleet.start("blocker", 2, "w", "a1x", deadline_seconds=3 * 3600)
    fleet.ask(6, has=2)
    fleet.arrives("long", 1, deadline_seconds=9 * 3600)
    fleet.arrives("short", 1, deadline_seconds=60)
    assert fleet.cycle() == {"train": 2, "blocker": 1, "short": 1}
    assert fleet.records["train"].growth.reserved_start.at > NOW
    fleet.finish("blocker")
    fleet.finish("short")
    assert fleet.cycle() == {"train": 6}


def test_indexes_that_a_shrink_has_cut_off_free_no_quota_of_those_that_run():
    def indexed(size, shrunk_for):
        marks = {"annotations": {keys.RELEASED: "true", keys.SHRUNK_FOR: str(shrunk_for)}}
        status = {"ready": 4, "succeeded": 4, "completedIndexes": "4-7"}
        return values.job(status, marks, parallelism=size, completions=size, completionMode="Indexed")

    shrinking = settle(running(8), 4, on_worker(8, live=4, job=indexed(8, 0)), generation=3)
    shrunk = settle(shrinking, 4, on_worker(4, job=indexed(4, 3)), generation=3)
    assert shrunk.reservation.held() == {("plain", GPU): 4000}


def test_a_growth_that_must_end_before_a_booking_holds_its_job_to_that():
    workload, later = settle(running(2), 3, on_worker(2)), NOW + timedelta(seconds=100)
    growth = moves.pending_growth(workload)
    growth = replace(growth, demand=replace(growth.demand, queue_seconds=500))
    decided = moves.admit(growth, Reservation("r2", "cq", (AssignedPodSet("main", 1, ()),), later), "w", "a2")
    assert resizing.with_decision(workload, decided, later).time_limit == 600
