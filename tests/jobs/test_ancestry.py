import pytest

from hub.api import keys
from hub.jobs.ancestry import reason_to_suspend
from hub.jobs.job import Job
from hub.jobs.paths import put
from hub.jobs.registry import DEFAULT_KINDS
from tests.support.objects import manifests, samples, values

DELETING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def job_of(sample, *, suspended=False, managed_by=None, metadata=(), **spec):
    kind = DEFAULT_KINDS.find(sample.resource.group, sample.resource.kind)
    manifest = manifests.as_stored(sample.manifest("ns", "parent"), **dict(metadata))
    manifest["spec"] |= spec
    return Job.of(kind, put(kind.suspending(suspended, manifest), kind.managed_by, managed_by))


@pytest.mark.parametrize("sample", [samples.JOB_SET, samples.MPI_JOB, samples.RAY_JOB, samples.APP_WRAPPER])
def test_S_7_a_child_runs_only_while_its_topmost_queued_ancestor_runs_in_its_cluster(sample):
    between = job_of(samples.JOB_SET)
    assert reason_to_suspend([between, job_of(sample)]) is None
    assert reason_to_suspend([between, job_of(sample, suspended=True)]).endswith("parent, which is not admitted")
    assert reason_to_suspend([job_of(sample, managed_by=keys.MULTIKUEUE)]).endswith("is for a worker to run")


def test_S_7_a_finished_ancestor_has_no_quota_to_share():
    finished = values.job({"conditions": values.job_conditions("Complete")}, managedBy=None)
    assert reason_to_suspend([finished]) == "it would run on the quota of Job train, which has finished"


def test_S_7_a_ray_clusters_clean_up_may_run_and_so_may_the_child_of_a_job_that_needs_no_quota():
    assert reason_to_suspend([job_of(samples.RAY_CLUSTER, suspended=True, metadata=DELETING)]) is None
    assert reason_to_suspend([job_of(samples.JOB_SET, suspended=True, metadata=DELETING)])
    on_an_existing_cluster = {"clusterSelector": {"ray.io/cluster": "a"}, "rayClusterSpec": None}
    assert reason_to_suspend([job_of(samples.RAY_JOB, suspended=True, **on_an_existing_cluster)]) is None
