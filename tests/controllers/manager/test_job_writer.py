"""Jobs whose size or time is limited, and jobs that run on the manager itself."""

import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS, PODS, WORKLOADS
from tests.support.actors.kube import condition, is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually


def activate(team, manager, job, active):
    manager.patch(WORKLOADS, team.workload(job)["metadata"]["name"], {"spec": {"active": active}}, team.name)


def test_a_partly_admitted_job_runs_smaller_and_gets_its_size_back(team, manager):
    team.queue({"cpu": 3})
    job = manifests.job("train", team.name, "sleep infinity", parallelism=5, completions=5, completionMode="Indexed")
    job["metadata"]["annotations"] = {keys.MIN_PARALLELISM: "2", keys.COMPLETIONS_EQUAL_PARALLELISM: "true"}
    manager.create(JOBS, job)
    eventually(lambda: team.job("train")["status"].get("ready") == 3)

    for spec in (team.job("train")["spec"], team.remote(JOBS)[0]["spec"]):
        assert (spec["parallelism"], spec["completions"]) == (3, 3)
    workload = eventually(lambda: is_true(found := team.workload("train"), "PodsReady") and found)
    assert (
        workload["spec"]["podSets"][0]["count"],
        workload["status"]["admission"]["podSetAssignments"][0]["count"],
    ) == (5, 3)
    assert len(team.attempts("train")) == 1

    activate(team, manager, "train", False)
    eventually(lambda: (team.job("train")["spec"]["parallelism"], team.job("train")["spec"]["completions"]) == (5, 5))


def test_finished_pods_free_their_quota_while_the_job_runs_on(team):
    team.queue({"cpu": 2})
    worker = team.run("train", parallelism=2, completions=2)
    team.submit("next")
    eventually(lambda: team.waiting_message("next") and len(team.started_pods()) == 2)
    pod = worker.list(PODS, team.name)[0]["metadata"]["name"]
    worker.patch(PODS, pod, {"status": {"phase": "Succeeded"}}, team.name, "status")

    team.completes("next")
    status = team.workload("train")["status"]
    assert status["reclaimablePods"] == [{"name": "main", "count": 1}]
    assert status["admission"]["podSetAssignments"][0]["resourceUsage"] == {"cpu": "2"}
    assert team.row("train")["state"] == "running"


def test_a_job_that_runs_too_long_is_deactivated_until_someone_reactivates_it(team, manager):
    team.queue()
    team.submit("train", "sleep infinity", labels={keys.MAX_EXECUTION_TIME: "2"})
    eventually(lambda: "exceeded its maximum execution time" in team.waiting_message("train"))
    workload = team.workload("train")
    assert (workload["spec"]["active"], team.remote(PODS)) == (False, [])
    assert condition(workload, "Evicted")["reason"] == "DeactivatedDueToMaximumExecutionTimeExceeded"
    activate(team, manager, "train", True)
    eventually(lambda: len(team.attempts("train")) == 2)


def test_pods_that_never_get_ready_back_off_and_then_deactivate_their_workload(team, hub):
    strategy = {"backoffLimitCount": 1, "backoffBaseSeconds": 3}
    hub.start({"waitForPodsReady": {"timeout": "2s", "requeuingStrategy": strategy}})
    team.queue()
    team.submit("stuck", pod={"schedulerName": "nobody"})
    state = eventually(lambda: (team.workload("stuck") or {}).get("status", {}).get("requeueState"))
    assert (state["count"], "requeueAt" in state) == (1, True)

    eventually(
        lambda: condition(team.workload("stuck"), "Evicted").get("reason") == "DeactivatedDueToRequeuingLimitExceeded"
    )
    eventually(
        lambda: (
            team.workload("stuck")["spec"]["active"] is False and "requeueState" not in team.workload("stuck")["status"]
        )
    )
    first, second = team.rows("attempts", "stuck", "number")
    assert (second["assigned_at"] - first["assigned_at"]).total_seconds() >= 2 + 3


def test_a_finished_workload_is_deleted_after_its_retention_and_its_job_does_not_run_again(team, hub):
    retention = {"workloads": {"afterFinished": "1s", "afterDeactivatedByKueue": "0s"}}
    hub.start({"objectRetentionPolicies": retention, "integrations": {"labelKeysToCopy": ["project"]}})
    team.queue()
    team.queue(name="checked", checks=[check := team.check("budget")])
    team.submit("train")
    team.submit("rejected", queue="checked", labels={"project": "vision"})
    assert eventually(lambda: team.workload("rejected"))["metadata"]["labels"]["project"] == "vision"
    team.decide("rejected", check, "Rejected")
    team.completes("train")
    eventually(lambda: team.workload("train") is None and team.job("rejected") is None)
    team.submit("later")
    team.completes("later")
    assert (team.started_pods(), team.row("train")["state"]) == (["later", "train"], "succeeded")


@pytest.fixture
def local_pod(team, manager):
    """The manager has no nodes, so its pods stay pending until a test ends them."""
    eventually(lambda: manager.get(resources.SERVICE_ACCOUNTS, "default", team.name))

    def pod_of(job):
        listed = manager.list(PODS, team.name, labelSelector=f"job-name={job}")
        return next((pod for pod in listed if pod["status"]["phase"] == "Pending"), None)

    return pod_of


def test_a_queue_without_workers_runs_its_jobs_on_the_manager_on_the_flavor_charged(team, manager, local_pod):
    spot = {"key": "spot", "operator": "Exists"}
    team.make(resources.RESOURCE_FLAVORS, spec={"nodeLabels": {"pool": "spot"}, "tolerations": [spot]})
    team.queue(check=None, resourceGroups=[manifests.resource_group({team.name: {"cpu": 1}})])
    team.submit("first", pod={"nodeSelector": {"zone": "a"}})
    team.submit("second")
    pod = eventually(lambda: local_pod("first"))
    assert (pod["spec"]["nodeSelector"], spot in pod["spec"]["tolerations"]) == ({"zone": "a", "pool": "spot"}, True)
    eventually(lambda: "1 more needed" in team.waiting_message("second"))
    assert local_pod("second") is None

    manager.patch(PODS, pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, team.name, "status")
    team.reaches("first", "succeeded")
    eventually(lambda: local_pod("second"))
    assert (team.attempts("first"), team.remote(JOBS)) == ([("(manager)", "succeeded")], [])


def test_a_local_job_is_preempted_restored_and_started_again(team, manager, local_pod):
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=1)
    team.make(resources.RESOURCE_FLAVORS, spec={"nodeLabels": {"pool": "spot"}})
    groups = [manifests.resource_group({team.name: {"cpu": 1}})]
    team.queue(check=None, resourceGroups=groups, preemption={"withinClusterQueue": "LowerPriority"})
    team.submit("low")
    eventually(lambda: team.job("low")["status"].get("active"))

    team.submit("urgent", labels={keys.PRIORITY_CLASS: team.name})
    eventually(lambda: local_pod("urgent"))
    assert local_pod("low") is None
    eventually(lambda: "nodeSelector" not in team.job("low")["spec"]["template"]["spec"])

    manager.delete(JOBS, "urgent", team.name)
    assert eventually(lambda: local_pod("low"))["spec"]["nodeSelector"] == {"pool": "spot"}
    assert team.attempts("low") == [("(manager)", "preempted"), ("(manager)", None)]


def test_a_local_job_that_its_user_suspends_goes_back_through_the_queue(team, manager, local_pod):
    team.queue(check=None)
    team.submit("train")
    eventually(lambda: local_pod("train"))
    manager.patch(JOBS, "train", {"spec": {"suspend": True}}, team.name)
    team.reaches("train", "suspended")
    manager.patch(JOBS, "train", {"spec": {"suspend": False}}, team.name)
    eventually(
        lambda: team.attempts("train") == [("(manager)", "suspended"), ("(manager)", None)] and local_pod("train")
    )


def test_a_deleted_local_job_frees_its_quota_although_a_finalizer_keeps_it(team, manager, local_pod):
    team.queue({"cpu": 1}, check=None)
    team.submit("kept", backoffLimit=6)
    team.submit("next")
    eventually(lambda: team.job("kept")["status"].get("active"))
    manager.patch(JOBS, "kept", {"metadata": {"finalizers": ["example.com/hold"]}}, team.name)
    manager.delete(JOBS, "kept", team.name, "Foreground")
    eventually(lambda: local_pod("next"))
    assert local_pod("kept") is None
    manager.patch(JOBS, "kept", {"metadata": {"finalizers": None}}, team.name)


def test_a_job_on_the_manager_queues_again_only_for_the_pods_that_have_not_finished(team, manager, local_pod):
    team.queue({"cpu": 2}, check=None)
    team.submit("train", parallelism=2, completions=2)
    pod = eventually(lambda: local_pod("train"))
    manager.patch(PODS, pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, team.name, "status")
    team.submit("other")
    team.reaches("other", "running")
    activate(team, manager, "train", False)
    team.reaches("train", "suspended")

    activate(team, manager, "train", True)
    team.reaches("train", "running")
    started = eventually(lambda: not (job := team.job("train"))["spec"]["suspend"] and job)
    assert (started["spec"]["parallelism"], team.attempts("train")[-1][1]) == (2, None)
