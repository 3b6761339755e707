import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS, PODS, WORKLOADS
from hub.sandbox import control
from hub.sandbox.layout import LinkMode
from tests.support.actors.kube import condition, is_true
from tests.support.objects import manifests
from tests.support.waiting import eventually

HOLD = "example.com/hold"


def test_a_job_runs_on_one_worker_and_its_story_is_in_postgres(team, manager):
    cluster_queue = team.queue()
    team.submit("train", "sleep 1", labels={"project": "llm"})
    team.completes("train")

    status = team.job("train")["status"]
    assert (status["succeeded"], status.get("active", 0)) == (1, 0)
    assert team.started_pods() == ["train"]
    assert manager.list(PODS, team.name) == []
    row = team.row("train")
    assert (row["state"], row["cluster_queue"], row["submitter"]) == ("succeeded", cluster_queue, "admin")
    assert row["labels"] == {keys.QUEUE_NAME: "queue", "project": "llm"}
    assert team.attempts("train") == [(row["cluster"], "succeeded")]
    history = [entry["state"] for entry in team.rows("transitions", "train", "id")]
    assert history[-5:] == ["pending", "reserved", "admitted", "running", "succeeded"]

    workload = eventually(lambda: not (found := team.workload("train"))["metadata"].get("finalizers") and found)
    assert condition(workload, "Finished")["reason"] == "Succeeded"
    assert workload["status"]["clusterName"] == row["cluster"]
    assert workload["status"]["admission"]["podSetAssignments"] == [
        {"name": "main", "count": 1, "flavors": {"cpu": "sandbox"}, "resourceUsage": {"cpu": "1"}}
    ]
    eventually(lambda: not team.remote(JOBS) and not team.remote(PODS))


def test_a_failed_job_fails_on_the_manager_and_is_not_run_again(team):
    team.queue()
    team.submit("broken", "exit 3")
    eventually(lambda: is_true(team.job("broken"), "Failed"))

    assert condition(team.job("broken"), "Failed")["reason"] == "BackoffLimitExceeded"
    assert team.job("broken")["status"]["failed"] == 1
    eventually(lambda: condition(team.workload("broken"), "Finished").get("reason") == "Failed")
    assert [outcome for _, outcome in team.attempts("broken")] == ["failed"]


def test_an_indexed_job_reports_its_indexes(team):
    team.queue()
    team.submit("sweep", "sleep 1", completionMode="Indexed", completions=4, parallelism=2)
    team.completes("sweep")
    assert team.job("sweep")["status"]["completedIndexes"] == "0-3"
    assert team.workload("sweep")["spec"]["podSets"][0]["count"] == 2


def test_jobs_go_only_where_there_is_room_counting_other_peoples_pods(team, workers):
    team.queue()
    whole_node = {"nvidia.com/gpu": 4}
    for node in ("worker1-node1", "worker1-node2", "worker2-node1"):
        pod = manifests.pod_template("sleep infinity", {"nvidia.com/gpu": 1}, nodeName=node)
        team.make(PODS, node, on=workers[node[:7]], **pod)
    eventually(lambda: len(team.started_pods()) == 3)

    assert team.run("first", requests=whole_node).name == "worker2"
    team.submit("second", requests=whole_node)
    team.submit("giant", requests={"nvidia.com/gpu": 5})
    eventually(lambda: "worker1: no room at the moment" in team.waiting_message("second"))
    eventually(lambda: "cannot hold these pods even when empty" in team.waiting_message("giant"))

    workers["worker1"].delete(PODS, "worker1-node2", team.name)
    team.completes("second")
    assert team.attempts("second") == [("worker1", "succeeded")]


def test_a_burst_does_not_overfill_a_worker_whose_pods_are_not_seen_yet(team):
    team.queue()
    for number in range(6):
        team.submit(f"job{number}", "sleep infinity", requests={"nvidia.com/gpu": 4})
    eventually(lambda: len(team.started_pods()) == 4 and team.waiting_message("job5"))

    placed = sorted(cluster for number in range(6) for cluster, _ in team.attempts(f"job{number}"))
    assert placed == ["worker1", "worker1", "worker2", "worker2"]


def test_F_24_pods_run_on_the_flavor_that_was_charged(team):
    team.make(resources.RESOURCE_FLAVORS, spec={"nodeLabels": {"kubernetes.io/hostname": "worker2-node2"}})
    team.queue(resourceGroups=[manifests.resource_group({team.name: {"cpu": 1}})])
    worker = team.run("train")
    assert [pod["spec"]["nodeName"] for pod in worker.list(PODS, team.name)] == ["worker2-node2"]


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
def test_deleting_the_job_stops_the_remote_one_and_frees_its_quota(team, manager, propagation):
    team.queue({"cpu": 1})
    worker = team.run("first")
    team.submit("second")

    manager.delete(JOBS, "first", team.name, propagation)

    team.completes("second")
    assert worker.get(JOBS, "first", team.name) is None
    eventually(lambda: not team.remote(PODS) and team.workload("first") is None and team.job("first") is None)
    assert team.row("first")["state"] == "deleted"
    assert team.attempts("first") == [(worker.name, "deleted")]


def test_quota_is_held_until_the_remote_job_is_gone(team, manager):
    team.queue({"cpu": 1})
    worker = team.run("first")
    team.submit("second")
    pod = worker.list(PODS, team.name)[0]["metadata"]
    worker.patch(PODS, pod["name"], {"metadata": {"finalizers": [*pod["finalizers"], HOLD]}}, team.name)

    manager.delete(JOBS, "first", team.name)
    eventually(lambda: worker.get(PODS, pod["name"], team.name)["status"]["phase"] == "Failed")
    assert (team.row("first")["state"], team.row("second")["state"]) == ("stopping", "pending")

    worker.patch(PODS, pod["name"], {"metadata": {"finalizers": None}}, team.name)
    team.completes("second")


def test_a_job_deleted_and_applied_again_at_once_runs_afresh(team, manager):
    team.queue(workers=["worker1"])
    team.run("train")
    manager.delete(JOBS, "train", team.name)
    team.submit("train")
    team.completes("train")
    assert team.attempts("train") == [("worker1", "deleted"), ("worker1", "succeeded")]


def test_suspending_the_job_stops_the_remote_one_until_it_is_resumed(team, manager):
    team.queue()
    first = team.run("train")

    manager.patch(JOBS, "train", {"spec": {"suspend": True}}, team.name)
    team.reaches("train", "suspended")
    assert team.remote(JOBS) == team.remote(PODS) == []
    eventually(lambda: is_true(team.job("train"), "Suspended") and not team.job("train")["status"].get("active"))
    eventually(lambda: "was suspended" in team.waiting_message("train"))
    assert "admission" not in team.workload("train")["status"]

    manager.patch(JOBS, "train", {"spec": {"suspend": False}}, team.name)
    eventually(lambda: team.job("train")["status"].get("active") and not is_true(team.job("train"), "Suspended"))
    assert team.attempts("train") == [(first.name, "suspended"), (team.row("train")["cluster"], None)]
    assert manager.list(PODS, team.name) == []


def test_unsuspending_a_waiting_job_does_not_jump_the_queue(team, manager):
    team.queue({"cpu": 0})
    team.submit("eager")
    manager.patch(JOBS, "eager", {"spec": {"suspend": False}}, team.name)
    eventually(lambda: team.job("eager")["spec"]["suspend"] and team.waiting_message("eager"))
    assert team.attempts("eager") == manager.list(PODS, team.name) == []


def test_deleting_the_workload_restarts_the_job_under_a_new_one_each_time(team, manager):
    team.queue()
    team.run("train")
    for times in (1, 2):
        old = team.workload("train")["metadata"]
        manager.delete(WORKLOADS, old["name"], team.name)
        eventually(lambda n=times: [outcome for _, outcome in team.attempts("train")] == ["evicted"] * n + [None])
        team.reaches("train", "running")
        assert team.workload("train")["metadata"]["uid"] != old["uid"]


def test_scaling_a_running_job_queues_it_again_for_its_new_size(team, manager):
    team.queue({"cpu": 2})
    team.run("train", completions=3)
    manager.patch(JOBS, "train", {"spec": {"parallelism": 3}}, team.name)
    eventually(lambda: "(3 > 2)" in team.waiting_message("train"))
    eventually(lambda: team.workload("train")["spec"]["podSets"][0]["count"] == 3)
    assert team.remote(PODS) == []


@pytest.mark.parametrize(
    "interfere",
    [
        lambda worker, namespace: worker.delete(JOBS, "train", namespace),
        lambda worker, namespace: worker.delete(JOBS, "train", namespace, "Orphan"),
        lambda worker, namespace: worker.patch(JOBS, "train", {"spec": {"suspend": True}}, namespace),
    ],
    ids=["deleted", "deleted-leaving-pods", "suspended"],
)
def test_F_18_a_job_that_its_worker_takes_away_runs_on_another(team, interfere):
    team.queue()
    first = team.run("train")
    interfere(first, team.name)
    eventually(lambda: team.started_pods() == ["train", "train"])
    (_, outcome), (second, _) = team.attempts("train")
    assert (outcome, second != first.name) == ("lost", True)
    eventually(lambda: not first.list(PODS, team.name))


def test_F_11_someone_elses_job_of_the_same_name_is_left_alone(team, workers):
    team.queue(workers=["worker1"])
    theirs = workers["worker1"].create(JOBS, manifests.job("train", team.name, queue=None, suspend=True))
    team.submit("train")

    eventually(lambda: "already has another Job" in team.row("train").get("message", ""))
    now = workers["worker1"].get(JOBS, "train", team.name)
    assert (now["metadata"]["uid"], now["spec"]) == (theirs["metadata"]["uid"], theirs["spec"])

    workers["worker1"].delete(JOBS, "train", team.name)
    team.completes("train")


def test_a_worker_that_refuses_the_job_is_passed_over(team, workers):
    team.queue()
    quota = resources.Resource("", "v1", "ResourceQuota", "resourcequotas", namespaced=True)
    team.make(quota, on=workers["worker1"], spec={"hard": {"count/jobs.batch": "0"}})
    eventually(lambda: workers["worker1"].get(quota, team.name, team.name)["status"].get("used"))
    team.submit("train")
    team.completes("train")
    assert team.attempts("train") == [("worker1", "refused"), ("worker2", "succeeded")]
    assert "exceeded quota" in team.rows("attempts", "train", "number")[0]["message"]


def test_a_create_alone_starts_nothing(team, manager):
    """The Workload cannot be written, so the attempt never reaches the manager and is never released."""
    team.queue()
    quota = resources.Resource("", "v1", "ResourceQuota", "resourcequotas", namespaced=True)
    hard = {"count/workloads.kueue.x-k8s.io": "0"}
    team.make(quota, spec={"hard": hard})
    manager.patch(quota, team.name, {"status": {"hard": hard, "used": hard}}, team.name, "status")
    team.submit("train")
    eventually(lambda: "The manager refused the Workload" in team.row("train").get("message", ""))
    eventually(lambda: team.attempts("train")[:2] == [("worker1", "refused"), ("worker2", "refused")])
    assert team.started_pods() == []

    manager.delete(quota, team.name, team.name)
    team.completes("train")
    assert team.started_pods() == ["train"]


def test_work_on_a_cut_worker_is_left_alone_and_its_result_arrives_later(team, sandbox):
    team.queue()
    worker = team.run("train", "sleep 4")
    control.set_link(sandbox, worker.name, LinkMode.CUT)
    eventually(lambda: team.row("train")["reason"] == "WorkerUnreachable")

    team.submit("other")
    team.completes("other")
    eventually(lambda: is_true(worker.get(JOBS, "train", team.name), "Complete"))
    assert team.row("train")["state"] == "running"

    control.set_link(sandbox, worker.name, LinkMode.OPEN)
    team.completes("train")
    assert team.started_pods() == ["other", "train"]


def test_F_8_a_frozen_worker_holds_up_no_other_and_a_late_create_never_runs(team, sandbox, workers):
    team.queue()
    team.queue(name="second", workers=["worker2"])
    team.queue(name="first", workers=["worker1"])
    team.submit("before", queue="first")  # The hub now knows that worker1 has the namespace, and will not ask.
    team.completes("before")
    eventually(lambda: not team.remote(PODS))
    control.set_link(sandbox, "worker1", LinkMode.FROZEN)
    team.submit("stuck", annotations={"federation.hub/preferred-clusters": "worker1"})
    team.submit("free", queue="second")
    team.completes("free")

    team.completes("stuck")
    assert team.attempts("stuck") == [("worker1", "refused"), ("worker2", "succeeded")]
    control.set_link(sandbox, "worker1", LinkMode.OPEN)
    team.submit("after", queue="first")
    team.completes("after")
    eventually(lambda: not workers["worker1"].list(JOBS, team.name))
    assert team.started_pods() == ["after", "before", "free", "stuck"]
