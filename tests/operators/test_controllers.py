"""Each kind under its project's own controller, which runs on the worker and on the manager."""

import json
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import pytest

from hub.api.resources import CLUSTER_QUEUES, RESOURCE_FLAVORS, TRAINING_RUNTIMES
from hub.jobs.paths import find
from tests.operators import jobs, scenarios
from tests.operators.jobs import EVERY, JOB_SET, POOL, PYTORCH_JOB, RAY_JOB, TRAIN_JOB, charged, of, requested
from tests.support.actors.kube import is_true
from tests.support.objects import manifests
from tests.support.objects.samples import replicated
from tests.support.waiting import eventually

_NODE = "template.spec.replicatedJobs[0].template.spec.template.spec.containers[0]"


@EVERY
@pytest.mark.parametrize("outcome", ["succeeded", "failed"])
def test_its_outcome_and_log_reach_the_manager_and_nothing_stays_on_the_worker(fleet, team, run, outcome):
    scenarios.end(fleet, team, run, outcome)


@EVERY
def test_it_is_charged_what_its_pods_request_and_is_evicted_runs_again_and_is_deleted(team, run):
    scenarios.evict(team, run)


@EVERY
def test_a_running_orphan_is_collected_with_all_that_its_controller_made(team, run):
    scenarios.collect(team, run)


@EVERY
def test_on_the_manager_it_gets_its_flavor_and_is_evicted_and_runs_again_to_its_end(team, run):
    run.submit(queue="here")
    pods = run.until_running(run.manager)
    assert charged(run.until_ready()) == requested(pods)
    assert [pod["spec"]["nodeSelector"] for pod in pods] == [POOL] * len(pods)
    run.set_active(False)
    team.reaches(run.name, "suspended")
    eventually(lambda: not run.pods(run.manager) and "nodeSelector" not in json.dumps(run.job()["spec"]))

    run.set_active(True)
    pods = run.until_running(run.manager)
    assert [pod["spec"]["nodeSelector"] for pod in pods] == [POOL] * len(pods)
    run.ray_says("SUCCEEDED")
    run.report("Succeeded", [pod for pod in pods if "ray.io/node-type" not in pod["metadata"]["labels"]])
    team.reaches(run.name, "succeeded")
    assert [outcome for _, outcome in team.attempts(run.name)] == ["suspended", "succeeded"]


@EVERY
def test_on_the_manager_it_fails_and_its_deletion_leaves_nothing(team, run):
    run.submit(queue="here")
    pods = run.until_running(run.manager)
    run.ray_says("FAILED")
    run.report("Failed", [pod for pod in pods if "ray.io/node-type" not in pod["metadata"]["labels"]])
    team.reaches(run.name, "failed")
    run.manager.delete(run.resource, run.name, team.name)
    eventually(lambda: not run.parts(run.manager) and not team.workload(run.name))
    assert team.attempts(run.name) == [("(manager)", "failed")]


@EVERY
def test_it_is_preempted_and_returns_when_the_urgent_job_is_over(team, run):
    scenarios.preempt(team, run)


@of(TRAIN_JOB)
def test_on_the_manager_it_does_not_start_with_more_than_its_edited_runtime_asks_for(team, run):
    def give_each_pod(gpus):
        runtime = deepcopy(jobs.RUNTIME)
        find(runtime, f"{_NODE}.resources.limits")[jobs.GPU] = gpus
        run.manager.patch(TRAINING_RUNTIMES, "plain", {"spec": runtime}, team.name)

    give_each_pod(8)
    run.submit(queue="here")
    eventually(lambda: "JobSet" in run.parts(run.manager) and jobs.GPU in team.waiting_message(run.name))
    give_each_pod(1)
    eventually(lambda: "create the job again" in team.waiting_message(run.name) or run.pods(run.manager))
    assert requested(run.pods(run.manager)) == {}


@of(TRAIN_JOB)
@pytest.mark.parametrize("policy", [{"torch": {}}, {"mpi": {}}, {"mpi": {"runLauncherAsNode": True}}], ids=str)
def test_it_is_charged_what_its_pods_request_under_each_ml_policy(team, run, policy):
    node = find(jobs.RUNTIME, "template.spec.replicatedJobs[0]")
    roles = [node | {"name": "launcher"}, replicated("node", find(node, "template.spec.template"))]
    runtime = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": roles if "mpi" in policy else [node]}}}
    for cluster in (run.manager, run.worker):
        team.make(TRAINING_RUNTIMES, "other", on=cluster, spec=runtime)
    run.submit(runtimeRef={"name": "other", "kind": TRAINING_RUNTIMES.kind})
    assert charged(run.until_ready()) == requested(run.pods(run.worker))
    assert "adds" not in team.row(run.name)["message"]


@of(RAY_JOB)
@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode", "HTTPMode"])
def test_it_is_charged_kuberays_own_submitter_in_each_mode(team, run, mode):
    run.submit(submissionMode=mode, submitterPodTemplate=None, submitterConfig=None)
    run.shows("Running")
    pods = eventually(lambda: len(made := run.pods(run.worker)) == 3 + (mode == "K8sJobMode") and made)
    assert charged(team.workload(run.name)) == requested(pods)
    assert "adds" not in team.row(run.name)["message"]
    assert [pod["spec"]["nodeSelector"] for pod in pods] == [POOL] * len(pods)


@of(RAY_JOB)
def test_the_retries_of_its_backoff_limit_are_one_attempt(team, run):
    run.ray_says("FAILED")
    run.submit("exit 1", backoffLimit=1)
    run.shows("Failed")
    run.until_collected()
    assert (run.job()["status"]["failed"], team.attempts(run.name)) == (2, [("worker1", "failed")])


@of(PYTORCH_JOB)
def test_it_runs_in_a_queue_of_gpus_alone_although_its_controller_adds_an_init_container(team, run):
    team.queue({jobs.GPU: 3}, name="gpus")
    spec = run.kind.spec(jobs.FOREVER, "")
    find(spec, "pytorchReplicaSpecs.Worker.template.spec.containers[0].resources")["limits"] = {jobs.GPU: 1}
    run.submit(queue="gpus", **spec)
    assert requested(run.until_running(run.worker))["cpu"] == 100
    run.until_ready()
    team.submit("later", queue="queue")
    team.completes("later")
    assert team.attempts(run.name) == [("worker1", None)]


@of(JOB_SET)
def test_R_12_its_later_stage_runs_when_the_first_is_over_and_the_first_gives_its_quota_back(team, run):
    driver, _ = run.kind.spec("sleep 2", "")["replicatedJobs"]
    _, workers = run.kind.spec(jobs.FOREVER, "")["replicatedJobs"]
    run.submit(replicatedJobs=[driver, workers | {"dependsOn": [{"name": "driver", "status": "Complete"}]}])
    run.until_ready()
    assert sorted(pod["status"]["phase"] for pod in run.pods(run.worker)) == ["Running", "Running", "Succeeded"]
    eventually(lambda: find(team.workload(run.name), "status.reclaimablePods") == [{"name": "driver", "count": 1}])


@of(TRAIN_JOB, RAY_JOB)
def test_R_21_its_log_is_kept_when_its_controller_ends_it_at_its_deadline(fleet, team, run):
    run.submit(f"echo so far; {jobs.FOREVER}", activeDeadlineSeconds=20)
    run.shows("Failed")
    run.until_collected()
    assert "deadline" in team.reaches(run.name, "failed")["message"].lower()
    assert "so far" in run.log(fleet)


@of(PYTORCH_JOB)
def test_R_18_a_deadline_that_is_set_while_it_runs_ends_it_and_its_log_is_kept(fleet, team, run):
    """Its controller has no timer, so the deadline must be over when the edit arrives."""
    run.submit(f"echo so far; {jobs.FOREVER}")
    run.until_running(run.worker)
    started = datetime.fromisoformat(eventually(lambda: find(run.job(), "status.startTime")))
    eventually(lambda: datetime.now(UTC) > started + timedelta(seconds=1))
    run.manager.patch(run.resource, run.name, {"spec": {"runPolicy": {"activeDeadlineSeconds": 1}}}, team.name)
    assert "deadline" in team.reaches(run.name, "failed")["message"]
    run.until_collected()
    assert "so far" in run.log(fleet)


@of(JOB_SET)
def test_on_the_manager_its_controller_keeps_the_node_labels_of_an_earlier_flavor(team, run):
    """A limit that docs/job-kinds.md states."""
    run.submit(queue="here")
    run.until_running(run.manager)
    run.set_active(False)
    team.reaches(run.name, "suspended")
    eventually(lambda: not run.pods(run.manager))
    team.make(RESOURCE_FLAVORS, f"{team.name}-spot", spec={"nodeLabels": {"spot": "true"}})
    groups = [manifests.resource_group({f"{team.name}-spot": {"cpu": 8, jobs.GPU: 4, "memory": "8Gi"}})]
    run.manager.patch(CLUSTER_QUEUES, f"{team.name}-here", {"spec": {"resourceGroups": groups}})
    run.set_active(True)
    assert run.until_running(run.manager)[0]["spec"]["nodeSelector"] == POOL | {"spot": "true"}


@of(TRAIN_JOB)
def test_R_7_the_runtimes_gpus_are_charged_beside_the_jobs_own_resources_per_node(run):
    run.submit()
    pods = run.until_running(run.worker)
    assert charged(run.until_ready()) == requested(pods)
    assert requested(pods)[jobs.GPU] == 2000


@of(RAY_JOB)
def test_R_9_also_read_what_kuberay_adds_is_charged_and_a_suspended_group_is_not(run):
    storage = [{"name": "STORAGE_BACKEND", "value": "gcs"}, {"name": "GCS_BUCKET", "value": "history"}]
    history = {"historyServerOptions": {"collectorOptions": {"image": "collector", "env": storage}}}
    cluster = RAY_JOB.spec("", "")["rayClusterSpec"] | history
    run.submit(rayClusterSpec=cluster)
    pods = run.until_running(run.worker)
    assert sorted(len(pod["spec"]["containers"]) for pod in pods) == [1, 2, 2, 2]
    assert charged(run.until_ready()) == requested(pods)


@of(PYTORCH_JOB)
def test_R_12_it_is_not_ready_when_its_controller_calls_it_running_with_one_pod(team, run):
    run.submit(queue="here")
    pods = eventually(lambda: len(made := run.pods(run.manager)) == 3 and made)
    run.report("Running", [pod for pod in pods if "master" in pod["metadata"]["name"]])
    run.shows("Running")
    team.submit("later")
    team.completes("later")
    assert not is_true(team.workload(run.name), "PodsReady")
    run.report("Running", pods)
    run.until_ready()


@of(PYTORCH_JOB)
def test_its_log_is_kept_although_it_ends_while_no_hub_runs_and_asks_for_all_pods_to_be_cleaned(fleet, team, run):
    run.submit("sleep 8; echo it is over", runPolicy={"cleanPodPolicy": "All"})
    eventually(lambda: run.pods(run.worker))
    fleet.hub.stop()
    run.shows("Succeeded", run.worker)
    fleet.hub.start()
    run.shows("Succeeded")
    run.until_collected()
    assert "it is over" in run.log(fleet)


@of(JOB_SET)
def test_the_restarts_of_its_failure_policy_are_one_attempt(team, run):
    run.submit("exit 1", failurePolicy={"maxRestarts": 2})
    run.shows("Failed")
    run.until_collected()
    assert (run.job()["status"]["restarts"], team.attempts(run.name)) == (2, [("worker1", "failed")])


@of(RAY_JOB)
def test_one_that_only_its_controller_finds_invalid_fails_with_the_controllers_words(team, run):
    run.submit(runtimeEnvYAML="[")
    assert "failed to unmarshal RuntimeEnvYAML" in team.reaches(run.name, "failed")["message"]
    run.until_collected()


@of(PYTORCH_JOB)
def test_R_8_a_job_on_the_manager_that_is_edited_beyond_its_quota_is_stopped(team, run):
    specs = run.submit(queue="here")["spec"]["pytorchReplicaSpecs"]
    run.until_running(run.manager)
    containers = specs["Master"]["template"]["spec"]["containers"]
    containers[0]["resources"]["limits"][jobs.GPU] = 8
    edit = {"Master": {"template": {"spec": {"containers": containers}}}}
    run.manager.patch(run.resource, run.name, {"spec": {"pytorchReplicaSpecs": edit}}, team.name)
    eventually(lambda: jobs.GPU in team.waiting_message(run.name) and not run.pods(run.manager))


@of(JOB_SET, PYTORCH_JOB)
def test_R_19_its_time_to_live_is_applied_although_the_managers_controller_skips_it(team, run):
    ttl = {"ttlSecondsAfterFinished": 0}
    run.submit("exit 0", **(ttl if run.kind is JOB_SET else {"runPolicy": ttl}))
    team.reaches(run.name, "succeeded")
    eventually(lambda: run.job() is None)
    assert team.attempts(run.name) == [("worker1", "succeeded")]


@of(RAY_JOB)
def test_R_19_a_ray_job_that_ends_while_no_hub_runs_outlives_an_operator_that_deletes_finished_jobs(
    fleet, team, run, dashboard
):
    run.submit("exit 0")
    eventually(lambda: (job := run.job(run.worker)) and not job["spec"].get("suspend"))
    fleet.hub.stop()
    run.ray_says("SUCCEEDED")
    run.shows("Complete", run.worker)
    later = jobs.Run(RAY_JOB, fleet, team, dashboard, "later")
    later.ray_says("SUCCEEDED")
    later.submit("exit 0", queue=None, on=run.worker)
    eventually(lambda: later.job(run.worker) is None)

    fleet.hub.start()
    run.shows("Complete")
    assert team.attempts(run.name) == [("worker1", "succeeded")]
