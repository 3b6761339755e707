"""From the backlog to the manager, and from there to the history."""

import subprocess

import pytest

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, CONFIG_MAPS, JOBS, LOCAL_QUEUES
from hub.controllers.backlog.restores import MARKER
from tests.support.waiting import eventually

SMALL = {"backlog": {"window": 2, "keepFinished": "1s"}}
RESOURCE_QUOTAS = resources.Resource("", "v1", "ResourceQuota", "resourcequotas", namespaced=True)


@pytest.fixture(scope="module", autouse=True)
def small_window(plain_fleet):
    plain_fleet.hub.start(SMALL)
    plain_fleet.until_connected()


@pytest.fixture
def team(plain_fleet):
    """Unlike the usual one, it leaves the hub running as it is."""
    earlier = len(plain_fleet.hub.all_output())
    with plain_fleet.team(clean_up=False) as made:
        made.queue({"cpu": 0})
        eventually(lambda: plain_fleet.manager.get(LOCAL_QUEUES, "queue", made.name).get("status"))
        yield made
        made.clean_up()
    assert "Traceback" not in plain_fleet.hub.all_output()[earlier:]


def given_quota_in_order(sql, team):
    """A job is only reserved at first if the hub has yet to look for its namespace on its worker."""
    query = """SELECT job_name FROM report.transitions WHERE namespace = %s AND state IN ('reserved', 'admitted')
        GROUP BY job_name ORDER BY min(id)"""
    return [row["job_name"] for row in sql(query, team.name)]


def test_jobs_keep_their_place_among_other_work_and_only_the_front_is_on_the_manager(backlog, team, manager, sql):
    team.submit("before")
    backlog.submit("sweep", 6, "echo $(INDEX)", kubeconfig=backlog.user("ada", "create"))
    eventually(lambda: backlog.counts("sweep") == {"waiting": 5, "active": 1})
    # A Job's creation time is in whole seconds, so within the submission's second it would count as earlier.
    over = "SELECT 1 FROM report.submissions WHERE namespace = %s AND submitted_at < date_trunc('second', now())"
    eventually(lambda: sql(over, team.name))
    team.submit("after")
    for queue in ((CLUSTER_QUEUES, team.name), (LOCAL_QUEUES, "queue", team.name)):
        eventually(lambda queue=queue: manager.get(*queue)["status"]["pendingWorkloads"] == 8)
    assert backlog.on_manager() == ["after", "before", "sweep-0"]
    (counted,) = sql("SELECT pending, backlog FROM report.cluster_queues WHERE name = %s", team.name)
    assert counted == {"pending": 8, "backlog": 5}
    lines = [backlog.report("explain", name)["line"] for name in ("before", "sweep-0", "sweep-4", "after")]
    assert lines == [{"position": position, "of": 8} for position in (1, 2, 6, 8)]
    assert "It is in the backlog" in backlog.hub("explain", "sweep-4").out
    assert "8 pending" in backlog.hub("status").out

    backlog.set_quota(100)
    eventually(lambda: backlog.counts("sweep") == {"succeeded": 6})
    team.completes("after")
    sweep = [f"sweep-{number}" for number in range(6)]
    assert given_quota_in_order(sql, team) == ["before", *sweep, "after"]
    eventually(lambda: backlog.on_manager() == ["after", "before"])
    assert team.started_pods() == ["after", "before", *sweep]
    (story,) = backlog.report("history", "sweep-5")["items"]
    assert (story["workload"]["state"], story["workload"]["submitter"]) == ("succeeded", "ada")
    assert backlog.hub("logs", "sweep-5").out.endswith("\n5\n")


def test_jobs_are_reprioritized_and_cancelled_singly_and_by_submission(backlog, team, sql):
    for name, value in (("high", 10), ("higher", 20)):
        team.make(resources.WORKLOAD_PRIORITY_CLASSES, f"{team.name}-{name}", value=value)
    for name in ("a", "b", "c"):
        backlog.submit(name, 3, "sleep infinity")
    eventually(lambda: backlog.on_manager() == ["a-0", "a-1"])
    assert "no WorkloadPriorityClass" in backlog.hub("backlog", "prioritize", "a-2", "--class", "typo", status=1).err
    assert "has no job" in backlog.hub("backlog", "cancel", "typo", status=1).err
    assert backlog.hub("backlog", "cancel", "b-1").out == "Cancelled 1 job in the backlog.\n"
    assert backlog.hub("backlog", "cancel", "a-0").out == "Cancelled 0 jobs in the backlog and 1 on the manager.\n"
    assert "was deleted: It was cancelled" in backlog.hub("explain", "b-1").out
    backlog.hub("backlog", "prioritize", "-s", "b", "--class", f"{team.name}-high")
    eventually(lambda: "b-0" in backlog.on_manager())
    backlog.hub("backlog", "prioritize", "c-2", "--class", f"{team.name}-higher")
    backlog.hub("backlog", "prioritize", "-s", "a", "--class", f"{team.name}-high")
    eventually(lambda: team.row("a-1")["priority"] == 10)

    backlog.set_quota(5)
    eventually(lambda: len(team.started_pods()) == 5)
    assert given_quota_in_order(sql, team) == ["c-2", "a-1", "a-2", "b-0", "b-2"]
    backlog.hub("backlog", "cancel", "--submission", "c")
    eventually(lambda: backlog.on_manager() == ["a-1", "a-2", "b-0", "b-2"] and len(team.remote(JOBS)) == 4)
    assert backlog.counts("b") == {"active": 2, "cancelled": 1}


def test_a_job_that_the_manager_refuses_says_why_holds_up_no_other_and_can_be_retried(backlog, team, manager):
    manager.create(JOBS, backlog.job("taken", queue=None, suspend=True))
    jobs = [backlog.job("first"), backlog.job("taken"), backlog.job("invalid", backoffLimit=-1), backlog.job("last")]
    backlog.hub("submit", "-f", backlog.file(*jobs), "--name", "mixed")
    backlog.set_quota(100)
    eventually(lambda: backlog.counts("mixed") == {"refused": 2, "succeeded": 2})
    assert 'jobs.batch "taken" already exists' in backlog.hub("explain", "taken").out
    assert "spec.backoffLimit: Invalid value" in backlog.hub("backlog", "jobs", "--state", "refused").out
    assert "refused by the manager" in backlog.hub("status").out
    manager.delete(JOBS, "taken", team.name)
    backlog.hub("backlog", "retry", "--submission", "mixed")
    eventually(lambda: backlog.counts("mixed") == {"refused": 1, "succeeded": 3})
    backlog.hub("backlog", "cancel", "invalid")


def test_P8_the_right_is_checked_again_at_creation_and_others_go_on_meanwhile(backlog, team, manager):
    backlog.submit("hers", 4, kubeconfig=backlog.user("ada", "create"))
    eventually(lambda: backlog.counts("hers") == {"waiting": 2, "active": 2})
    binding = manager.get(resources.ROLE_BINDINGS, "ada", team.name)
    manager.patch(resources.ROLE_BINDINGS, "ada", {"subjects": []}, team.name)
    backlog.submit("other", 2)
    backlog.set_quota(100)
    eventually(lambda: backlog.counts("other") == {"succeeded": 2})
    assert backlog.counts("hers")["waiting"] == 2
    assert 'User "ada" may no longer create jobs' in backlog.hub("explain", "hers-3").out
    manager.patch(resources.ROLE_BINDINGS, "ada", {"subjects": binding["subjects"]}, team.name)
    eventually(lambda: backlog.counts("hers") == {"succeeded": 4})


def test_a_full_resource_quota_is_waited_for(backlog, team, manager):
    team.make(RESOURCE_QUOTAS, spec={"hard": {"count/jobs.batch": 1}})
    eventually(lambda: manager.get(RESOURCE_QUOTAS, team.name, team.name)["status"].get("used"))
    backlog.submit("sweep", 2)
    eventually(lambda: "exceeded quota" in backlog.hub("backlog", "list").out)
    manager.delete(RESOURCE_QUOTAS, team.name, team.name)
    backlog.set_quota(100)
    eventually(lambda: backlog.counts("sweep") == {"succeeded": 2})


def test_P1_each_job_runs_once_although_the_hub_is_killed(backlog, team, hub_process):
    backlog.submit("sweep", 12)
    backlog.set_quota(100)
    eventually(lambda: len(backlog.on_manager()) > 3)
    hub_process.kill()
    hub_process.start(SMALL)
    eventually(lambda: backlog.counts("sweep") == {"succeeded": 12})
    assert team.started_pods() == sorted(f"sweep-{number}" for number in range(12))


def test_a_create_that_arrives_late_runs_nothing_twice_and_nothing_that_was_cancelled(backlog, team, manager, sql):
    backlog.submit("sweep", 5)
    eventually(lambda: backlog.counts("sweep") == {"waiting": 3, "active": 2})
    ids = {r["job_name"]: str(r["id"]) for r in sql("SELECT * FROM report.backlog WHERE namespace = %s", team.name)}

    def create_late(name):
        manifest = backlog.job(name, suspend=True, managedBy=keys.MULTIKUEUE)
        manifest["metadata"]["annotations"] = {keys.BACKLOG_ID: ids[name]}
        manager.create(JOBS, manifest, fieldManager=keys.FIELD_MANAGER)

    backlog.hub("backlog", "cancel", "sweep-4")
    create_late("sweep-4")
    create_late("sweep-3")
    eventually(lambda: str(team.row("sweep-3").get("id")) == ids["sweep-3"])
    backlog.set_quota(100)
    eventually(lambda: backlog.counts("sweep") == {"succeeded": 4, "cancelled": 1} and not backlog.on_manager())
    create_late("sweep-2")
    eventually(lambda: not backlog.on_manager())
    assert team.started_pods() == [f"sweep-{number}" for number in range(4)]


def test_a_database_that_has_gone_back_in_place_holds_its_backlog(backlog, team, manager, hub_process, command, sql):
    backlog.submit("sweep", 9)
    eventually(lambda: backlog.counts("sweep") == {"waiting": 7, "active": 2})

    def steps():
        return int(sql("SELECT value FROM hub.settings WHERE name = 'backlog steps'")[0]["value"])

    eventually(lambda: manager.get(CONFIG_MAPS, MARKER, "kueue-system")["data"]["steps"] == str(steps()))
    hub_process.stop()
    sql("UPDATE hub.settings SET value = %s WHERE name = 'backlog steps'", str(steps() - 1))
    hub_process.start(SMALL)
    assert backlog.counts("sweep") == {"held": 7, "active": 2}
    assert command("backlog", "release").out == "Released 7 jobs.\n"
    hub_process.start(SMALL)
    assert backlog.counts("sweep").keys() == {"waiting", "active"}


def test_a_backlog_from_a_backup_waits_for_an_operator(
    backlog, team, sandbox, hub_process, command, empty_database, tmp_path
):
    backlog.submit("sweep", 4)
    eventually(lambda: backlog.counts("sweep") == {"waiting": 2, "active": 2})
    dump = tmp_path / "hub.dump"
    subprocess.run([sandbox.programs / "pg_dump", "--format=custom", "--file", dump, sandbox.database_url], check=True)
    backlog.hub("backlog", "cancel", "sweep-2")
    backlog.hub("backlog", "cancel", "sweep-3")
    hub_process.stop()
    subprocess.run([sandbox.programs / "pg_restore", "--no-owner", "--dbname", empty_database, dump], check=True)
    hub_process.start(SMALL, database_url=empty_database)
    team.submit("later")
    backlog.set_quota(100)
    team.completes("later")
    eventually(lambda: backlog.counts("sweep") == {"held": 2, "succeeded": 2})
    assert "hub backlog release" in backlog.hub("explain", "sweep-2").out
    backlog.hub("backlog", "cancel", "sweep-3")
    command("backlog", "release")
    eventually(lambda: backlog.counts("sweep") == {"succeeded": 3, "cancelled": 1})
    assert team.started_pods() == ["later", "sweep-0", "sweep-1", "sweep-2"]
