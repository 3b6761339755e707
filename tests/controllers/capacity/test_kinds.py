"""Each kind of job, with the test as its operator."""

from copy import deepcopy
from dataclasses import replace

import pytest
import yaml

from hub.api import keys, quantity
from hub.api.resources import JOBS, LIMIT_RANGES, PODS, RESOURCE_FLAVORS, TRAINING_RUNTIMES, WORKLOADS, Resource
from hub.jobs.paths import find
from tests.support.actors.kube import condition, is_true, refusal
from tests.support.actors.operator import Operator
from tests.support.fleets import chart
from tests.support.fleets.gpu_fleet import grant
from tests.support.fleets.hub_process import run_hub
from tests.support.objects import crds, manifests, samples
from tests.support.objects.samples import GPU
from tests.support.waiting import eventually

CRON_JOBS = Resource("batch", "v1", "CronJob", "cronjobs", namespaced=True)
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", namespaced=True)
LEADER_WORKER_SETS = samples.kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
RAY_SERVICES = samples.kind("ray.io/v1", "RayService")
POOL = {"pool": "training"}


@pytest.fixture
def queue(fleet, team, admin):
    """Its flavor leads to worker1's only node."""
    admin.node("worker1", 64, POOL, cpu=128)
    team.make(RESOURCE_FLAVORS, spec={"nodeLabels": POOL})
    groups = [manifests.resource_group({team.name: {"cpu": 128, GPU: 64, "memory": "256Gi"}})]
    team.queue(resourceGroups=groups)
    team.queue(name="here", check=None, resourceGroups=groups)


def live_through(fleet, team, chosen):
    """All at once: started, evicted, started again, finished. And one orphan of each kind is collected."""
    operators = [Operator(sample, fleet, team) for sample in chosen]
    for operator in operators:
        sample, job = operator.sample, operator.submit()
        assert (sample.is_suspended(job), find(job, f"{sample.control}.managedBy")) == (True, keys.MULTIKUEUE)
        orphan = sample.manifest(team.name, "orphan", labels={keys.ORIGIN: "multikueue"})
        fleet.workers["worker2"].create(sample.resource, orphan | {"spec": job["spec"]})

    for operator in operators:
        sample, remote = operator.sample, operator.run()
        labels, selector = sample.pod_set_info(remote)
        assert (labels[keys.ATTEMPT], selector) == (remote["metadata"]["labels"][keys.ATTEMPT], POOL)
        assert find(remote, f"{sample.control}.managedBy") != keys.MULTIKUEUE
        assert sample.stripped is None or find(remote, sample.stripped) is None
    for operator in operators:
        operator.shows(operator.sample.running)
        workload = eventually(lambda o=operator: is_true(found := team.workload(o.name), "PodsReady") and found)
        assignments = workload["status"]["admission"]["podSetAssignments"]
        usage = [(a["name"], a["count"], quantity.amounts(a["resourceUsage"])) for a in assignments]
        charged = [(name, n, used.get(GPU, 0) / 1000 / n, used["cpu"] / n) for name, n, used in usage]
        assert charged == [(name, *each) for name, each in operator.sample.pod_sets.items()]
        fleet.manager.patch(WORKLOADS, workload["metadata"]["name"], {"spec": {"active": False}}, team.name)

    for operator in operators:
        team.reaches(operator.name, "suspended")
        assert operator.is_gone_from_its_worker()
        operator.shows(None)
        assert operator.sample.is_suspended(operator.job())
        fleet.manager.patch(
            WORKLOADS, team.workload(operator.name)["metadata"]["name"], {"spec": {"active": True}}, team.name
        )

    for operator in operators:
        operator.run()
        if operator.sample.succeeded:
            operator.says(operator.sample.succeeded)
        else:
            fleet.manager.delete(operator.sample.resource, operator.name, team.name)
    for operator in operators:
        outcome = "succeeded" if operator.sample.succeeded else "deleted"
        team.reaches(operator.name, outcome)
        if operator.sample.succeeded:
            operator.shows(operator.sample.succeeded)
            eventually(lambda o=operator: condition(team.workload(o.name), "Finished").get("reason") == "Succeeded")
        eventually(operator.is_gone_from_its_worker)
        assert team.attempts(operator.name) == [("worker1", "suspended"), ("worker1", outcome)]
        eventually(lambda o=operator: not fleet.workers["worker2"].list(o.sample.resource, team.name))


def test_each_built_in_kind_goes_from_submit_through_eviction_to_its_outcome_and_is_collected(fleet, team, queue):
    for cluster in (fleet.manager, fleet.workers["worker1"]):
        team.make(TRAINING_RUNTIMES, "torch", on=cluster, spec=samples.RUNTIME)
    live_through(fleet, team, samples.BUILT_IN)


def test_a_made_up_kind_works_from_the_configuration_alone_and_is_left_alone_while_it_cannot_be_read(
    fleet, team, queue
):
    install = ("install", "--url", fleet.sandbox.hub_url, "--config", samples.SWEEP_CONFIG)
    assert fleet.hub.command(*install).returncode == 0
    role = yaml.safe_load(run_hub("cluster", "role", "--config", samples.SWEEP_CONFIG).stdout)
    role["rules"] = [rule for rule in role["rules"] if rule["resources"] == ["sweeps"]]
    for worker in fleet.workers.values():
        grant(team, worker, role)
    config = yaml.safe_load(samples.SWEEP_CONFIG.read_text())
    roles = chart.objects_in(chart.rendered("--show-only=templates/hub-roles.yaml", config=config))
    rules = [rule for each in roles for rule in each.get("rules", ()) if rule["apiGroups"] == ["tuning.example.com"]]
    grant(team, fleet.manager, {"metadata": {"name": "sweeps"}, "rules": rules[::-1]})
    fleet.hub.start(config)
    live_through(fleet, team, [samples.SWEEP])

    operator = Operator(samples.SWEEP, fleet, team, "second")
    operator.submit()
    operator.run()
    fleet.hub.start()
    eventually(lambda: "it is not in the hub's configuration" in team.row("second")["message"])
    operator.says(samples.SWEEP.failed)
    config["jobKinds"][0]["apiVersion"] = "tuning.example.com/v2"
    fleet.hub.start(config)
    eventually(lambda: "it is not served as tuning.example.com/v2" in team.row("second")["message"])
    both = (samples.SWEEP.resource, crds.version("v1"), crds.version("v2") | {"storage": False})
    with crds.served_as(operator.worker, *both), crds.served_as(fleet.manager, *both):
        operator.shows(samples.SWEEP.failed)
    assert team.attempts("second") == [("worker1", "failed")]
    fleet.manager.delete(samples.SWEEP.resource, "second", team.name)


def test_a_train_job_waits_for_its_runtime_here_and_there_and_outlives_an_edit_to_it(fleet, team, admin, queue):
    operator = Operator(samples.TRAIN_JOB, fleet, team)
    operator.submit()
    assert "TrainingRuntime torch doesn't exist on the manager; the job waits" in fleet.manager.warnings
    assert "TrainingRuntime torch doesn't exist" in team.reaches(operator.name, "inadmissible")["message"]
    team.make(TRAINING_RUNTIMES, "torch", spec=samples.RUNTIME)
    admin.waits(operator.name, "worker1: TrainingRuntime torch does not exist there")
    worker = fleet.workers["worker1"]
    team.make(TRAINING_RUNTIMES, "torch", on=worker, spec=samples.RUNTIME | {"mlPolicy": {"numNodes": 8}})
    admin.waits(operator.name, "worker1: its TrainingRuntime torch has other pod counts or requests")
    worker.patch(TRAINING_RUNTIMES, "torch", {"spec": samples.RUNTIME}, team.name)
    operator.run()
    operator.shows(operator.sample.running)

    fleet.manager.delete(TRAINING_RUNTIMES, "torch", team.name)
    admin.run("later")
    operator.says(operator.sample.failed)
    operator.shows(operator.sample.failed)
    assert team.attempts(operator.name) == [("worker1", "failed")]


@pytest.fixture
def train_job(fleet, team, queue):
    for cluster in (fleet.manager, fleet.workers["worker1"]):
        team.make(TRAINING_RUNTIMES, "torch", on=cluster, spec=samples.RUNTIME)
    return Operator(samples.TRAIN_JOB, fleet, team)


def test_R_7_a_trainer_without_runtime_patches_is_refused_by_name_here_and_there(fleet, team, train_job):
    fields = dict.fromkeys(("runtimeRef", "trainer"), crds.ANYTHING)
    fields |= {"suspend": {"type": "boolean"}, "managedBy": {"type": "string"}}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    resource, worker = train_job.sample.resource, fleet.workers["worker1"]
    old = (resource, crds.version(resource.version, schema))
    with crds.served_as(fleet.manager, *old), refusal(403, "has no such field; upgrade to Trainer v2.2 or newer"):
        train_job.submit()
    with crds.served_as(worker, *old):
        probe = {"metadata": {"name": "probe", "namespace": team.name}, "spec": {"runtimePatches": []}}
        eventually(lambda: not worker.create(resource, probe, dryRun="All")["spec"])
        train_job.submit()
        eventually(lambda: ("worker1", "refused") in team.attempts(train_job.name))
    first, *_ = team.rows("attempts", train_job.name, "assigned_at")
    assert "its TrainJob has no spec.runtimePatches; upgrade it to Trainer v2.2 or newer" in first["message"]


def test_a_train_job_does_not_start_on_the_manager_if_its_job_set_requests_more_than_its_runtime_now_does(
    fleet, team, train_job
):
    def with_gpus(gpus):
        return {"replicatedJobs": [samples.replicated("node", samples.pod(gpus, "node"), step="trainer")]}

    def edit_runtime(gpus):
        fleet.manager.patch(TRAINING_RUNTIMES, "torch", {"spec": {"template": {"spec": with_gpus(gpus)}}}, team.name)

    edit_runtime(100)
    spec = {"runtimeRef": train_job.sample.spec["runtimeRef"]}
    owner = train_job.submit(metadata=train_job.sample.manifest(team.name, queue="here")["metadata"], spec=spec)
    metadata = {"ownerReferences": [manifests.controlled_by(owner)]}
    team.make(samples.JOB_SET.resource, "child", metadata=metadata, spec=with_gpus(2))
    eventually(lambda: GPU in team.waiting_message(train_job.name))
    edit_runtime(1)
    assert "create the job again" in team.reaches(train_job.name, "inadmissible")["message"]
    assert team.attempts(train_job.name) == []
    edit_runtime(2)
    team.reaches(train_job.name, "running")


def test_R_19_a_train_job_goes_before_its_job_set_so_that_none_is_made_again_and_its_attempt_ends_after_it(
    fleet, team, admin, train_job
):
    train_job.submit()
    remote, worker, job_sets = train_job.released(), train_job.worker, samples.JOB_SET.resource
    metadata = find(remote, "spec.runtimePatches[0].trainingRuntimeSpec.template.metadata", {}) | {
        "ownerReferences": [manifests.controlled_by(remote) | {"blockOwnerDeletion": True}],
        "finalizers": ["example.com/slow"],
    }
    team.make(job_sets, "child", on=worker, metadata=metadata, spec=samples.JOB_SET.spec)
    admin.run("after-the-child")
    name = team.workload(train_job.name)["metadata"]["name"]
    fleet.manager.patch(WORKLOADS, name, {"spec": {"active": False}}, team.name)
    eventually(lambda: train_job.job(worker) is None)
    admin.run("after-the-deletion")
    assert team.row(train_job.name)["state"] == "stopping"
    worker.patch(job_sets, "child", {"metadata": {"finalizers": None}}, team.name)
    team.reaches(train_job.name, "suspended")


def test_R_19_a_finished_job_is_deleted_from_the_manager_when_its_time_to_live_is_over(fleet, team, queue):
    kept, job_set = (Operator(samples.JOB_SET, fleet, team, name) for name in ("kept", "short"))
    pytorch_job = Operator(samples.PYTORCH_JOB, fleet, team)
    kept.submit()
    job_set.submit(spec=job_set.sample.spec | {"ttlSecondsAfterFinished": 2})
    pytorch_job.submit(spec=pytorch_job.sample.spec | {"runPolicy": {"ttlSecondsAfterFinished": 0}})
    for operator in (kept, job_set, pytorch_job):
        operator.released()
        operator.says(operator.sample.failed if operator is pytorch_job else operator.sample.succeeded)
    eventually(lambda: job_set.job() is None and pytorch_job.job() is None)
    assert (team.row("short")["state"], team.row(pytorch_job.name)["state"]) == ("succeeded", "failed")
    kept.shows(kept.sample.succeeded)
    fleet.manager.patch(kept.sample.resource, "kept", {"spec": {"ttlSecondsAfterFinished": 0}}, team.name)
    eventually(lambda: kept.job() is None)


def test_R_8_a_job_that_runs_on_the_manager_queues_again_when_its_requests_are_edited(fleet, team, admin, queue):
    operator = Operator(samples.PYTORCH_JOB, fleet, team)
    sample, name = operator.sample, operator.name
    operator.submit(metadata=sample.manifest(team.name, queue="here")["metadata"])

    def edit(**changes):
        (container,) = deepcopy(samples.pod(1)["spec"]["containers"])
        master = {"template": {"spec": {"containers": [container | changes]}}}
        fleet.manager.patch(sample.resource, name, {"spec": {"pytorchReplicaSpecs": {"Master": master}}}, team.name)

    def master_gpus():
        usage = find(team.workload(name), "status.admission.podSetAssignments[0].resourceUsage", {})
        return not sample.is_suspended(operator.job()) and usage.get(GPU)

    eventually(lambda: master_gpus() == "1")
    team.make(LIMIT_RANGES, spec={"limits": [{"type": "Container", "default": {"memory": "1Gi"}}]})
    admin.run("after-the-limit-range")
    fleet.manager.delete(LIMIT_RANGES, team.name, team.name)
    admin.run("without-the-limit-range")
    edit(image="another")
    admin.run("after-the-image")
    assert [outcome for _, outcome in team.attempts(name)] == [None]

    edit(resources={"limits": {"cpu": 1, GPU: 8}})
    eventually(lambda: master_gpus() == "8")
    assert [outcome for _, outcome in team.attempts(name)] == ["evicted", None]


def test_the_children_of_a_job_on_the_manager_are_not_queued_and_its_flavor_is_taken_back(fleet, team, admin, queue):
    sample = samples.APP_WRAPPER
    parent = Operator(sample, fleet, team)
    parent.submit(metadata=sample.manifest(team.name, queue="here")["metadata"])
    owner = eventually(lambda: not sample.is_suspended(job := parent.job()) and job)
    assert sample.pod_set_info(owner)[1] == POOL
    for resource, spec in ((samples.JOB_SET.resource, samples.JOB_SET.spec), (JOBS, manifests.job("child")["spec"])):
        labels = {keys.QUEUE_NAME: "queue"} if resource is JOBS else {}
        metadata = {"labels": labels, "ownerReferences": [manifests.controlled_by(owner)]}
        owner = team.make(resource, "child", metadata=metadata, spec=spec)
        assert not owner["spec"].get("suspend") and "managedBy" not in owner["spec"]
    admin.run("later")
    assert team.row("child") == {}

    fleet.manager.patch(
        WORKLOADS, team.workload(parent.name)["metadata"]["name"], {"spec": {"active": False}}, team.name
    )
    eventually(lambda: sample.is_suspended(job := parent.job()) and sample.pod_set_info(job)[1] == {})
    for phase in ("Succeeded", "Terminating"):
        fleet.manager.patch(sample.resource, parent.name, {"status": {"phase": phase}}, team.name, "status")
    admin.run("last")
    assert "gone back" not in fleet.hub.log_path.read_text()


def test_a_job_is_stopped_if_the_managers_operator_turns_out_to_ignore_managed_by(fleet, team, queue):
    operator = Operator(samples.MPI_JOB, fleet, team)
    owner = manifests.controlled_by(operator.submit())
    operator.run()
    team.make(JOBS, "launcher", metadata={"ownerReferences": [owner]}, spec=manifests.job("launcher")["spec"])
    assert "ignores managedBy" in team.reaches(operator.name, "inadmissible")["message"]
    eventually(lambda: operator.sample.is_suspended(operator.job()))
    assert operator.is_gone_from_its_worker()


def test_a_child_that_carries_its_parents_labels_on_a_worker_is_no_orphan(fleet, team, queue):
    operator, worker = Operator(samples.RAY_JOB, fleet, team), fleet.workers["worker1"]
    operator.submit()
    remote = operator.run()
    inherited = {"labels": remote["metadata"]["labels"], "ownerReferences": [manifests.controlled_by(remote)]}
    team.make(samples.RAY_CLUSTER.resource, "child", on=worker, metadata=inherited, spec=samples.RAY_CLUSTER.spec)
    assert fleet.hub.command("gc").returncode == 0
    assert "deletionTimestamp" not in worker.get(samples.RAY_CLUSTER.resource, "child", team.name)["metadata"]


def test_an_indexed_job_that_a_cron_job_has_made_is_federated(fleet, team, queue):
    job = manifests.job("tick", team.name, completionMode="Indexed", completions=2, parallelism=2)
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    cron = team.make(CRON_JOBS, spec={"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": template})
    team.make(
        JOBS, "tick", metadata=job["metadata"] | {"ownerReferences": [manifests.controlled_by(cron)]}, spec=job["spec"]
    )
    team.completes("tick")
    assert (team.job("tick")["status"]["completedIndexes"], team.started_pods()) == ("0,1", ["tick", "tick"])


def test_what_the_hub_will_not_queue_says_so(fleet, team):
    labelled = {"labels": {keys.QUEUE_NAME: "queue"}}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": samples.pod()["spec"] | {"restartPolicy": "Always"}}
    replicas = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    for resource in (LEADER_WORKER_SETS, RAY_SERVICES):
        crds.install(fleet.manager, resource)
    for resource, spec, why in (
        (
            replace(DEPLOYMENTS, kind="StatefulSet", plural="statefulsets"),
            replicas,
            "adds statefulset to integrations.frameworks",
        ),
        (LEADER_WORKER_SETS, {}, "adds leaderworkerset.x-k8s.io/leaderworkerset to integrations.frameworks"),
        (RAY_SERVICES, {}, "adds ray.io/rayservice to integrations.frameworks"),
        (PODS, samples.pod()["spec"] | {"automountServiceAccountToken": False}, "adds pod to integrations.frameworks"),
        (DEPLOYMENTS, replicas, "adds deployment to integrations.frameworks"),
        (samples.RAY_JOB.resource, {"clusterSelector": {"ray.io/cluster": "a"}}, "it runs on an existing RayCluster"),
    ):
        assert not team.make(resource, metadata=labelled, spec=spec)["spec"].get("suspend")
        assert f"{why}, so it runs outside any quota" in fleet.manager.warnings
    status, said = fleet.outcome("wait", f"rayjob/{team.name}", "-n", team.name, "--timeout", 0)
    assert status == 1 and "is not queued: it runs on an existing RayCluster" in said


def test_a_job_whose_pods_cannot_be_counted_is_refused(fleet, team):
    with refusal(403, "spec: its pods are not described as in a PyTorchJob"):
        Operator(samples.PYTORCH_JOB, fleet, team).submit(spec={"pytorchReplicaSpecs": ["Master"]})
    with refusal(403, "runPolicy in spec.runPolicy is not a mapping"):
        Operator(samples.PYTORCH_JOB, fleet, team).submit(spec=samples.PYTORCH_JOB.spec | {"runPolicy": "All"})
    with refusal(403, "spec.shutdownAfterJobFinishes: must be true"):
        Operator(samples.RAY_JOB, fleet, team).submit(spec=samples.RAY_JOB.spec | {"shutdownAfterJobFinishes": False})
