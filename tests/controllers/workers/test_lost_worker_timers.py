"""Workers that cannot be reached."""

import pytest

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, MULTIKUEUE_CLUSTERS, PODS
from hub.sandbox import control
from tests.support.actors.kube import is_true, refusal
from tests.support.waiting import eventually

WAIT = {keys.ON_WORKER_LOST: "Wait"}
GPUS = {"nvidia.com/gpu": 4}


@pytest.fixture
def fleet(plain_fleet):
    return plain_fleet


def impatient(fleet, timeout="2s", **settings):
    fleet.hub.start({"multiKueue": {"workerLostTimeout": timeout, **settings}})
    fleet.until_connected()


def on_worker1_first(team, fleet, *submissions):
    """Starts each on worker1, and then opens the queue to worker2."""
    name = team.queue(workers=["worker1"])
    for job, command, options in submissions:
        team.run(job, command, **options)
    fleet.manager.patch(resources.MULTIKUEUE_CONFIGS, name, {"spec": {"clusters": ["worker1", "worker2"]}})


def outage(fleet, worker):
    return next(iter(fleet.sql("SELECT * FROM report.outages WHERE cluster = %s", worker)), {})


def test_F_3_jobs_move_from_a_lost_worker_whose_stale_copies_go_before_it_gets_new_work(team, fleet):
    impatient(fleet, gcInterval="0s")
    worker1, forever = fleet.workers["worker1"], "sleep infinity"
    names = ["deleted", "finished", "moved"]
    on_worker1_first(team, fleet, *((name, forever, {}) for name in names), ("waits", forever, {"annotations": WAIT}))
    fleet.cut("worker1")
    eventually(lambda: team.started_pods() == sorted([*names, *names, "waits"]))
    assert "Its policy is Wait" in team.row("waits")["message"]

    pods = {pod["metadata"]["labels"]["job-name"]: pod["metadata"] for pod in worker1.list(PODS, team.name)}
    worker1.patch(PODS, pods["finished"]["name"], {"status": {"phase": "Failed"}}, team.name, "status")
    eventually(lambda: is_true(worker1.get(JOBS, "finished", team.name), "Failed"))
    fleet.manager.delete(JOBS, "deleted", team.name)
    hold = {"metadata": {"finalizers": [*pods["moved"]["finalizers"], "example.com/hold"]}}
    worker1.patch(PODS, pods["moved"]["name"], hold, team.name)
    team.queue(name="back", workers=["worker1"])
    team.submit("new", queue="back")
    fleet.mend("worker1")
    eventually(lambda: "worker1: connecting" in team.waiting_message("new"))
    eventually(lambda: worker1.get(JOBS, "deleted", team.name) is None)
    assert team.attempts("new") == []

    worker1.patch(PODS, pods["moved"]["name"], {"metadata": {"finalizers": None}}, team.name)
    team.completes("new")
    assert worker1.get(JOBS, "moved", team.name) is None
    assert team.attempts("moved") == team.attempts("finished") == [("worker1", "lost"), ("worker2", None)]
    assert (team.attempts("waits"), is_true(team.job("finished"), "Failed")) == ([("worker1", None)], False)
    eventually(lambda: team.row("waits")["reason"] == "Started")


def test_F_4_the_clock_starts_when_contact_is_lost_and_the_hub_looks_again_before_it_evicts(team, fleet):
    """The backoff of 5 s outlasts the timeout, so only the extra look can save the job."""
    impatient(fleet, "3s")
    team.queue(workers=["worker1"])
    team.run("train")
    team.submit("clock", "sleep 4")
    team.completes("clock")
    fleet.cut("worker1")
    eventually(lambda: outage(fleet, "worker1"))
    control.set_link(fleet.sandbox, "worker1", "open")
    eventually(lambda: not outage(fleet, "worker1"))
    assert team.attempts("train") == [("worker1", None)]


def test_F_4_a_restart_of_the_workers_api_server_evicts_nothing(team, fleet):
    team.queue(workers=["worker2"])
    team.run("train")
    control.start_process(fleet.sandbox, "worker2-apiserver")
    for process in ("worker2-controller-manager", "worker2-scheduler"):  # Faster than their own backoff.
        control.start_process(fleet.sandbox, process)
    fleet.mend("worker2")
    team.submit("after")
    team.completes("after")
    assert (team.attempts("train"), team.started_pods()) == ([("worker2", None)], ["after", "train"])


@pytest.mark.parametrize("kind", [resources.SECRETS, MULTIKUEUE_CLUSTERS], ids=["Secret", "MultiKueueCluster"])
def test_F_5_the_stored_clock_runs_out_after_the_workers_registration_is_deleted(team, fleet, kind):
    impatient(fleet, "1h")
    worker = team.register(fleet.sandbox.hub_kubeconfig("worker1").read_text())
    eventually(lambda: fleet.worker_condition(worker).get("status") == "True")
    team.queue(workers=[worker, "worker2"])
    team.run("train")
    fleet.manager.delete(kind, worker, "kueue-system" if kind.namespaced else "")
    why = "(BadConfig)" if kind.namespaced else "(there is no such MultiKueueCluster)"
    eventually(lambda: why in team.row("train")["message"] and outage(fleet, worker))

    fleet.hub.stop()
    fleet.sql("UPDATE hub.outages SET seconds = 3599 WHERE worker = %s", worker)
    impatient(fleet, "1h")
    eventually(lambda: team.attempts("train") == [(worker, "lost"), ("worker2", None)])


def test_F_6_the_hubs_and_the_databases_own_downtime_does_not_count(team, fleet):
    impatient(fleet, "4s")
    team.queue(workers=["worker1"])
    team.run("train")
    team.run("clock", "sleep 6")
    control.stop_process(fleet.sandbox, "postgres")
    try:
        fleet.cut("worker1")
        eventually(lambda: is_true(fleet.workers["worker1"].get(JOBS, "clock", team.name), "Complete"))
        fleet.hub.kill()
    finally:
        control.start_process(fleet.sandbox, "postgres")
    fleet.hub.start({"multiKueue": {"workerLostTimeout": "4s"}})
    assert eventually(lambda: outage(fleet, "worker1"))["fate"] == "open"
    fleet.mend("worker1")
    team.completes("clock")
    assert team.attempts("train") == [("worker1", None)]


def test_F_7_forgetting_a_worker_frees_quota_and_finalizers_and_lists_what_may_be_left(team, fleet):
    on_worker1_first(team, fleet, ("train", "sleep infinity", {}), ("stopped", "sleep infinity", {}))
    fleet.manager.patch(CLUSTER_QUEUES, team.name, {"metadata": {"annotations": WAIT}})
    refused = fleet.hub.command("cluster", "forget", "worker1")
    assert (refused.returncode, "worker1 is connected" in refused.stderr) == (1, True)
    fleet.cut("worker1")
    workload = team.workload("stopped")["metadata"]
    eventually(lambda: "Its policy is Wait" in team.row("train")["message"])
    fleet.manager.delete(resources.WORKLOADS, workload["name"], team.name)
    team.reaches("stopped", "stopping")

    with fleet.manager.as_user("researcher") as user, refusal(403, "workerwriteoffs"):
        user.request("POST", "/apis/operations.federation.hub/v1/workerwriteoffs", {"spec": {"worker": "worker1"}})
    done = fleet.hub.command("cluster", "forget", "worker1")
    assert [line.split() for line in done.stdout.splitlines()[3:]] == [
        ["Job", team.name, n] for n in ("stopped", "train")
    ]
    eventually(lambda: team.attempts("train") == [("worker1", "lost"), ("worker2", None)])
    eventually(lambda: (team.workload("stopped") or {"metadata": workload})["metadata"]["uid"] != workload["uid"])
    assert "there is no worker absent" in fleet.hub.command("cluster", "forget", "absent").stderr


def test_F_14_a_cluster_with_two_names_counts_once(team, fleet):
    alias = team.register(fleet.sandbox.hub_kubeconfig("worker1").read_text())
    eventually(lambda: "also registered as worker1" in fleet.worker_condition(alias, "Duplicate").get("message", ""))
    team.queue(workers=["worker1", alias], stopPolicy="Hold")
    for number in range(4):
        team.submit(f"job{number}", "sleep infinity", requests=GPUS)
    eventually(lambda: team.row("job3"))
    fleet.manager.patch(CLUSTER_QUEUES, team.name, {"spec": {"stopPolicy": "None"}})
    eventually(lambda: len(team.started_pods()) == 2 and "no room" in team.waiting_message("job3"))
    assert len(team.remote(JOBS)) == 2


def test_F_14_credentials_for_another_cluster_are_reported_and_no_job_is_taken_for_gone(team, fleet):
    team.queue(workers=["worker1"])
    team.run("train")
    try:
        fleet.set_kubeconfig("worker1", fleet.sandbox.hub_kubeconfig("worker2").read_text())
        eventually(lambda: fleet.worker_condition("worker1")["reason"] == "IdentityChanged")
        eventually(lambda: "(IdentityChanged)" in team.row("train")["message"])
    finally:
        fleet.mend("worker1")
    eventually(lambda: team.row("train")["reason"] == "Started")
    assert team.attempts("train") == [("worker1", None)]


def test_a_policy_that_is_misspelt_is_refused(team):
    with refusal(403, "'wait' must be Requeue or Wait"):
        team.submit("train", annotations={keys.ON_WORKER_LOST: "wait"})
    with refusal(403, "'Never' must be Requeue or Wait"):
        team.make(CLUSTER_QUEUES, metadata={"annotations": {keys.ON_WORKER_LOST: "Never"}}, spec={})
