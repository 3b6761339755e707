"""What is particular to the kind. tests/operators runs it under KubeRay."""

import pytest

from hub.api import keys
from hub.jobs.job import Job
from hub.jobs.kinds.ray_service import RAY_SERVICE
from hub.jobs.remote.remote_job import awaits_resumption, release_patch, remote_job, resumption_patch
from hub.kube.patches import patched
from tests.support.objects import manifests


def service(image="ray:1", replicas=2, **spec):
    template = manifests.pod_template()
    template["spec"]["containers"][0]["image"] = image
    workers = [{"groupName": "serve", "replicas": replicas, "template": template}]
    spec["rayClusterConfig"] = {"headGroupSpec": {"template": manifests.pod_template()}, "workerGroupSpecs": workers}
    metadata = {"name": "serve", "namespace": "ns", "annotations": {keys.ATTEMPT: "a1"}}
    return manifests.as_stored({"metadata": metadata, "spec": spec})


def test_its_copy_is_held_by_both_fields_and_on_a_queued_worker_kueue_lifts_its_own_first():
    def held(copy):
        return copy["spec"]["suspend"], copy["spec"]["rayClusterConfig"]["suspend"], RAY_SERVICE.is_suspended(copy)

    job = Job.of(RAY_SERVICE, service())
    copy = remote_job(job, "us", "a1", {})
    assert (job.sizes(), held(copy)) == ({"head": 1, "serve": 2}, (True, True, True))
    assert held(patched(copy, release_patch(RAY_SERVICE, "w", queued=False))) == (False, False, False)

    released = manifests.as_stored(patched(copy, release_patch(RAY_SERVICE, "w", queued=True)))
    started = patched(released, {"spec": {"rayClusterConfig": {"suspend": False}}})
    resumed = patched(started, resumption_patch(RAY_SERVICE))
    suspended_since = patched(resumed, {"spec": {"suspend": True}})
    due = [awaits_resumption(Job.of(RAY_SERVICE, each)) for each in (released, started, resumed, suspended_since)]
    assert (due, held(released), held(resumed)) == ([False, True, False, False], (True,) * 3, (False,) * 3)


@pytest.mark.parametrize(
    ("edited", "is_refused"),
    [
        (service("ray:2"), True),
        (service(replicas=3, serveConfigV2="other"), False),
        (service("ray:2", suspend=True), False),
        (service("ray:2", upgradeStrategy={"type": "None"}), False),
        (service("ray:2", managedBy=keys.MULTIKUEUE), False),
    ],
)
def test_only_an_edit_that_would_start_a_second_cluster_on_the_manager_is_refused(edited, is_refused):
    assert bool(list(RAY_SERVICE.problems(edited, service()))) == is_refused
