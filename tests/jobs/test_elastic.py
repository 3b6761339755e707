import pytest

from hub.api import keys
from hub.jobs import elastic
from hub.jobs.edits.reapply import keep_started
from hub.jobs.edits.warnings import edit_warnings
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.kinds.ray import RAY_CLUSTER, RAY_JOB
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.remote.remote_job import remote_job
from hub.jobs.start import start
from tests.support.objects import manifests, values
from tests.support.objects.values import job_conditions

ELASTIC = {"annotations": {keys.ELASTIC_JOB: "true"}}


def ray(spec=(), **group):
    groups = [{"groupName": "GPU", "template": manifests.pod_template(), **group}]
    spec = {"headGroupSpec": {"template": manifests.pod_template()}, "workerGroupSpecs": groups, **dict(spec)}
    return Job.of(RAY_CLUSTER, manifests.as_stored({"metadata": {"name": "ray", **ELASTIC}, "spec": spec}))


def job_with(labels=(), **annotations):
    return values.job(metadata={"annotations": annotations, "labels": dict(labels)}).manifest()


AUTOSCALED = {"enableInTreeAutoscaling": True}
PREBUILT = {keys.PREBUILT_WORKLOAD: "mine"}


@pytest.mark.parametrize(
    ("kind", "manifest", "why"),
    [
        (BATCH_JOB, job_with(), None),
        (BATCH_JOB, job_with(PREBUILT), "a job cannot outgrow its prebuilt Workload"),
        (BATCH_JOB, job_with(PREBUILT | {keys.ORIGIN: "a-manager"}), None),
        (BATCH_JOB, job_with(**{keys.MIN_PARALLELISM: "1"}), f"a job with {keys.MIN_PARALLELISM} keeps its size"),
        (RAY_JOB, job_with(), "a RayJob whose size changes is stopped and queued again"),
        (RAY_CLUSTER, ray(AUTOSCALED).manifest(), None),
        (
            RAY_CLUSTER,
            ray(AUTOSCALED | {"managedBy": keys.MULTIKUEUE}).manifest(),
            "its autoscaler would edit only the copy on the worker",
        ),
    ],
)
def test_which_jobs_can_be_elastic(kind, manifest, why):
    assert elastic.why_not(kind, manifest) == why


RAY_GROUPS = {
    "within its bounds": ({"replicas": 2, "minReplicas": 1, "maxReplicas": 9}, 4, (4, 1, 9)),
    "above the bound of the copy": ({"replicas": 2, "minReplicas": 2, "maxReplicas": 2}, 5, (5, 2, 5)),
    "below the bound of the copy": ({"replicas": 2, "minReplicas": 2, "maxReplicas": 2}, 0, (0, 0, 2)),
    "with several hosts for each replica": ({"replicas": 1, "numOfHosts": 4}, 12, (3, 0, 3)),
    "from a suspension": ({"replicas": 0, "suspend": True, "maxReplicas": 9}, 2, (2, 0, 9)),
}


@pytest.mark.parametrize(("group", "pods", "expected"), RAY_GROUPS.values(), ids=RAY_GROUPS)
def test_a_ray_group_gets_exactly_the_pods_that_have_quota(group, pods, expected):
    copy, sizes = ray(**group), {"head": 1, "gpu": pods}
    resized = elastic.resized(copy, copy, sizes)
    (after,) = resized["spec"]["workerGroupSpecs"]
    assert (after["replicas"], after["minReplicas"], after["maxReplicas"]) == expected
    assert Job.of(RAY_CLUSTER, resized).sizes() == sizes


def test_a_ray_group_cannot_take_part_of_a_replica_or_a_size_without_its_name():
    copy = ray(replicas=1, numOfHosts=4)
    assert elastic.can_take(copy, copy, {"head": 1, "gpu": 8})
    assert not elastic.can_take(copy, copy, {"head": 1, "gpu": 6})
    assert not elastic.can_take(copy, copy, {"head": 1, "cpu": 8})


def test_the_workers_that_the_user_names_are_those_that_go():
    strategy = {"workersToDelete": ["ray-gpu-worker-x"]}
    resized = elastic.resized(ray(replicas=2), ray(replicas=1, scaleStrategy=strategy), {"head": 1, "gpu": 1})
    assert resized["spec"]["workerGroupSpecs"][0]["scaleStrategy"] == strategy


@pytest.mark.parametrize(("completions", "expected"), [((100, 100), 100), ((2, 5), 3)], ids=["fixed", "indexed"])
def test_completions_follow_the_size_only_if_the_user_has_changed_them(completions, expected):
    copy, job = (values.job(parallelism=pods, completions=n) for pods, n in zip((2, 5), completions, strict=True))
    spec = elastic.resized(copy, job, {"main": 3})["spec"]
    assert (spec["parallelism"], spec["completions"]) == (3, expected)


def test_the_generation_that_a_copy_has_shrunk_for_never_falls():
    copy = values.job(parallelism=4)
    for generation, expected in ((0, 0), (5, 5), (3, 5)):
        copy = Job.of(BATCH_JOB, elastic.resized(copy, copy, {"main": 1}, generation))
        assert elastic.shrunk_for(copy) == expected


@pytest.mark.parametrize(
    ("ending", "succeeded", "is_short"), [("Complete", 2, True), ("Complete", 3, False), ("Failed", 2, False)]
)
def test_a_copy_falls_short_if_it_succeeds_without_the_new_completions(ending, succeeded, is_short):
    copy = values.job({"conditions": job_conditions(ending), "succeeded": succeeded})
    assert elastic.fell_short(copy, values.job(metadata=ELASTIC, completions=3)) is is_short


def test_a_gate_that_kueue_left_on_the_managers_job_does_not_reach_a_worker():
    gates = [{"name": elastic.GATE}, {"name": "example.com/mine"}]
    copy = remote_job(values.job(metadata=ELASTIC, pod={"schedulingGates": gates}), "origin", "a1", {})
    assert copy["spec"]["template"]["spec"]["schedulingGates"] == gates[1:]


BOUNDS = {"minReplicas": 0, "maxReplicas": 10}


@pytest.mark.parametrize(
    "edit", [{"replicas": 5}, {"replicas": 20, "maxReplicas": 20}, {"suspend": True}, {"replicas": 3, "suspend": False}]
)
def test_a_new_size_for_a_ray_group_on_a_worker_gets_no_warning(edit):
    old, new = (
        ray({"managedBy": keys.MULTIKUEUE}, **BOUNDS | {"replicas": 2} | each).manifest() for each in ({}, edit)
    )
    for manifest in (old, new):
        manifest["metadata"]["annotations"][keys.ATTEMPT] = "a1"
    assert list(edit_warnings(RAY_CLUSTER, new, old)) == []


def test_applying_a_new_size_on_the_manager_keeps_the_gates_without_a_warning():
    started, applied = ray(replicas=2).manifest(), ray(replicas=5).manifest()
    start(RAY_CLUSTER, started, "a1", elastic.gated({"head": (1, PodSetInfo()), "gpu": (2, PodSetInfo())}, "a1"))
    applied["metadata"] = started["metadata"]
    assert not keep_started(RAY_CLUSTER, applied, started, "kubectl-client-side-apply")
    job = Job.of(RAY_CLUSTER, applied)
    assert elastic.gates_its_pods(job) and job.sizes() == {"head": 1, "gpu": 5}
