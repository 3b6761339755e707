"""Dependencies, holds and caps, as a researcher meets them."""

import pytest

from hub.api import keys
from hub.api.resources import CLUSTER_QUEUES, JOBS
from tests.support.actors.kube import RefusedError
from tests.support.waiting import eventually


def reasons(team):
    """Of the jobs that have not ended, on the manager and in the backlog."""
    query = """
        SELECT job_name, reason FROM report.workloads WHERE namespace = %s AND ended_at IS NULL UNION ALL
        SELECT b.name, coalesce(l.reason, 'InBacklog') FROM hub.submitted_lots l JOIN hub.backlog b ON b.lot_id = l.id
        WHERE namespace = %s AND state != 'cancelled'"""
    return {row["job_name"]: row["reason"] for row in team.sql(query, team.name, team.name)}


def annotate(user, name, key, value):
    user.kube.patch(JOBS, name, {"metadata": {"annotations": {key: value}}}, user.team.name)


def on_manager(user):
    return sorted(job["metadata"]["name"] for job in user.kube.list(JOBS, user.team.name))


def test_a_chain_applied_backwards_waits_out_of_line_and_each_dead_end_says_why(ada, team, manager):
    team.queue({"cpu": 1}, queueingStrategy="StrictFIFO")
    ada.create("clean-up", annotations={keys.AFTER_ANY: "report"})
    ada.create("report", annotations={keys.AFTER: "sweep"})
    ada.submit("sweep", 2, "exit $(INDEX)", annotations={keys.AFTER: "job/prepare"})
    ada.create("prepare", annotations={keys.HOLD: "true"})
    ada.create("lost", annotations={keys.AFTER: "prepaer"})
    ada.create("hen", annotations={keys.AFTER: "egg"})
    ada.submit("egg", 1, annotations={keys.AFTER_ANY: "hen"})
    ada.create("doomed", annotations={keys.HOLD: "true"})
    ada.submit("dropped", 1, annotations={keys.HOLD: "true"})
    ada.create("patient", annotations={keys.AFTER: "doomed,dropped"})
    ada.create("unrelated")
    team.completes("unrelated")
    cycle = dict.fromkeys(("hen", "egg-0"), "DependencyCycle")
    waiting = dict.fromkeys(("clean-up", "report", "sweep-0", "sweep-1"), "AwaitingDependencies")
    eventually(lambda: (waiting | cycle | {"prepare": "OnHold"}).items() <= reasons(team).items())
    assert "sweep-0" not in on_manager(ada)
    eventually(lambda: manager.get(CLUSTER_QUEUES, team.name)["status"]["pendingWorkloads"] == 0)
    eventually(lambda: team.waiting_message("report") == "It waits for submission sweep to succeed")

    ada.hub("release", "prepare")
    ada.hub("cancel", "doomed", "dropped-0")
    failed = dict.fromkeys(("report", "patient"), "DependencyFailed")
    eventually(lambda: reasons(team) == cycle | failed | {"lost": "DependencyNotFound"})
    assert "submission sweep, which has a job that failed" in team.row("report")["message"]
    assert team.started_pods() == ["clean-up", "prepare", "sweep-0", "sweep-1", "unrelated"]
    assert team.row("prepare")["ended_at"] < team.row("sweep-0")["started_at"]

    ada.hub("rerun", "doomed", "dropped-0")
    ada.create("prepaer")
    annotate(ada, "hen", keys.AFTER, None)
    eventually(lambda: reasons(team) == {"report": "DependencyFailed"})
    with pytest.raises(RefusedError, match="with commas between several"):
        ada.create("mistyped", annotations={keys.AFTER: "hen egg"})


def test_a_hold_lets_a_job_run_on_unless_it_says_stop(ada, team):
    team.queue({"cpu": 1})
    team.run("train", requests={"cpu": "1"})
    ada.create("next", requests={"cpu": "1"})
    team.reaches("next", "pending")
    annotate(ada, "train", keys.HOLD, "true")
    annotate(ada, "next", keys.HOLD, "true")
    eventually(lambda: reasons(team) == {"train": "Started", "next": "OnHold"})
    annotate(ada, "train", keys.HOLD, "stop")
    eventually(lambda: reasons(team) == {"train": "OnHold", "next": "OnHold"} and not team.remote(JOBS))
    annotate(ada, "train", keys.HOLD, "false")
    eventually(lambda: reasons(team) == {"train": "Started", "next": "OnHold"} and team.remote(JOBS))
    assert keys.HOLD not in team.remote(JOBS)[0]["metadata"]["annotations"]


def test_a_cap_holds_on_the_manager_and_in_the_backlog_and_lets_other_work_pass(ada, team, manager):
    def states():
        found = reasons(team)
        return [found.get(f"sweep-{number}") for number in range(5)]

    team.queue({"cpu": 3}, queueingStrategy="StrictFIFO")
    ada.submit("sweep", 5, "sleep infinity", "--max-running", 2, requests={"cpu": "1"})
    ada.submit("later", 2, requests={"cpu": "1"})
    team.reaches("later-1", "succeeded")
    eventually(lambda: states() == ["Started"] * 2 + ["InBacklog"] * 3)

    ada.hub("limit", "-s", "sweep", 4)
    eventually(lambda: states() == ["Started"] * 3 + ["NoQuota", "InBacklog"])
    ada.hub("limit", "-s", "sweep", 2)
    eventually(lambda: states() == ["Started"] * 3 + ["MaxRunning", "InBacklog"])
    ada.kube.delete(JOBS, "sweep-0", team.name)
    ada.create("passer", requests={"cpu": "1"})
    team.completes("passer")
    assert states() == [None, "Started", "Started", "MaxRunning", "InBacklog"]
    ada.kube.delete(JOBS, "sweep-1", team.name)
    eventually(lambda: states() == [None, None, "Started", "Started", "InBacklog"])
