"""What each description makes of a manifest and of a status."""

from copy import deepcopy
from datetime import timedelta

import pytest
import yaml

from hub import config
from hub.api import keys
from hub.errors import ConfigError, InvalidObjectError
from hub.jobs.admission import validation
from hub.jobs.job import Job
from hub.jobs.kind import Activity
from hub.jobs.paths import find, put
from hub.jobs.pods.constraints import HOSTNAME, Constraints, PodSetInfo, Toleration
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.pods.requests import pod_requests, rounded
from hub.jobs.pods.topology import GATE, POD_SET_LABEL, gated
from hub.jobs.registry import DEFAULT_KINDS, JobKinds
from hub.jobs.remote.remote_job import remote_job, rewrite
from hub.jobs.start import start
from hub.lifecycle.model.records import Demand, PriorityClass
from hub.lifecycle.objects.remote_workload import workload_copy
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.transitions.prebuilt import out_of_sync
from hub.scheduling.config.demand import Priorities, demand_of
from tests.support.objects import manifests, samples
from tests.support.objects.samples import GPU, pod, replicated
from tests.support.objects.values import NOW, workload_object

EVERY = pytest.mark.parametrize("sample", [*samples.BUILT_IN, samples.SWEEP], ids=lambda sample: sample.name)
CONFIG, _ = config.load(samples.SWEEP_CONFIG)


def job(sample, status=None, runtime=samples.RUNTIME, **changes):
    """`changes` are by path, with `__` for the dots."""
    manifest = deepcopy(manifests.as_stored(sample.manifest("ns"), generation=3))
    for path, value in changes.items():
        put(manifest, path.replace("__", "."), value)
    kinds = JobKinds(CONFIG, lambda resource, key: {"spec": deepcopy(runtime)})
    return Job.of(kinds.find(sample.resource.group, sample.resource.kind), manifest | {"status": status or {}})


def sizes(of):
    """As `Sample.pod_sets`."""
    requests = ((each, dict(rounded(pod_requests(each.pod_spec)))) for each in of.pod_sets())
    return {each.name: (each.count, amounts.get(GPU, 0) // 1000, amounts.get("cpu", 0)) for each, amounts in requests}


@EVERY
def test_pod_sets_are_counted_in_kueues_order(sample):
    assert list(sizes(job(sample)).items()) == list(sample.pod_sets.items())


@EVERY
def test_readiness_and_both_outcomes_are_read_and_no_outcome_is_shown_as_progress(sample):
    assert (job(sample).activity(), job(sample).has_had_pods) == (Activity(), False)
    running = job(sample, sample.running)
    assert (running.activity().ready, running.activity().pods > 0, running.result) == (True, True, None)
    outcomes = running.kind.outcomes
    for succeeded, status in ((True, sample.succeeded), (False, sample.failed)) if sample.failed else ():
        assert (result := job(sample, status).result).succeeded is succeeded
        assert outcomes.result(outcomes.ended(result, NOW)).succeeded is succeeded
        assert outcomes.progress(running.manifest(), status) == sample.running


@EVERY
def test_a_flavor_reaches_every_pod_set_and_is_taken_back(sample):
    submitted = job(sample)
    pod_set_info = PodSetInfo((("pool", "a"),), (Toleration("spot", "Exists"),))
    grants = {name: (count, pod_set_info) for name, (count, *_) in sample.pod_sets.items()}
    copy, started = remote_job(submitted, "origin", "attempt", grants), submitted.manifest()
    start(submitted.kind, started, "attempt", grants)
    for role in (role for manifest in (copy, started) for role in submitted.kind.roles(manifest)):
        spec = role.template["spec"]
        assert (spec["nodeSelector"], spec["tolerations"]) == ({"pool": "a"}, [{"key": "spot", "operator": "Exists"}])
    assert rewrite(copy, Job.of(submitted.kind, manifests.as_stored(copy))) is None
    assert Job.of(submitted.kind, started).pod_sets() == submitted.pod_sets()


@EVERY
def test_the_workload_for_a_workers_queue_matches_the_job_that_follows_it(sample):
    submitted, original = job(sample), workload_object()
    remote = remote_job(submitted, "origin", "attempt", {})
    copy = workload_copy(original.meta, Demand("queue"), submitted.kind, remote)
    there = WorkloadObject.of(manifests.as_stored(copy), DEFAULT_KINDS)
    assert out_of_sync(Job.of(submitted.kind, manifests.as_stored(remote)), there) is None
    assert out_of_sync(Job.of(submitted.kind, manifests.as_stored(remote)), original).reason == "OutOfSync"


@EVERY
@pytest.mark.parametrize("junk", [None, "text", 7, [None], {"conditions": 7, "replicaStatuses": [7], "phase": []}])
def test_nonsense_in_a_spec_is_named_and_in_a_status_says_nothing(sample, junk):
    broken = job(sample, junk if isinstance(junk, dict) else None, junk, spec=dict.fromkeys(sample.spec, junk))
    assert (broken.result, broken.activity().ready) == (None, False)
    with pytest.raises(InvalidObjectError):
        broken.pod_sets()


def test_a_copied_status_is_of_the_managers_generation_and_its_text_is_plain():
    remote = {"conditions": [{"type": "Completed", "status": "True", "observedGeneration": 1, "message": "a\x1b[2Jb"}]}
    ours = job(samples.JOB_SET)
    (shown,) = ours.kind.outcomes.conclusion(ours.manifest(), remote, NOW)["conditions"]
    assert (shown["observedGeneration"], shown["message"]) == (3, "a [2Jb")


def test_a_jobsets_finished_jobs_free_their_quota_unless_a_restart_could_run_them_again():
    status = {"replicatedJobsStatus": [{"name": "workers", "succeeded": 1, "active": 1}]}
    assert job(samples.JOB_SET, status).activity() == Activity(1, False, (("workers", 3),))
    assert job(samples.JOB_SET, status, spec__failurePolicy={"maxRestarts": 2}).activity().reclaimable == ()


def test_a_kubeflow_jobs_scheduling_policy_names_its_priority():
    urgent = job(samples.PYTORCH_JOB, spec__runPolicy__schedulingPolicy={"priorityClass": "high"})
    priorities = Priorities({PriorityClass("PriorityClass", "high"): 7})
    demand, problem = demand_of(urgent, None, priorities, RequestRules([], {}, CONFIG.resources))
    assert (demand.priority, problem) == (7, None)


def test_a_kubeflow_role_counts_however_it_is_spelled_but_only_once():
    specs = {"worker": {"replicas": 4, "template": pod(8)}}
    assert sizes(job(samples.PYTORCH_JOB, spec__pytorchReplicaSpecs=specs)) == {"worker": (4, 8, 1000)}
    with pytest.raises(InvalidObjectError, match="'worker' is given twice"):
        job(samples.PYTORCH_JOB, spec__pytorchReplicaSpecs=specs | {"Worker": specs["worker"]}).pod_sets()


def test_what_kuberay_adds_is_counted():
    assert sizes(job(samples.RAY_JOB, spec__submissionMode="SidecarMode")) == {
        "head": (1, 0, 1500),
        "gpu": (4, 1, 1000),
    }
    small = {"template": manifests.pod_template(requests={"cpu": "100m"})}
    group = {"groupName": "g", "replicas": 0, "minReplicas": 3, "template": pod(1)}
    spec = {"headGroupSpec": small, "workerGroupSpecs": [group], "gcsFaultToleranceOptions": {}}
    assert sizes(job(samples.RAY_CLUSTER, spec=spec)) == {"head": (1, 0, 200), "g": (3, 1, 1000)}


def copy_of(submitted):
    return remote_job(submitted, "origin", "attempt", {})


def test_R_9_also_read_a_suspended_ray_group_has_no_pods_also_for_a_workers_queue():
    group = {"groupName": "g", "replicas": 2, "minReplicas": 2, "suspend": True, "template": pod(1)}
    for each, path in ((samples.RAY_CLUSTER, "spec"), (samples.RAY_JOB, "spec.rayClusterSpec")):
        ray = job(each, **{f"{path}.workerGroupSpecs": [group]})
        assert (sizes(ray)["g"], find(copy_of(ray), f"{path}.workerGroupSpecs[0].replicas")) == ((0, 1, 1000), 0)


@pytest.mark.parametrize(("options", "more"), [({}, 50), ({"resources": {"limits": {"cpu": 2}}}, 2000)])
def test_R_9_also_read_kuberays_collector_counts_in_every_ray_pod_and_is_not_in_the_copy(options, more):
    ray = job(samples.RAY_JOB, spec__rayClusterSpec__historyServerOptions__collectorOptions={"image": "i"} | options)
    assert sizes(ray) == {"head": (1, 0, 1000 + more), "gpu": (4, 1, 1000 + more), "submitter": (1, 0, 500)}
    template = find(copy_of(ray), "spec.rayClusterSpec.workerGroupSpecs[0].template")
    labels = {keys.ATTEMPT: "attempt", keys.POD_SET: "gpu"}
    assert (template["spec"], template["metadata"]["labels"]) == (pod(1)["spec"], labels)


def test_R_9_also_read_an_mpi_jobs_workers_default_to_0_and_those_of_other_kinds_to_1():
    mpi = job(samples.MPI_JOB, spec__mpiReplicaSpecs__Worker={"template": pod(2)})
    assert sizes(mpi) == {"launcher": (1, 0, 1000), "worker": (0, 2, 1000)}
    assert find(copy_of(mpi), "spec.mpiReplicaSpecs.Worker.replicas") == 0
    assert sizes(job(samples.JAX_JOB, spec__jaxReplicaSpecs__Worker={"template": pod(2)})) == {"worker": (1, 2, 1000)}


@pytest.mark.parametrize("sample", samples.KUBEFLOW, ids=lambda sample: sample.name)
def test_R_12_a_running_kubeflow_job_is_ready_only_with_all_its_replicas(sample):
    def is_ready(**workers):
        counts = sample.running["replicaStatuses"] | {"Worker": workers}
        return job(sample, sample.running | {"replicaStatuses": counts}).activity().ready

    but_one = sample.pod_sets["worker"][0] - 1
    assert not is_ready() and not is_ready(active=but_one) and not is_ready(active=but_one, failed=1)
    assert is_ready(active=but_one, succeeded=1)


@pytest.mark.parametrize("sample", samples.KUBEFLOW, ids=lambda sample: sample.name)
def test_a_kubeflow_jobs_copy_keeps_the_pods_that_have_ended_for_their_logs(sample):
    policy = "spec.runPolicy.cleanPodPolicy"
    copies = [copy_of(job(sample, **{policy: asked})) for asked in ("All", "Running", "None", None)]
    assert [find(copy, policy) for copy in copies] == ["Running", "Running", "None", None]


def deleting_itself(**condition):
    rules = [{"policy": "DeleteCluster", "condition": {"jobStatus": "FAILED"}}]
    return {"spec__deletionStrategy": {"deletionRules": [*rules, {"policy": "DeleteSelf", "condition": condition}]}}


RAY_FAILED = {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED"}
TIMES_TO_LIVE = {
    "JobSet": (samples.JOB_SET, None, {}, 3600),
    **{each.name: (each, None, {}, 3600) for each in samples.KUBEFLOW if each is not samples.MPI_JOB},
    "an MPIJob's is its launcher's": (samples.MPI_JOB, None, {}, None),
    "the manager's operator applies it": (samples.JOB_SET, None, {"spec__managedBy": None}, None),
    "not a number": (samples.JOB_SET, None, {"spec__ttlSecondsAfterFinished": "soon"}, None),
    "RayJob": (samples.RAY_JOB, None, {}, 3600),
    "a RayJob's is for its success": (samples.RAY_JOB, RAY_FAILED, {}, None),
    "a RayJob's is its cluster's": (samples.RAY_JOB, None, {"spec__deletionStrategy": None}, None),
    "a RayJob's rule": (samples.RAY_JOB, RAY_FAILED, deleting_itself(jobDeploymentStatus="Failed", ttlSeconds=9), 9),
    "a RayJob's rule for another end": (samples.RAY_JOB, RAY_FAILED, deleting_itself(jobStatus="SUCCEEDED"), None),
    "a configured kind": (samples.SWEEP, None, {}, 3600),
}


@pytest.mark.parametrize("case", TIMES_TO_LIVE)
def test_R_19_the_hub_keeps_a_finished_job_as_long_as_its_operator_would(case):
    sample, status, changes, seconds = TIMES_TO_LIVE[case]
    finished = job(sample, status or sample.succeeded, **{f"{sample.control}.managedBy": keys.MULTIKUEUE} | changes)
    assert finished.time_to_live == (seconds and timedelta(seconds=seconds))


def test_a_configured_kinds_copy_has_neither_its_time_to_live_nor_what_is_to_be_stripped():
    assert copy_of(job(samples.SWEEP))["spec"].keys() == {"driver", "pools", "paused"}


def test_R_19_a_ray_jobs_copy_survives_an_operator_that_deletes_finished_jobs_after_their_time_to_live():
    spec = copy_of(job(samples.RAY_JOB, spec__ttlSecondsAfterFinished=0))["spec"]
    assert timedelta(seconds=spec["ttlSecondsAfterFinished"]) > timedelta(days=365)


def runtime_with(resources, **policy):
    template = put(pod(name="node"), "spec.containers", [{"name": "node", "resources": resources}])
    return policy | {"template": {"spec": {"replicatedJobs": [replicated("node", template, step="trainer")]}}}


@pytest.mark.parametrize(
    ("own", "policy", "expected"),
    [
        ({"limits": {"cpu": 4}}, {"mlPolicy": {}}, (3, 8, 2000)),
        ({"requests": {"cpu": 3}}, {"mlPolicy": {}}, (3, 8, 3000)),
        ({"limits": {GPU: 1}}, {"mlPolicy": {}}, (3, 1, 2000)),
        ({"limits": {GPU: 1}}, {}, (3, 8, 2000)),
    ],
)
def test_R_7_resources_per_node_are_merged_by_key_into_a_runtime_that_has_an_ml_policy(own, policy, expected):
    runtime = runtime_with({"requests": {"cpu": 2}, "limits": {GPU: 8}}, **policy)
    assert sizes(job(samples.TRAIN_JOB, runtime=runtime, spec__trainer__resourcesPerNode=own)) == {"node": expected}


def test_R_7_runtimes_differ_if_a_merge_can_make_them_differ():
    runtimes = [runtime_with({block: {"cpu": 2}}, mlPolicy={}) for block in ("requests", "limits")]
    runtimes.append(runtime_with({"limits": {"cpu": "2000m"}}))
    assert len({job(samples.TRAIN_JOB).kind.runtime_outline({"spec": each}) for each in runtimes}) == 3


GROWING = {
    "spec.workerGroupSpecs[0].maxReplicas": job(
        samples.RAY_CLUSTER, spec__workerGroupSpecs=[{"groupName": "g", "maxReplicas": 5, "template": pod(1)}]
    ),
    "spec.elasticPolicy.maxReplicas": job(samples.PYTORCH_JOB, spec__elasticPolicy={"maxReplicas": 4, "metrics": [{}]}),
}


@pytest.mark.parametrize("path", GROWING)
def test_a_job_that_could_outgrow_its_quota_is_refused_also_inside_an_app_wrapper(path):
    wrapper = job(samples.APP_WRAPPER, spec__components=[{"template": GROWING[path].manifest()}])
    for each, prefix in ((GROWING[path], ""), (wrapper, "spec.components[0].template.")):
        (problem,) = validation.problems(each.kind, each.manifest(), None, has_default_queue=False)
        assert str(problem).startswith(f"{prefix}{path}: must") and "could outgrow its quota" in str(problem)


@pytest.mark.parametrize(
    ("as_node", "expected"),
    [
        (True, {"launcher": (1, 2, 2000), "node": (2, 2, 2000)}),
        (False, {"launcher": (1, 2, 2000), "node": (3, 0, 1000)}),
    ],
)
def test_an_mpi_runtimes_launcher_can_be_one_of_the_nodes(as_node, expected):
    jobs = [replicated("launcher", pod(name="node"), step="trainer"), replicated("node", pod(name="node"))]
    runtime = {"mlPolicy": {"mpi": {"runLauncherAsNode": as_node}}, "template": {"spec": {"replicatedJobs": jobs}}}
    assert sizes(job(samples.TRAIN_JOB, runtime=runtime)) == expected


def test_a_train_jobs_patches_and_secrets_reach_its_pod_sets_and_kueues_patch_stays_behind():
    def patch(manager, **spec):
        jobs = [{"name": "node", "template": {"spec": {"template": {"spec": spec}}}}]
        return put({"manager": manager}, "trainingRuntimeSpec.template.spec.replicatedJobs", jobs)

    own = patch("me", nodeSelector={"zone": "a"}, containers=[{"name": "node", "volumeMounts": [{"mountPath": "/d"}]}])
    dataset = {"storageUri": "hf://a", "secretRef": {"name": "token"}}
    patches = [own, patch(f"{keys.KUEUE}/manager")]
    train = job(samples.TRAIN_JOB, spec__runtimePatches=patches, spec__initializer__dataset=dataset)
    initializer, node = (each.pod_spec for each in train.pod_sets())
    assert find(initializer, "containers[0].envFrom") == [{"secretRef": {"name": "token"}}]
    assert (node["nodeSelector"], find(node, "containers[0].image")) == ({"zone": "a"}, "busybox")
    copied = remote_job(train, "origin", "attempt", {})["spec"]["runtimePatches"]
    assert [each["manager"] for each in copied] == ["me", "federation.hub/manager"]


def test_an_app_wrapper_must_declare_the_pods_that_its_operator_cannot_find():
    component = {"template": samples.TF_JOB.manifest("ns")}
    with pytest.raises(InvalidObjectError, match="wraps a TFJob must declare its podSets"):
        job(samples.APP_WRAPPER, spec__components=[component]).pod_sets()
    component["podSets"] = [{"replicas": 2, "path": "template.spec.tfReplicaSpecs.Worker.template"}]
    assert sizes(job(samples.APP_WRAPPER, spec__components=[component])) == {"appwrapper-0": (2, 1, 1000)}


def test_a_failed_app_wrapper_holds_its_quota_until_its_pods_are_removed():
    assert job(samples.APP_WRAPPER, {"phase": "Failed"} | samples.says("ResourcesDeployed")).result is None


def test_frameworks_choose_among_the_built_in_kinds():
    kinds = JobKinds(
        config.Config.model_validate({"integrations": {"frameworks": ["batch/job", "ray.io/rayjob", "spark"]}})
    )
    assert [kind.name for kind in kinds] == ["Job", "RayJob"]
    assert [warning.split()[0] for warning in kinds.warnings] == ["spark"]


def test_pods_and_services_are_queued_only_if_frameworks_names_them():
    assert (DEFAULT_KINDS.get("Pod"), DEFAULT_KINDS.get("RayService"), DEFAULT_KINDS.pod_frameworks) == (None, None, ())
    kinds = JobKinds(
        config.Config.model_validate({"integrations": {"frameworks": ["deployment", "ray.io/rayservice"]}})
    )
    assert ([kind.name for kind in kinds], kinds.warnings) == (["RayService", "Pod"], [])
    assert [each.kind for each in kinds.for_later] == ["Pod", "StatefulSet", "LeaderWorkerSet", "MPIJob"]


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"suspend": "paused"}, "jobKinds.0.suspend: 'paused' must be field names joined by dots, such as spec.name"),
        ({"ready": {"field": "status.phase"}}, "jobKinds.0.ready: give either `condition`, or `field` and `is`"),
        ({"podSets": [{"template": "spec.driver"}]}, "jobKinds.0.podSets.0: without `each`, give `name`"),
        ({"podset": []}, "jobKinds.0.podset: Extra inputs are not permitted"),
        ({"apiVersion": "ray.io/v1", "kind": "RayJob"}, "the hub already queues RayJob.ray.io"),
    ],
)
def test_a_faulty_description_is_named(tmp_path, changes, text):
    (description,) = yaml.safe_load(samples.SWEEP_CONFIG.read_text())["jobKinds"]
    (file := tmp_path / "config.yaml").write_text(yaml.safe_dump({"jobKinds": [description | changes]}))
    with pytest.raises(ConfigError) as raised:
        JobKinds(config.load(file)[0])
    assert text in str(raised.value)


@EVERY
def test_a_node_plan_reaches_every_pod_set_and_a_gate_is_taken_back(sample):
    original = job(sample)
    gates = {name: (count, gated("train", name, Constraints())) for name, count in original.sizes().items()}
    manifest = original.manifest()
    start(original.kind, manifest, "a1", gates)
    for role in original.kind.roles(manifest):
        assert role.template["spec"]["schedulingGates"] == [{"name": GATE}]
        assert role.template["metadata"]["labels"][POD_SET_LABEL] == role.name
    submitted = original.kind.roles(Job.of(original.kind, manifest).as_submitted())
    assert not any("schedulingGates" in role.template["spec"] for role in submitted)

    away = {name: (count, PodSetInfo(avoided_hosts=("a1",))) for name, count in original.sizes().items()}
    copy = remote_job(original, "us", "a1", away)
    if sample is samples.APP_WRAPPER:  # Its podSetInfos would drop the field, and the placement would fail for that.
        assert "affinity" not in str(copy)
        return
    for role in original.kind.roles(copy):
        (term,) = find(role.template, "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution")
        assert term["preference"]["matchExpressions"] == [{"key": HOSTNAME, "operator": "NotIn", "values": ["a1"]}]
