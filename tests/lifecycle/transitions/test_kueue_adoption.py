from datetime import UTC, datetime

import pytest

from hub.api import keys
from hub.api.resources import Key
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.registry import DEFAULT_KINDS
from hub.kube.patches import patched
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.transitions import intake
from hub.lifecycle.transitions.kueue_adoption import Leftover, Unfinished, attempt_id, job_stamp
from tests.support.objects import manifests

ADMITTED = {"admission": {"clusterQueue": "q"}}
STAMPED = {"admissionChecks": [{"name": "c", "podSetUpdates": [{"labels": {keys.ATTEMPT: "a"}}]}]}
FEDERATED = {"managedBy": keys.MULTIKUEUE}


def unfinished(status, name=None, count=1, **spec):
    manifest = manifests.as_stored(manifests.job("train", **spec))
    job, owners = Job.of(BATCH_JOB, manifest), {"ownerReferences": [manifests.controlled_by(manifest)]}
    workload = manifests.workload(name or job.workload_key.name, metadata=owners) | {"status": status}
    workload["spec"]["podSets"][0]["count"] = count
    return Unfinished(WorkloadObject.of(manifests.as_stored(workload), DEFAULT_KINDS), job)


@pytest.mark.parametrize(
    ("status", "spec", "place", "hindrance"),
    [
        ({}, {"suspend": True}, None, None),
        (ADMITTED, FEDERATED | {"suspend": True}, None, None),
        (ADMITTED, {}, MANAGER, None),
        (ADMITTED | {"clusterName": "east"}, FEDERATED, "east", None),
        (ADMITTED | {"clusterName": "east"}, FEDERATED | {"suspend": True}, "east", None),
        (ADMITTED | {"clusterName": "east"} | STAMPED, FEDERATED, None, None),
        (ADMITTED | {"clusterName": "east"}, {"suspend": True}, "east", "its job lacks managedBy"),
        (ADMITTED | {"clusterName": "east"}, FEDERATED | {"name": "slice"}, "east", "the hub would name its Workload"),
    ],
)
def test_where_kueue_has_started_a_job_and_what_keeps_it_from_being_adopted(status, spec, place, hindrance):
    found = unfinished(status, **spec)
    assert (found.place, found.hindrance and found.hindrance[: len(hindrance)]) == (place, hindrance)


def test_a_stamped_job_can_be_put_back_as_it_was_submitted():
    pod_set_info = {"nodeSelector": {"gpu": "a100"}, "tolerations": [{"operator": "Exists"}]}
    seen, job = unfinished(ADMITTED, count=8, parallelism=3, pod=pod_set_info)
    generated = {"batch.kubernetes.io/controller-uid": "uid", "batch.kubernetes.io/job-name": "train"}
    labels = generated | {f"{keys.KUEUE}/podset": "main"}
    job = Job.of(BATCH_JOB, patched(job.manifest(), {"spec": {"template": {"metadata": {"labels": labels}}}}))
    spec = Job.of(BATCH_JOB, patched(job.manifest(), job_stamp(job, seen, "attempt"))).as_submitted()["spec"]
    kept = {"metadata": {"labels": generated}}
    assert (spec["parallelism"], spec["template"]) == (8, manifests.pod_template() | kept)


@pytest.mark.parametrize(
    ("metadata", "is_job", "workload"),
    [
        ({}, False, "copy"),
        ({"labels": {keys.ATTEMPT: "the hub's own"}}, False, None),
        ({"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "u"}]}, False, None),
        ({"labels": {keys.PREBUILT_WORKLOAD: "named"}}, True, "named"),
        ({"annotations": {keys.PREBUILT_WORKLOAD: "named"}}, True, "named"),
        ({}, True, None),
    ],
)
def test_only_what_is_unstamped_and_of_a_queued_kind_gets_an_attempt(metadata, is_job, workload):
    found = Leftover.of(manifests.workload("copy", metadata=metadata), DEFAULT_KINDS, is_job=is_job)
    assert found == (workload and Leftover(Key("ns", workload), has_job=is_job))


def test_a_job_seen_under_a_second_name_is_the_adopted_one_but_a_copy_without_a_job_is_not():
    key = unfinished({}).seen.meta.key
    stamp = {"admissionChecks": [{"podSetUpdates": [{"labels": {keys.ATTEMPT: attempt_id("east", key)}}]}]}
    seen = unfinished(ADMITTED | {"clusterName": "east"} | stamp).seen
    attempts = [Leftover(key, has_job).attempt("west", seen) for has_job in (True, False)]
    assert attempts == [attempt_id("east", key), attempt_id("west", key)]


def test_pods_that_had_finished_before_kueue_admitted_the_job_again_count_as_reclaimed():
    assignment = {"name": "main", "count": 2, "flavors": {"cpu": "f"}, "resourceUsage": {"cpu": "2"}}
    status = {"admission": {"podSetAssignments": [assignment]}, "reclaimablePods": [{"name": "main", "count": 3}]}
    seen, job = unfinished(status, count=5, parallelism=5)
    reservation = intake.adopt(intake.new_workload("id", job), seen, job, "r", datetime.now(UTC)).reservation
    assert (reservation.assignments[0].count, reservation.held()) == (5, {("f", "cpu"): 2000})
