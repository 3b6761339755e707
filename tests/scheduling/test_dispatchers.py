"""The search for a worker, on a virtual clock."""

import itertools
from dataclasses import replace
from datetime import timedelta

from hub.api import keys
from hub.api.resources import WORKLOADS
from hub.jobs.pods.constraints import HOSTNAME
from hub.lifecycle.model.records import AssignedPodSet, Charge, Reservation, State
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.lifecycle.transitions.moves import reserve
from hub.lifecycle.transitions.observation import Rejection
from hub.scheduling.config.policy import Check, ClusterQueue, Policy, Quota
from hub.scheduling.dispatchers import Dispatch
from hub.scheduling.nodes.free_capacity import FreeCapacity, UnknownCapacity
from hub.scheduling.placement.worker_queues import QueueView, RemoteQueue, WorkerQueues
from hub.scheduling.placement.worker_snapshot import Unusable, WorkerSnapshot
from tests.support.objects import manifests
from tests.support.objects.values import NOW, node, record, room

SLOT = ("default", "cpu")
ASSIGNMENTS = (AssignedPodSet("main", 1, (Charge(*SLOT, 1000),)),)
PREEMPTING = "insufficient unused quota. Pending the preemption of 1 workload(s)"


def queue(free, *, preempts=False, name="cq", cohort=None):
    return RemoteQueue(name, cohort, True, preempts, {SLOT: Quota(8000)}, {SLOT: 8000 - 1000 * free})


class World:
    """Each worker holds a copy exactly while it is nominated, one step late."""

    def __init__(self, dispatcher=keys.BY_FREE_QUOTA, **workers):
        check = Check("check", keys.MULTIKUEUE, True, "", tuple(workers))
        self.policy = Policy({"cq": ClusterQueue("cq", checks=(check,))}, {}, dispatcher=dispatcher, step_size=2)
        self.workers, self.says, self.copies, self.refusals = workers, {}, {}, {}
        self.workload = reserve(record(), Reservation("r", "cq", ASSIGNMENTS, NOW, "check"), ())
        self.limits, self.unanswered = {}, {}
        self._ids = map(str, itertools.count())

    def _fleet(self, name):
        worker = self.workers[name]
        if isinstance(worker, Unusable | FreeCapacity):
            return worker if isinstance(worker, Unusable) else WorkerSnapshot(worker)
        queues = worker if worker is None or isinstance(worker, list) else [worker]
        view = QueueView(
            lambda key: "cq", queues, lambda key: self.copies.get(name) if key == self.workload.key else None
        )
        others = [replace(self.workload, key=record(f"j{n}").key) for n in range(self.unanswered.get(name, 0))]
        return WorkerSnapshot(WorkerQueues(view, others), self.limits.get(name, WorkerLimits()))

    def _copy(self, nomination):
        metadata = {"labels": {keys.ATTEMPT: nomination.id}}
        manifest = manifests.as_stored(manifests.workload("train", queueName="queue", metadata=metadata))
        said = self.says.get(nomination.worker, {})
        listed = [
            {"type": "QuotaReserved", "status": str(said.get("quota", False)), "message": said.get("message", "")}
        ]
        if at := said.get("admitted"):
            listed.append({"type": "Admitted", "status": "True", "lastTransitionTime": at})
        return RemoteWorkload.of(manifest | {"apiVersion": WORKLOADS.api_version, "status": {"conditions": listed}})

    def at(self, seconds):
        """The nominated workers once nothing more changes."""
        for _ in range(4):
            self.copies = {n.worker: self._copy(n) for n in self.workload.nominations}
            if self.workload.search:
                now = NOW + timedelta(seconds=seconds)
                dispatch = Dispatch(self.policy, self._fleet, self.refusals, lambda: next(self._ids), now)
                self.workload = dispatch.advance(self.workload, ())
            present = self.copies.keys() | {n.worker for n in self.workload.nominations}
            preemptors = [w for w in present if getattr(self.workers[w], "may_preempt", self.workers[w] is None)]
            without_quota = [w for w in preemptors if not self.says.get(w, {}).get("quota")]
            assert len(without_quota) <= 1
        return [n.worker for n in self.workload.nominations]

    @property
    def review(self):
        return self.workload.search.review_at and (self.workload.search.review_at - NOW).total_seconds()


def test_the_freest_worker_comes_first_and_the_offer_doubles_every_two_seconds():
    world = World(a=queue(0), b=queue(2), c=queue(6), d=queue(0), e=queue(0))
    assert (world.at(0), world.review) == (["c"], 2)
    assert (world.at(2), world.review) == (["c", "b"], 4)
    assert world.at(4) == ["c", "b", "a", "d"]
    assert (world.at(6), world.review) == (["c", "b", "a", "d", "e"], None)


def test_the_offer_widens_slowly_while_every_queue_is_behind():
    world = World(a=queue(8), b=queue(6))
    world.unanswered = {"a": 10, "b": 10}
    assert (world.at(0), world.at(60), world.review) == (["a"], ["a"], 120)
    world.unanswered["b"] = 0
    assert world.at(61) == ["a", "b"]


def test_quota_that_a_queue_could_borrow_counts_as_free():
    lender = queue(4, name="other", cohort="all")
    assert World(a=queue(0), b=[queue(0, cohort="all"), lender]).at(0) == ["b"]


def test_the_earliest_admission_wins_and_its_nomination_becomes_the_attempt():
    world = World(keys.ALL_AT_ONCE, a=queue(1), b=queue(1))
    assert world.at(0) == ["a", "b"]
    nomination = world.workload.nominations[1]
    world.says = {"a": {"admitted": "2026-01-01T00:00:02Z"}, "b": {"admitted": "2026-01-01T00:00:01Z"}}
    assert world.at(3) == []
    assert (world.workload.attempt.worker, world.workload.attempt.id) == ("b", nomination.id)


def test_a_plain_worker_with_room_wins_once_the_likelier_queue_has_had_its_chance():
    world = World(plain=room([node(cpu=8)], {"node": {"cpu": 4000}}), queued=queue(8))
    assert (world.at(0), world.at(1), world.at(2)) == (["queued"], ["queued"], [])
    assert world.workload.attempt.worker == "plain"


def test_the_incremental_dispatcher_adds_workers_in_list_order_every_five_minutes():
    world = World(keys.INCREMENTAL, a=queue(0), down=Unusable("not connected"), b=queue(0), c=queue(8))
    assert (world.at(0), world.review, world.at(299)) == (["a", "b"], 300, ["a", "b"])
    assert world.at(300) == ["a", "b", "c"]


def test_no_more_than_twenty_are_nominated_and_one_that_frees_quota_takes_a_place():
    world = World(keys.ALL_AT_ONCE, **{f"w{number}": queue(0) for number in range(25)})
    assert len(world.at(0)) == 20
    world.workers["w24"] = queue(1)
    assert (len(world.at(1)), "w24" in world.at(1)) == (20, True)


def test_the_turn_to_preempt_moves_on_ever_more_slowly():
    world = World(keys.ALL_AT_ONCE, a=queue(0, preempts=True), b=None, safe=queue(0))
    turns = [set(world.at(seconds)) - {"safe"} for seconds in (0, 1, 2, 5, 6, 13, 14)]
    assert turns == [{"a"}, {"a"}, {"b"}, {"b"}, {"a"}, {"a"}, {"b"}]


def test_a_worker_that_is_preempting_keeps_the_turn_and_once_it_has_quota_no_other_preempts():
    world = World(a=queue(0, preempts=True), b=queue(0, preempts=True))
    world.says = {"a": {"message": PREEMPTING}}
    assert (world.at(0), world.at(299)) == (["a"], ["a"])
    world.says = {"a": {"quota": True}}
    assert world.at(900) == ["a"]
    world.workers["b"] = queue(1, preempts=True)
    assert world.at(901) == ["a", "b"]


def test_free_quota_takes_the_turn_at_once_unless_it_has_proved_false():
    world = World(a=queue(0, preempts=True), b=queue(0, preempts=True))
    assert [world.at(seconds) for seconds in (0, 2, 6, 14, 30)] == [["a"], ["b"], ["a"], ["b"], ["a"]]
    world.workers["b"] = queue(1, preempts=True)
    assert world.at(32) == ["b"]
    assert [world.at(seconds) for seconds in (96, 100, 200)] == [["a"], ["a"], ["a"]]


def test_a_worker_that_can_never_run_it_gets_no_turn_from_one_that_can():
    world = World(a=queue(0, preempts=True), b=replace(queue(8, preempts=True), quotas={}))
    assert [world.at(seconds) for seconds in (0, 2, 600)] == [["a"]] * 3


def test_a_plain_worker_whose_room_is_unseen_waits_for_a_queue_with_free_quota():
    world = World(keys.ALL_AT_ONCE, blind=UnknownCapacity(0), a=queue(1))
    assert world.at(0) == ["a"]
    world.workers["a"] = queue(0)
    assert (world.at(1), world.workload.attempt.worker) == ([], "blind")


def test_an_unreachable_worker_keeps_its_nomination_and_takes_no_place():
    world = World(a=queue(2), b=queue(1))
    assert world.at(0) == ["a"]
    world.workers["a"] = Unusable("not connected")
    assert world.at(1) == ["a", "b"]


def test_when_every_worker_has_refused_the_quota_is_given_up():
    world = World(a=queue(1))
    world.at(0)
    world.refusals[world.workload.nominations[0].id] = Rejection("no such namespace")
    world.at(1)
    assert (world.workload.state, world.workload.cause.message) == (
        State.PENDING,
        "No worker can take it. a: no such namespace",
    )


def test_what_was_sent_and_is_not_yet_in_a_queues_status_counts_against_it():
    sent = record("other", reservation=Reservation("r", "cq", ASSIGNMENTS, NOW))
    view, asked = (
        QueueView(lambda key: "cq", [queue(1)], lambda key: None),
        (record().key, record().key, ASSIGNMENTS, ()),
    )
    likelihoods = [WorkerQueues(view, earlier).prospect(*asked).likelihood.name for earlier in ([], [sent])]
    assert likelihoods == ["ADMITS", "QUEUES"]


def test_a_queued_worker_is_not_nominated_beyond_its_offer_or_while_it_is_cordoned():
    world = World(keys.ALL_AT_ONCE, lent=queue(8), cordoned=queue(8), other=queue(8))
    world.limits = {"lent": WorkerLimits(offered={"cpu": 999}), "cordoned": WorkerLimits(closed="it is cordoned")}
    assert world.at(0) == ["other"]
    world.limits = {"lent": WorkerLimits(offered={"cpu": 1000}), "other": WorkerLimits(closed="it is cordoned")}
    assert sorted(world.at(1)) == ["cordoned", "lent"]


def test_a_queued_worker_that_wins_gets_nothing_of_the_plan_for_a_plain_one():
    class StillLooking(World):
        def _fleet(self, name):
            return replace(super()._fleet(name), has_references=lambda key: name != "plain")

    world = StillLooking(plain=room([node("n1", {HOSTNAME: "n1"}, cpu=8)], {"n1": {"cpu": 4000}}), queued=queue(8))
    in_topology = (replace(ASSIGNMENTS[0], levels=(HOSTNAME,)),)
    world.workload = reserve(record(), Reservation("r", "cq", in_topology, NOW, "check"), ())
    world.at(0)
    world.at(2)
    assert world.workload.reservation.assignments[0].topology
    world.says = {"queued": {"admitted": "2026-01-01T00:00:02Z"}}
    world.at(3)
    assert (world.workload.attempt.worker, world.workload.reservation.assignments) == ("queued", in_topology)
