"""Each pod's domain, and what becomes of a job whose node fails."""

from dataclasses import replace
from datetime import timedelta

import pytest

from hub.jobs.pods.constraints import HOSTNAME
from hub.jobs.pods.topology import GATE, POD_SET_LABEL, WORKLOAD_ANNOTATION
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.topology import TopologyAssignment
from hub.lifecycle.objects.topology_pod import RankLabels, TopologyPod
from hub.lifecycle.status.projection import Circumstances, workload_status
from hub.lifecycle.transitions import intake
from hub.scheduling.cache.worker_usage import pods_of
from hub.scheduling.nodes.topology.replacement import GRACE, after_node_failure
from hub.scheduling.nodes.topology.ungating import Stranded, ungating
from tests.scheduling.small_fleet import PLAIN, RACKED, SmallFleet, gang, hosts, queue
from tests.support.objects import manifests
from tests.support.objects.values import GPU, NOW, pods, record, workload_object


def pod(name, rank=None, *, on=None, bound=True, labels=(), **metadata):
    marks = {"labels": {POD_SET_LABEL: "main", **dict(labels)} | ({} if rank is None else {"rank": str(rank)})}
    marks["annotations"] = {WORKLOAD_ANNOTATION: "job"}
    spec = {"nodeSelector": {HOSTNAME: on}} if on else {"schedulingGates": [{"name": "other"}, {"name": GATE}]}
    manifest = {
        "metadata": {"name": name, "namespace": "ns", **marks},
        "spec": spec | ({"nodeName": on} if bound else {}),
    }
    return TopologyPod.of(manifests.as_stored(manifest, **metadata))


class Job:
    def __init__(self, pod_set, packs=False, **gpus):
        queues = [queue("cq", 100, PLAIN if packs else RACKED)]
        self.fleet = SmallFleet(queues, {"w": hosts(**gpus)}, packs_nodes=packs)
        self.name, self.nodes = self.fleet.place(pod_set), self.fleet.inventories["w"]

    @property
    def record(self):
        return self.fleet.records[self.name]

    def look(self, *topology_pods):
        assignment = self.fleet.assignment(self.name).topology
        return ungating(pods_of(self.record)[0], assignment, topology_pods, RankLabels("rank"), self.nodes)

    def hosts(self, *topology_pods):
        return {each.meta.name: domain[-1] for each, domain in self.look(*topology_pods).ungated}

    def fail(self, host):
        self.nodes.replace(self.nodes.nodes[host], None)

    def repair(self, *topology_pods, waited=timedelta()):
        stranded, room = self.look(*topology_pods).stranded, self.fleet.fleet()("w").capacity
        self.fleet.stage(self.name, after_node_failure(self.record, stranded, room, waited, NOW))
        if self.record.eviction:
            return self.record.eviction.cause
        assignment = self.fleet.assignment(self.name).topology
        return assignment and {domain[-1]: count for domain, count in assignment.counts().items()}


def test_pods_get_their_hosts_by_rank_in_whatever_order_they_come():
    job = Job(gang(4, 2, required="rack"), a1x=4, a1y=4)
    assert job.hosts(pod("a", 3), pod("b", 0)) == {"a": "a1y", "b": "a1x"}
    assert job.hosts(pod("a"), pod("b"), pod("c", 1)) == {"a": "a1x", "b": "a1y", "c": "a1x"}


def test_the_jobs_of_a_job_set_are_its_slices_even_without_an_index():
    job = Job(gang(4, 2, slices=[(HOSTNAME, 2)]), a1x=4, a1y=4)
    of_job = [{"jobset.sigs.k8s.io/job-index": n, "jobset.sigs.k8s.io/replicatedjob-replicas": "2"} for n in "1010"]
    found = job.hosts(*(pod(name, labels=labels) for name, labels in zip("abcd", of_job, strict=True)))
    assert found == {"a": "a1y", "b": "a1x", "c": "a1y", "d": "a1x"}


@pytest.mark.parametrize("rank", [0, 7, "x", "-1", "9" * 60])
def test_a_later_pod_takes_the_vacant_place_whatever_its_rank(rank):
    job = Job(gang(2, 4), a1x=4, a1y=4)
    assert job.hosts(pod("old", on="a1x"), pod("new", rank)) == {"new": "a1y"}


def test_a_pod_beyond_those_that_were_admitted_stays_gated():
    found = Job(gang(1, 1), a1x=4).look(pod("first", on="a1x"), pod("second"))
    assert found == ([], None)


def test_a_pod_follows_the_one_that_is_leaving_its_node():
    job = Job(gang(1, 4), a1x=4, a1y=4)
    job.fleet.bind(job.name)
    assert job.hosts(pod("old", on="a1x", deletionTimestamp="2026-01-01T00:00:00Z"), pod("new")) == {"new": "a1x"}


def test_other_gates_and_the_pods_own_selector_stay():
    patch = replace(pod("a"), node_selector={"pool": "x"}).ungating({HOSTNAME: "a1x"})
    assert patch == {"spec": {"schedulingGates": [{"name": "other"}], "nodeSelector": {HOSTNAME: "a1x", "pool": "x"}}}


@pytest.mark.parametrize("how", ["fails", "is taken"])
def test_a_lost_place_moves_within_the_required_domain(how):
    job = Job(gang(2, 4, required="rack"), a1x=4, a1y=4, a1z=4, a2x=4)
    job.fail("a1x") if how == "fails" else job.nodes.use("a1x", [(GPU, 1000)], 1)
    present = (pod("new", 0), pod("other", 1, on="a1y"))
    assert job.hosts(*present) == {}
    assert job.repair(*present) == {"a1z": 1, "a1y": 1}
    assert job.hosts(*present) == {"new": "a1z"}


def test_without_room_in_its_domain_a_job_queues_again_after_a_while():
    job = Job(gang(2, 4, required="rack"), a1x=4, a1y=4, a2x=4)
    job.fail("a1x")
    present = (pod("new", 0), pod("other", 1, on="a1y"))
    assert job.repair(*present) == {"a1x": 1, "a1y": 1}
    cause = job.repair(*present, waited=GRACE)
    assert (cause.reason, "lost their place on a1x" in cause.message) == (Reason.NODE_FAILURES, True)


def test_a_preferred_domain_is_left_for_the_nearest_node():
    job = Job(gang(2, 4, preferred="rack"), a1x=4, a1y=4, a2x=4, b1x=4)
    job.fail("a1x")
    assert job.repair(pod("new", 0), pod("other", 1, on="a1y")) == {"a2x": 1, "a1y": 1}


def test_a_place_stays_in_the_rack_of_its_slice():
    job = Job(gang(2, 4, required="block", slices=[("rack", 2)]), a1x=4, a1y=4, a2x=4)
    job.fail("a1x")
    assert job.repair(pod("new", 0), pod("other", 1, on="a1y"), waited=GRACE).reason is Reason.NODE_FAILURES


def test_a_slice_on_one_host_moves_only_as_a_whole():
    job = Job(gang(2, 2, required="rack", slices=[(HOSTNAME, 2)]), a1x=4, a1y=2, a1z=4)
    job.fail("a1x")
    assert job.repair(pod("new", 0), pod("other", 1, on="a1x")) == {"a1x": 2}
    assert job.repair(pod("new", 0), pod("newer", 1)) == {"a1z": 2}


def test_a_pod_does_not_join_another_slice_while_its_own_place_is_being_moved():
    job = Job(gang(4, 2, slices=[(HOSTNAME, 2)]), a1x=4, a1y=4)
    job.fail("a1x")
    assert job.hosts(pod("a", 0), pod("b", 2)) == {"b": "a1y"}


def test_a_job_that_never_asked_for_a_topology_is_left_to_the_scheduler():
    job = Job(pods(gpu=4), a1x=4)
    job.fail("a1x")
    assert job.repair(pod("new")) == {"a1x": 1}
    assert job.repair(pod("new"), waited=GRACE) is None


def test_pods_that_repel_each_other_get_a_node_that_has_none_of_them():
    job = Job(replace(gang(3, 1, required="rack"), one_per_node=True), a1w=4, a1x=4, a1y=4, a1z=4)
    job.fleet.bind(job.name)
    job.fail("a1y")
    assert job.repair(pod("a", 0, on="a1w"), pod("b", 1, on="a1x"), pod("c", 2)) == {"a1w": 1, "a1x": 1, "a1z": 1}


def test_the_places_of_finished_pods_are_not_missed():
    job = Job(gang(3, 4, required="rack"), a1w=4, a1x=4, a1y=4, a1z=4)
    job.fleet.bind(job.name)  # As if others had taken the nodes of its first two pods.
    job.fail("a1y")
    assert job.repair(pod("last", 2)) == {"a1w": 1, "a1x": 1, "a1z": 1}


def test_as_many_places_move_as_find_room():
    job = Job(gang(2, 2, required="rack"), a1x=4, a1y=2)
    job.fail("a1x")
    assert job.repair(pod("a", 0), pod("b", 1)) == {"a1x": 1, "a1y": 1}


def test_a_last_slice_that_is_not_full_moves_too():
    job = Job(gang(3, 2, slices=[(HOSTNAME, 2)]), a1x=4, a1y=4, a1z=4)
    job.fail("a1y")
    assert job.repair(pod("a", 0, on="a1x"), pod("b", 1, on="a1x"), pod("c", 2)) == {"a1x": 2, "a1z": 1}


def test_a_packed_job_that_prefers_a_level_which_no_topology_has_gets_another_node():
    job = Job(gang(1, 4, preferred="rack"), packs=True, a1x=4, b1x=4)
    job.fail("a1x")
    assert job.repair(pod("new")) == {"b1x": 1}


def test_a_pod_that_was_given_a_node_just_before_it_failed_has_its_job_queued_again():
    job = Job(gang(1, 4, required="rack"), a1x=4, a1y=4)
    job.fail("a1x")
    pinned = pod("pinned", on="a1x", bound=False)
    assert job.repair(pinned, waited=GRACE).reason is Reason.NODE_FAILURES


@pytest.mark.parametrize(
    ("levels", "domains", "shown"),
    [
        (("rack", HOSTNAME), ((("a", "x"), 2), (("a", "y"), 1), (("a", "x"), 1)), ((("x",), 3), (("y",), 1))),
        (("block", "rack"), ((("a", "1"), 2), (("b", "1"), 2)), ((("a", "1"), 2), (("b", "1"), 2))),
    ],
)
def test_an_assignment_is_read_back_from_its_workload(levels, domains, shown):
    assert TopologyAssignment.shown_as(TopologyAssignment(levels, domains).to_json()).domains == shown


def test_a_record_that_is_rebuilt_from_its_workload_keeps_its_hosts():
    job = Job(gang(2, 4, required="rack"), a1x=4, a1y=4, a1z=4)
    status = workload_status(job.record, workload_object(), Circumstances((), False, True), NOW)
    adopted = intake.adopt(record(job.name, gang(2, 4, required="rack")), workload_object(status), None, "new", NOW)
    (assignment,) = adopted.reservation.assignments
    found = ungating(pods_of(adopted)[0], assignment.topology, [pod("b", 1)], RankLabels("rank"), job.nodes)
    assert [domain for _, domain in found.ungated] == [("a1y",)]

    job.fail("a1x")
    stranded = Stranded(pods_of(adopted)[0], assignment.topology, {("a1x",): 1})
    evicted = after_node_failure(adopted, stranded, job.fleet.fleet()("w").capacity, GRACE, NOW)
    assert evicted.eviction.cause.reason is Reason.NODE_FAILURES
