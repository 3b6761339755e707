"""The writes with which a copy is resized under Kueue, on a worker that only stores them.

tests/controllers/queued/test_elastic.py has the same against a real Kueue.
"""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from hub.api import keys
from hub.api.resources import JOBS, WORKLOADS
from hub.controllers.dispatch.steps.job_resizer import JobResizer
from hub.errors import ClusterError, ConflictError
from hub.jobs import elastic
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.kube.patches import patched
from hub.lifecycle.model.records import AssignedPodSet, Reservation, Resized, Shrinkage
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.objects.slices import Slices, as_first_slice, job_marks
from hub.lifecycle.transitions import moves
from tests.support.objects import manifests, values
from tests.support.objects.values import NOW

ONE_HOST = {"topologyRequest": {"required": "kubernetes.io/hostname"}}


def first_copy(**pod_set):
    metadata = {"labels": {keys.ATTEMPT: "a1"}, "annotations": {}}
    copy = manifests.workload("train", metadata=metadata, podSets=[{"name": "main", "count": 2, **pod_set}])
    as_first_slice(copy)
    return copy | {"apiVersion": WORKLOADS.api_version, "kind": WORKLOADS.kind}


class Worker:
    """It stands in for a session, its client and its caches. The test is its Kueue."""

    def __init__(self, gates=({"name": elastic.GATE},)):
        self.stored, self.rejections, self.refuses, self._made = {}, [], None, 0
        self.cluster, self.workloads = self, SimpleNamespace(resource=WORKLOADS, wrote=lambda _: None)
        self.jobs = SimpleNamespace(wrote=lambda kind, manifest: None)
        self._store(WORKLOADS, first_copy())
        self.admit("train")
        job = manifests.job("train", parallelism=2, pod={"schedulingGates": list(gates)})
        job["metadata"]["annotations"] = {keys.PREBUILT_WORKLOAD: "train", keys.RELEASED: "true"}
        self._store(JOBS, patched(job, job_marks(self.slice("train"))))

    def _store(self, resource, manifest):
        self._made += 1
        manifest = manifests.as_stored(manifest, resourceVersion=str(self._made))
        self.stored[resource, manifest["metadata"]["name"]] = manifest
        return manifest

    def edit(self, name, changes):
        self._store(WORKLOADS, patched(self.stored[WORKLOADS, name], changes))

    def admit(self, name, types=("QuotaReserved", "Admitted")):
        listed = [{"type": type_, "status": "True", "lastTransitionTime": NOW.isoformat()} for type_ in types]
        self.edit(name, {"status": {"conditions": listed}})

    def own(self, name):
        self.edit(name, {"metadata": {"ownerReferences": [manifests.controlled_by(self.job.manifest())]}})

    async def create(self, resource, manifest):
        return self._store(resource, manifest | {"metadata": manifest["metadata"] | {"uid": f"uid-{self._made:08}"}})

    async def get(self, resource, key):
        return self.stored.get((resource, key.name))

    async def patch(self, resource, seen, changes):
        if resource is self.refuses:
            raise ClusterError("the field is immutable", 422)
        if self.stored[resource, seen.name]["metadata"]["resourceVersion"] != seen.resource_version:
            raise ConflictError("it has changed", 409)
        return self._store(resource, patched(self.stored[resource, seen.name], changes))

    async def delete(self, resource, seen, *, if_unchanged):
        assert if_unchanged
        del self.stored[resource, seen.name]

    async def delete_remote_workload(self, remote_workload):
        del self.stored[WORKLOADS, remote_workload.meta.name]

    def doubt(self, error):
        pass

    def report(self, attempt, rejection):
        self.rejections.append(rejection.message)

    @property
    def job(self):
        return Job.of(BATCH_JOB, self.stored[JOBS, "train"])

    def slice(self, name):
        return RemoteWorkload.of(self.stored[WORKLOADS, name])

    def slices_of(self, workload=None):
        return Slices.of([self.slice(name) for resource, name in self.stored if resource is WORKLOADS], self.job)

    async def settle(self, held, told=None):
        """Returns the job's size, and the sizes of its Workloads from the oldest on."""
        shrinkage = None if told is None else Shrinkage(told, 2)
        assignment = AssignedPodSet("main", held, (), shrinkage=shrinkage, resized=Resized(NOW))
        admitted = moves.admit(values.record(), Reservation("r1", "cq", (assignment,), NOW, "check"), "w", "a1")
        workload = moves.release(admitted, replace(admitted.attempt, queued=True), NOW)
        manager_jobs = SimpleNamespace(job_of=lambda _: values.job())
        resizer = JobResizer(
            SimpleNamespace(manager_jobs=manager_jobs, topics=SimpleNamespace(notice=None)), self, self
        )
        for _ in range(5):
            before = dict(self.stored)
            await resizer.resize(workload, workload.attempt, self.job)
        assert self.stored == before
        sizes = [self.slice(name).sizes["main"] for resource, name in self.stored if resource is WORKLOADS]
        return self.job.sizes()["main"], sizes

    @property
    def successor(self):
        return self.slices_of().successor.meta.name


async def test_the_job_grows_only_once_a_replacement_is_admitted_and_the_old_one_goes_once_kueue_has_seen_that():
    worker = Worker()
    assert await worker.settle(5) == (2, [2, 5])
    second = worker.successor
    annotations = worker.slice(second).meta.annotations
    assert (annotations[keys.REPLACEMENT_FOR], annotations[keys.SLICE_NAME]) == ("ns/train", "train")

    worker.admit(second, ["QuotaReserved"])
    worker.admit("train", ["Finished"])
    assert await worker.settle(5) == (2, [2, 5])
    assert worker.slices_of().current.lets_its_job_run
    worker.admit(second)
    assert await worker.settle(5) == (5, [2, 5])
    assert (worker.job.prebuilt_key.name, worker.job.original_key.name) == (second, "train")
    worker.own(second)
    assert await worker.settle(5) == (5, [5])
    assert await worker.settle(6) == (5, [5, 6])


async def test_a_slice_that_waits_follows_the_size_and_goes_when_the_growth_is_taken_back():
    worker = Worker()
    assert await worker.settle(5) == (2, [2, 5])
    assert await worker.settle(5, told=3) == (2, [2, 3])
    assert await worker.settle(5, told=2) == (2, [2])


async def test_a_slice_that_is_admitted_just_as_it_is_no_longer_wanted_is_taken_and_lowered():
    worker = Worker()
    await worker.settle(5)
    worker.admit(second := worker.successor)
    assert await worker.settle(2) == (2, [2, 2])
    assert worker.job.prebuilt_key.name == second


async def test_the_count_falls_only_after_the_reservation_and_a_late_fall_cannot_follow_a_new_growth():
    worker = Worker()
    assert await worker.settle(2, told=1) == (1, [2])
    as_the_late_call_saw_it = worker.slice("train").meta
    assert await worker.settle(2) == (2, [2])
    assert worker.slice("train").meta.resource_version != as_the_late_call_saw_it.resource_version
    await worker.settle(2, told=1)
    assert await worker.settle(1) == (1, [1])


async def test_a_create_that_arrives_late_changes_nothing_and_is_removed():
    worker = Worker()
    await worker.settle(3)
    late = worker.stored[WORKLOADS, worker.successor]
    for size in (3, 4):
        await worker.settle(size)
        worker.admit(name := worker.successor)
        await worker.settle(size)
        worker.own(name)
    assert await worker.settle(4) == (4, [4])
    for manifest in (late, first_copy()):
        await worker.create(WORKLOADS, manifest)
        worker.admit(manifest["metadata"]["name"])
    assert await worker.settle(4) == (4, [4])
    assert worker.job.prebuilt_key.name == name


async def test_a_kueue_that_refuses_the_new_name_makes_the_job_start_again():
    worker = Worker()
    await worker.settle(3)
    worker.admit(worker.successor)
    worker.refuses = JOBS
    with pytest.raises(ClusterError):
        await worker.settle(3)
    assert worker.rejections == ["Worker w refused the job's new size, so it starts again: the field is immutable"]


async def test_a_job_that_kueue_has_not_gated_is_left_alone():
    assert await Worker(gates=()).settle(5) == (2, [2])


def test_a_job_with_a_topology_request_is_not_sent_as_elastic_since_kueue_would_refuse_it():
    assert job_marks(RemoteWorkload.of(manifests.as_stored(first_copy(**ONE_HOST)))) == {}
