"""A database or a manager that has lost what it knew."""

import base64
import json
import subprocess

import pytest

from hub.api.resources import JOBS, MULTIKUEUE_CONFIGS, PODS, WORKLOADS
from tests.support.servers import postgres
from tests.support.waiting import eventually


def history_that_the_database_will_miss(team, take_copy):
    """When the copy is taken, `moved` and `done` run and `waited` waits. All that changes, and `new` comes."""
    team.queue({"cpu": 3})
    team.queue(name="own")
    first = team.run("moved", queue="own")
    runs_done = team.run("done", requests={"cpu": 3})
    team.submit("waited", "sleep infinity")
    team.reaches("waited", "pending")
    take_copy()
    (pod,) = runs_done.list(PODS, team.name, labelSelector="job-name=done")
    runs_done.patch(PODS, pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}, team.name, "status")
    first.delete(JOBS, "moved", team.name)
    team.run("new")
    eventually(lambda: len(team.started_pods()) == 5 and len(team.remote(JOBS)) == 3)


def assert_all_is_adopted(team, manager):
    team.submit("next", requests={"cpu": 2})
    eventually(lambda: "1 more needed" in team.waiting_message("next"))
    assert team.started_pods() == ["done", "moved", "moved", "new", "waited"]
    assert sorted(job["metadata"]["name"] for job in team.remote(JOBS)) == ["moved", "new", "waited"]
    manager.delete(JOBS, "new", team.name)
    team.completes("next")
    assert team.started_pods() == ["done", "moved", "moved", "new", "next", "waited"]


def test_F_12_after_an_old_backup_is_restored_running_work_is_adopted(
    team, hub, sandbox, manager, empty_database, tmp_path
):
    dump = tmp_path / "hub.dump"
    backup = [sandbox.programs / "pg_dump", "--format=custom", "--file", dump, sandbox.database_url]
    history_that_the_database_will_miss(team, lambda: subprocess.run(backup, check=True))
    hub.stop()
    subprocess.run([sandbox.programs / "pg_restore", "--no-owner", "--dbname", empty_database, dump], check=True)
    hub.start(database_url=empty_database)
    assert_all_is_adopted(team, manager)


def test_the_hub_follows_the_promotion_of_a_replica_that_lacks_the_last_commits(team, hub, sandbox, manager):
    with postgres.Replica(sandbox) as replica:
        hub.start(database_url=replica.url_of_both)
        history_that_the_database_will_miss(team, replica.start)
        replica.take_over()
        assert_all_is_adopted(team, manager)
        assert replica.sql(
            "SELECT state FROM report.workloads WHERE namespace = %s AND job_name = 'done'", team.name
        ) == [("succeeded",)]


def back_up(sandbox, key):
    """One of the manager's objects, as etcd has it. Gives the function that puts it back."""

    def etcdctl(*arguments, value=None):
        command = [sandbox.programs / "etcdctl", "--endpoints=unix://etcd:2379", *arguments]
        return subprocess.run(command, input=value, cwd=sandbox.runtime, capture_output=True, check=True).stdout

    stored = base64.b64decode(json.loads(etcdctl("get", f"/manager/{key}", "--write-out=json"))["kvs"][0]["value"])
    return lambda: etcdctl("put", f"/manager/{key}", value=stored)


def test_a_manager_that_forgets_a_result_gets_it_again_and_the_job_does_not_run_again(team, sandbox):
    team.queue()
    team.run("train", "sleep 3")
    restore = back_up(sandbox, f"jobs/{team.name}/train")
    team.completes("train")
    eventually(lambda: not team.remote(JOBS) and not team.workload("train")["metadata"].get("finalizers"))
    finished = team.job("train")["metadata"]["resourceVersion"]

    restore()
    eventually(lambda: team.job("train")["metadata"]["resourceVersion"] != finished)
    team.completes("train")
    assert (team.started_pods(), len(team.attempts("train"))) == (["train"], 1)


def test_a_workload_that_is_restored_as_admitted_beside_its_ended_job_is_finished_again(team, sandbox, sql):
    team.queue()
    team.run("train", "sleep 3")
    name = team.workload("train")["metadata"]["name"]
    restore = back_up(sandbox, f"{WORKLOADS.group}/workloads/{team.name}/{name}")
    team.completes("train")
    eventually(lambda: sql("SELECT 1 FROM hub.workloads WHERE namespace = %s AND closed", team.name))
    finished = team.workload("train")["metadata"]["resourceVersion"]

    def let_go_again():
        workload = team.workload("train")
        is_new = workload["metadata"]["resourceVersion"] != finished
        return is_new and not workload["metadata"].get("finalizers") and workload

    restore()
    conditions = eventually(let_go_again)["status"]["conditions"]
    assert [(c["status"], c["reason"]) for c in conditions if c["type"] == "Finished"] == [("True", "Succeeded")]
    assert (team.started_pods(), len(team.attempts("train"))) == (["train"], 1)


@pytest.mark.parametrize("way_out", ["the worker returns", "the worker is forgotten"])
def test_a_job_that_is_deleted_during_an_outage_and_then_restored_waits_for_its_old_copy(
    team, hub, sandbox, manager, plain_fleet, way_out
):
    queue = team.queue(workers=["worker1"])
    team.run("train")
    restore = back_up(sandbox, f"jobs/{team.name}/train")
    plain_fleet.cut("worker1")
    manager.patch(MULTIKUEUE_CONFIGS, queue, {"spec": {"clusters": ["worker2"]}})
    eventually(lambda: team.row("train")["reason"] == "WorkerUnreachable")
    manager.delete(JOBS, "train", team.name)
    eventually(lambda: plain_fleet.sql("SELECT 1 FROM hub.workloads WHERE namespace = %s AND closed", team.name))

    hub.stop()
    restore()
    hub.start()
    team.submit("later")
    team.completes("later")
    query = "SELECT reason, message FROM hub.workloads WHERE namespace = %s AND job_name = 'train' AND NOT closed"
    (row,) = plain_fleet.sql(query, team.name)
    assert (row["reason"], team.started_pods()) == ("EarlierAttemptMayRun", ["later", "train"])
    assert "may still be running on worker worker1" in row["message"]

    if way_out == "the worker returns":
        plain_fleet.mend("worker1")
    else:
        assert hub.command("cluster", "forget", "worker1").returncode == 0
    eventually(lambda: team.started_pods() == ["later", "train", "train"])
    assert bool(plain_fleet.workers["worker1"].list(PODS, team.name)) == (way_out == "the worker is forgotten")


def wipe(team, manager, names):
    """As if the manager had been rebuilt without them."""
    for name in names:
        manager.patch(WORKLOADS, team.workload(name)["metadata"]["name"], {"metadata": {"finalizers": None}}, team.name)
        manager.delete(JOBS, name, team.name)
    eventually(lambda: not any(map(team.workload, names)))


@pytest.mark.parametrize("database", ["intact", "empty"])
def test_F_12_on_an_empty_manager_many_running_jobs_wait_for_an_operator(
    team, hub, manager, plain_fleet, request, database
):
    names = [f"job{number:02}" for number in range(12)]
    team.queue()
    for name in names:
        team.submit(name, "sleep infinity")
    eventually(lambda: team.started_pods() == names)
    hub.stop()
    wipe(team, manager, names[1:])
    url = request.getfixturevalue("empty_database") if database == "empty" else None
    hub.start(database_url=url)
    eventually(lambda: plain_fleet.worker_condition("worker1", "Braked").get("reason") == "BulkDeletion")
    assert "federation_hub_brake_engaged 1" in hub.get("/metrics").text

    hub.start(database_url=url)
    plain_fleet.until_connected()
    shown = hub.command("gc", "--dry-run").stdout
    assert sorted(line.split()[3] for line in shown.splitlines() if team.name in line) == names[1:]
    assert ("Held back by the brake" in shown, "Would be deleted" in shown, len(team.remote(PODS))) == (True, False, 12)
    assert hub.command("brake", "release").stdout.count(team.name) == 11
    eventually(lambda: len(team.remote(PODS)) == 1 and not plain_fleet.worker_condition("worker1", "Braked"))

    hub.stop()
    wipe(team, manager, names[:1])
    hub.start(database_url=url)
    eventually(lambda: not team.remote(PODS))


def test_F_7_forgetting_a_worker_frees_the_quota_of_jobs_that_the_brake_holds(team, hub, manager, plain_fleet):
    names = ["first", "second"]
    team.queue(workers=["worker1"])
    for name in names:
        team.run(name)
    hub.stop()
    wipe(team, manager, names)
    plain_fleet.cut("worker1")
    hub.start({"multiKueue": {"maxUnseenDeletions": 1}})
    eventually(lambda: [team.row(name)["reason"] for name in names] == ["HeldByBrake"] * 2)
    eventually(lambda: plain_fleet.worker_condition("worker1")["status"] == "False")
    assert hub.command("cluster", "forget", "worker1").returncode == 0
    for name in names:
        team.reaches(name, "deleted")


def test_the_audit_repairs_and_reports_rows_that_disagree_with_the_live_attempts(team, hub, sql):
    hub.start({"auditInterval": "1s"})
    queue = team.queue()
    team.submit("done")
    team.completes("done")
    team.run("train")
    rows = "workload_id = (SELECT id FROM hub.workloads WHERE namespace = %s AND job_name = %s)"
    sql(
        f"UPDATE hub.reservations SET released_at = CASE WHEN {rows} THEN now() END WHERE cluster_queue = %s",
        team.name,
        "train",
        queue,
    )

    found = eventually(lambda: sql("SELECT message FROM report.audits WHERE cluster_queue = %s ORDER BY 1", queue))
    assert [row["message"].split()[-1] for row in found] == ["holder", "stored"]
    assert sql(
        f"SELECT {rows} AS ours FROM hub.reservations WHERE cluster_queue = %s AND released_at IS NULL",
        team.name,
        "train",
        queue,
    ) == [{"ours": True}]
    assert 'federation_hub_audit_repairs_total{place="database"} 2' in hub.get("/metrics").text
    assert [outcome for _, outcome in team.attempts("train")] == [None]


def test_an_outage_from_an_old_backup_gives_up_nothing_on_a_worker_that_is_back(team, hub, plain_fleet):
    team.queue(workers=["worker1"])
    team.run("train")
    hub.stop()
    plain_fleet.sql(
        "UPDATE hub.workers SET reason = 'ClientConnectionFailed', failed_attempts = 9,"
        " next_attempt_at = now() + interval '10 minutes' WHERE name = 'worker1'"
    )
    plain_fleet.sql("INSERT INTO hub.outages (worker, since, seconds, fate) VALUES ('worker1', now(), 900, 'lost')")
    hub.start()
    team.submit("after")
    team.completes("after")
    assert (team.attempts("train"), team.started_pods()) == ([("worker1", None)], ["after", "train"])
