"""As a user who has only the batch role, with jobs on the manager and in the backlog."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from hub.api import resources
from hub.api.aggregated.backlog import CHANGES, JOB_CHANGES
from hub.api.resources import JOBS, WORKLOADS
from hub.cli.changes import changing
from hub.cli.changes.selection import Selection
from hub.cli.remote import connected
from tests.support.actors.batch_user import BatchUser
from tests.support.actors.kube import refusal
from tests.support.waiting import eventually


def in_backlog(team, *columns):
    """How many jobs have each combination of the columns."""
    listed = ", ".join(columns)
    query = f"SELECT {listed}, sum(jobs) FROM hub.submitted_lots WHERE namespace = %s AND jobs > 0 GROUP BY {listed}"
    return {tuple(row.values())[:-1]: row["sum"] for row in team.sql(query, team.name)}


def on_manager(ada):
    return {job["metadata"]["name"]: job["metadata"] for job in ada.kube.list(JOBS, ada.team.name)}


def set_quota(manager, team, cpu):
    patch = [{"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": cpu}]
    manager.request("PATCH", resources.CLUSTER_QUEUES.path("", team.name), patch, "application/json-patch+json")


def test_a_hold_keeps_waiting_jobs_back_and_stops_running_ones_only_when_asked(ada, team, manager):
    team.queue({"cpu": 1})
    ada.create("running", "sleep infinity", labels={"app": "a"})
    team.reaches("running", "running")
    ada.create("waiting", labels={"app": "a"})
    team.reaches("waiting", "pending")

    held = ada.hub("hold", "-l", "app=a")
    assert held.out == "Held 1 job.\n"
    assert "running: left running" in held.err and "--stop" in held.err
    assert team.reaches("waiting", "suspended")["reason"] == "OnHold"
    assert team.row("running")["state"] == "running"

    assert ada.hub("hold", "--stop", "job/running").out == "Held 1 job.\n"
    assert team.reaches("running", "suspended")["reason"] == "OnHold"
    assert "running, waiting: on hold already" in ada.hub("hold", "running", "waiting").err
    assert team.attempts("waiting") == []

    assert ada.hub("release", "waiting").out == "Released 1 job.\n"
    team.reaches("waiting", "succeeded")
    both = ada.hub("release", "-l", "app")
    assert (both.out, both.err) == ("Released 1 job.\n", "note: waiting: not changed, having finished\n")
    eventually(lambda: len(team.attempts("running")) == 2 and team.job("running")["status"].get("ready"))
    assert ada.hub("release", "running").err == "note: running: not on hold\n"

    ada.kube.patch(JOBS, "running", {"spec": {"suspend": True}}, team.name)
    team.reaches("running", "suspended")
    assert ada.hub("release", "running").out == "Released 1 job.\n"
    team.reaches("running", "running")

    manager.patch(WORKLOADS, team.workload("running")["metadata"]["name"], {"spec": {"active": False}}, team.name)
    team.reaches("running", "suspended")
    assert "set its spec.active to true" in ada.hub("release", "running").err

    cancelled = ada.hub("cancel", "running", "nonesuch", "pytorchjob/waiting", status=1)
    assert cancelled.out == "Cancelled 1 job.\n"
    assert 'no job "nonesuch"' in cancelled.err and 'no job "pytorchjob/waiting"' in cancelled.err
    team.reaches("running", "deleted")
    assert list(on_manager(ada)) == ["waiting"]


def test_a_selector_finds_each_job_once_in_a_backlog_of_several_steps(ada, team, manager):
    team.queue({"cpu": 0})
    team.make(resources.WORKLOAD_PRIORITY_CLASSES, value=7)
    labels = {"point": "p$(INDEX)", "sweep": "lr"}
    ada.submit("other", 3)
    ada.submit("sweep", 9000, "echo \0 \\u0000", labels=labels)
    ada.create("plain", labels={"sweep": "lr"})
    eventually(lambda: {"sweep-0", "other-0"} <= on_manager(ada).keys())

    assert ada.hub("hold", "-l", "point in (p3999,p4000,p8999,p9000)").out == "Held 3 jobs in the backlog.\n"
    query = "SELECT job_name FROM report.backlog WHERE namespace = %s AND state = 'suspended' ORDER BY 1"
    assert [row["job_name"] for row in team.sql(query, team.name)] == ["sweep-3999", "sweep-4000", "sweep-8999"]

    raised = ada.hub("prioritize", "--class", team.name, "sweep-8998", "plain")
    assert raised.out == "Reprioritized 1 job in the backlog and 1 on the manager.\n"
    eventually(lambda: team.row("sweep-8998").get("priority") == team.row("plain")["priority"] == 7)

    said = ada.hub("cancel", "-l", "sweep=lr,point!=p8999").out.replace(",", "").split()
    assert int(said[1]) + int(said[7]) == 9000
    assert in_backlog(team, "submission", "state")[("sweep", "suspended")] == 1
    assert ("sweep", "waiting") not in in_backlog(team, "submission", "state")
    assert {name.partition("-")[0] for name in on_manager(ada)} == {"other"}

    assert "no job in the namespace" in ada.hub("cancel", "-l", "sweep=none").err
    assert 'no submission "nonesuch"' in ada.hub("hold", "-s", "nonesuch", status=1).err
    set_quota(manager, team, 4)
    assert ada.hub("release", "-s", "sweep").out == "Released 1 job in the backlog.\n"
    team.reaches("other-2", "succeeded")
    eventually(lambda: team.attempts("sweep-8999"))


@pytest.mark.parametrize("change", ["hold", "cancel"])
def test_an_answered_change_covers_the_jobs_that_were_being_created(ada, team, manager, change):
    team.queue({"cpu": 0})
    ada.submit("sweep", 200)
    eventually(lambda: on_manager(ada))

    said = ada.hub(change, "-s", "sweep").out.split()
    assert int(said[1]) + int(said[7]) == 200
    set_quota(manager, team, 100)
    ada.create("later")
    team.reaches("later", "succeeded")
    assert team.started_pods() == ["later"]


def test_the_cap_of_a_submission_can_be_changed_and_lifted(ada, team):
    def running():
        query = "SELECT count(*) FROM report.workloads WHERE namespace = %s AND state = 'running'"
        return team.sql(query, team.name)[0]["count"]

    team.queue()
    ada.submit("sweep", 4, "sleep infinity", "--max-running=1")
    eventually(lambda: running() == 1)
    last = ada.report("backlog", "jobs")["items"][-1]
    assert last["reason"] == "MaxRunning" and "at most 1 job at a time" in last["message"]
    assert "at most 2 jobs" in ada.hub("limit", "-s", "sweep", 2).out
    eventually(lambda: running() == 2)
    assert in_backlog(team, "max_running").keys() == {(2,)}
    assert "`hub hold`" in ada.hub("limit", "-s", "sweep", 0, status=1).err
    assert "has no cap" in ada.hub("limit", "-s", "sweep", "none").out
    eventually(lambda: running() == 4)


def test_P8_a_change_takes_the_right_to_make_it_to_the_job(ada, team, plain_fleet, manager):
    team.queue({"cpu": 0}, stopPolicy="Hold")
    ada.submit("sweep", 3)
    ada.create("plain")
    team.reaches("plain", "inadmissible")
    rules = [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list"]}]
    team.make(resources.ROLES, "viewer", rules=rules)
    subjects = [{"kind": "User", "name": "vic"}]
    team.make(resources.ROLE_BINDINGS, "vic", roleRef={"kind": "Role", "name": "viewer"}, subjects=subjects)
    with manager.as_user("vic") as kube:
        eventually(lambda: kube.may("list", "batch", "jobs", team.name))

    def as_vic(*words):
        status, said = plain_fleet.outcome(*words, "-n", team.name, kubeconfig=plain_fleet.kubeconfig_as("vic"))
        assert status == 1
        return said

    said = as_vic("cancel", "plain", "sweep-1")
    assert "sweep-1: not changed, since you may not delete a Job" in said
    assert 'plain: not changed: jobs.batch is forbidden: User "vic" cannot delete' in said
    assert "3 jobs: not changed, since you may not patch a Job" in as_vic("hold", "-s", "sweep")
    assert "cannot patch jobs" in as_vic("limit", "-s", "sweep", 1)
    assert "cannot list" in ada.hub("cancel", "-n", "default", "-l", "a", status=1).err
    assert in_backlog(team, "state", "max_running") == {("waiting", None): 3}

    # Neither kind of request can be made to mean more than it says.
    for resource, spec, why in (
        (JOB_CHANGES, {"action": "cancel"}, "give jobs"),
        (JOB_CHANGES, {"action": "cancel", "selector": " "}, "not a label selector"),
        (JOB_CHANGES, {"action": "cancel", "submission": "sweep", "labels": "a=b"}, "spec.labels"),
        (CHANGES, {"action": "limit", "submission": "sweep"}, "must be one of"),
    ):
        with refusal(400, why):
            ada.kube.request("POST", resource.path(team.name), {"spec": spec})

    async def cancel(name, workload_id):
        async with connected(str(ada.kubeconfig), None) as cluster:
            return await changing.cancel(cluster, team.name, Selection((name,), workload_id=str(workload_id)))

    ids = {
        row["job_name"]: row["id"] for row in team.sql("SELECT * FROM report.backlog WHERE namespace = %s", team.name)
    }
    assert asyncio.run(cancel("plain", ids["sweep-1"])).failed
    assert asyncio.run(cancel("sweep-0", ids["sweep-1"])).failed
    assert asyncio.run(cancel("sweep-1", ids["sweep-1"])).in_backlog == 1
    assert asyncio.run(cancel("plain", team.row("plain")["id"])).on_manager == 1

    team.sql("UPDATE hub.lots SET state = 'held' WHERE namespace = %s AND state = 'waiting'", team.name)
    assert "ask an operator to run `hub backlog release`" in ada.hub("release", "-s", "sweep").err


@pytest.mark.long
def test_P7_a_selector_goes_through_a_million_jobs_while_another_teams_jobs_run(plain_fleet, team, command, tmp_path):
    team.queue({"cpu": 0})
    with BatchUser(plain_fleet, team, tmp_path, command, "max") as user, plain_fleet.team() as other:
        other.queue()
        user.submit("sweep", 1_000_000, labels={"point": "p$(INDEX)", "sweep": "lr"})
        assert user.hub("hold", "-l", "point=p999999").out == "Held 1 job in the backlog.\n"
        with ThreadPoolExecutor() as pool:
            cancelling = pool.submit(user.hub, "cancel", "-l", "sweep=lr,point notin (p500000,p999999)")
            eventually(lambda: ("cancelled",) in in_backlog(team, "state"))
            other.submit("neighbour")
            other.completes("neighbour")
            assert not cancelling.done()
        said = cancelling.result().out.replace(",", "").split()
        assert int(said[1]) + int(said[7]) == 999_998
        eventually(lambda: list(on_manager(user)) == ["sweep-500000"])
        assert in_backlog(team, "state")[("suspended",)] == 1
        user.empty_backlog()
