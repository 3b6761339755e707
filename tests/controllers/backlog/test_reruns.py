"""Sweeps and reruns, as a researcher with only the batch user's role."""

import pytest

from hub.api import keys, resources
from hub.api.aggregated.backlog import KEPT_MANIFESTS, PARTS
from hub.api.resources import JOBS
from hub.cli.backlog import part_sender
from hub.cli.changes.selection import Selection
from hub.cli.remote import with_manager
from hub.cli.rerun import rerunning
from hub.errors import ClusterError
from hub.kube.client import Cluster
from tests.support.actors.kube import refusal
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def queue(team, manager):
    team.queue()
    eventually(lambda: manager.get(resources.LOCAL_QUEUES, "queue", team.name).get("status"))


def runs(team, name):
    return [(row["state"], row["submitter"]) for row in team.rows("workloads", name, "ended_at")]


def creates_a_job(method, path, body, options):
    return method == "POST" and "/jobs" in path and "dryRun" not in options["query"]


def breaking_off(monkeypatch, is_lost):
    """The calls that `is_lost` chooses never arrive."""
    call = Cluster.call_once

    async def broken(self, method, path, body=None, **options):
        if is_lost(method, path, body, options):
            raise ClusterError("connection closed")
        return await call(self, method, path, body, **options)

    monkeypatch.setattr(Cluster, "call_once", broken)
    monkeypatch.setattr(Cluster, "call", broken)
    monkeypatch.setattr(part_sender, "_PART_PATIENCE_SECONDS", 0)


def test_a_sweeps_failed_points_run_again_as_part_of_it(ada, backlog, team, manager, sql, tmp_path, monkeypatch):
    (params := tmp_path / "points.csv").write_bytes(b"\xef\xbb\xbfcode;note\r\n3;gone\r\n0;fine\r\n4;stays\r\n;\r\n")
    file = ada.file(ada.job("fit", "exit $(code)", backoffLimit=0))
    said = ada.hub("submit", "-f", file, "--params", params, "--name=fit", "--max-running=1")
    assert "Submitted 3 jobs as fit, to run 1 at a time" in said.out and "has no $(note)" in said.err
    eventually(lambda: backlog.counts("fit") == {"succeeded": 1, "failed": 2})
    manager.delete(JOBS, "fit-0", team.name)

    bob = backlog.user("bob", "get", "list", "create", "delete")
    monkeypatch.setattr(rerunning, "_MOST_ITEMS", 1)
    with monkeypatch.context() as patch:
        breaking_off(patch, lambda method, path, body, options: path == PARTS.path() and b'"last":true' in body)
        assert (
            "run the same command again" in backlog.hub("rerun", "-s", "fit", "--failed", kubeconfig=bob, status=1).err
        )
    assert backlog.counts("fit") == {"succeeded": 1, "failed": 2}
    assert backlog.hub("rerun", "-s", "fit", "--failed", kubeconfig=bob).out == "Queued 2 jobs again.\n"
    for name in ("fit-0", "fit-2"):
        eventually(lambda name=name: runs(team, name) == [("failed", "ada"), ("failed", "bob")])
    eventually(lambda: backlog.counts("fit") == {"succeeded": 1, "failed": 2})
    (row,) = ada.report("backlog", "list")["items"]
    assert (row["submitter"], row["total"], row["reruns"], row["maxRunning"]) == ("ada", 3, 2, 1)
    attempts = sql("SELECT started_at, ended_at FROM report.attempts WHERE namespace = %s ORDER BY 1", team.name)
    assert len(attempts) == 5 and attempts[-2]["ended_at"] <= attempts[-1]["started_at"]
    query = "SELECT job_name, state, parameters FROM report.parameters WHERE namespace = %s AND NOT replaced ORDER BY 1"
    assert [tuple(row.values()) for row in sql(query, team.name)] == [
        ("fit-0", "failed", {"code": "3", "note": "gone"}),
        ("fit-1", "succeeded", {"code": "0", "note": "fine"}),
        ("fit-2", "failed", {"code": "4", "note": "stays"}),
    ]


def test_jobs_from_kubectl_run_again_by_name_or_label_and_nothing_is_lost_on_the_way(ada, team, manager, monkeypatch):
    for name, command in (("bad", "exit 1"), ("good", "exit 0"), ("busy", "sleep infinity")):
        manifest = ada.job(name, command, backoffLimit=0)
        manifest["metadata"]["labels"]["study"] = "a"
        ada.kube.create(JOBS, manifest) if name == "busy" else manager.create(JOBS, manifest)
    for name, state in (("bad", "failed"), ("good", "succeeded"), ("busy", "running")):
        team.reaches(name, state)
    before = team.job("bad")

    with monkeypatch.context() as patch:
        breaking_off(patch, creates_a_job)
        ada.hub("rerun", "-l", "study=a", "--failed", status=1)
    assert team.job("bad") is None
    said = ada.hub("rerun", "-l", "study=a", "--failed")
    assert (said.out, said.err) == ("Queued 1 job again.\n", "note: skipped busy: not ended yet\n")
    eventually(lambda: runs(team, "bad")[1:] == [("failed", "ada")])
    after = team.job("bad")
    assert after["spec"]["template"]["spec"] == before["spec"]["template"]["spec"]
    assert after["metadata"]["labels"] == before["metadata"]["labels"]

    assert "skipped good: not failed" in ada.hub("rerun", "good", "--failed").err
    manager.delete(JOBS, "busy", team.name)
    team.reaches("busy", "deleted")
    said = ada.hub("rerun", "job/busy", "good", "typo", status=1)
    assert said.out == "Queued 2 jobs again.\n" and "skipped typo: the hub knows no such job" in said.err
    eventually(lambda: len(runs(team, "good")) == 2 and runs(team, "busy") == [("deleted", "ada"), ("running", "ada")])
    uid = team.job("busy")["metadata"]["uid"]
    assert ada.hub("rerun", "busy").out == "There was nothing to run again.\n"
    assert team.job("busy")["metadata"]["uid"] == uid

    def rerun_shown(row):
        selection = Selection(("bad",), workload_id=str(row["id"]))
        return with_manager(str(ada.kubeconfig), None, lambda user: rerunning.rerun(user, team.name, selection))

    earlier, latest = map(rerun_shown, team.rows("workloads", "bad", "ended_at"))
    assert (earlier.jobs, [each.text for each in earlier.skipped]) == (
        0,
        ["skipped bad: there is a later job of that name"],
    )
    assert (latest.jobs, latest.skipped) == (1, [])


def test_jobs_that_were_cancelled_in_the_backlog_can_run_after_all(ada, backlog, team):
    ada.submit("held", 3, annotations={keys.HOLD: "true"})
    assert "skipped held-0, held-1, held-2: not ended yet" in ada.hub("rerun", "-s", "held").err
    assert [job["state"] for job in ada.report("backlog", "jobs", "--state=suspended")["items"]] == ["suspended"] * 3
    ada.hub("backlog", "cancel", "-s", "held")
    ada.create("next", annotations={keys.AFTER: "submission/held"})
    assert ada.hub("rerun", "-s", "held", "--failed").out == "There was nothing to run again.\n"
    ada.hub("rerun", "held-1")
    eventually(lambda: backlog.counts("held") == {"cancelled": 2, "succeeded": 1})
    assert team.row("next")["state"] == "suspended"
    assert ada.hub("rerun", "held-0", "held-2", "-l", f"{keys.SUBMISSION}=held").out == "Queued 2 jobs again.\n"
    eventually(lambda: backlog.counts("held") == {"succeeded": 3})
    team.completes("next")
    assert 'there is no submission "typo"' in ada.hub("rerun", "-s", "typo", status=1).err


def test_P8_a_rerun_takes_the_rights_to_read_delete_and_create_the_job(ada, backlog, team, manager):
    ada.create("alone")
    ada.submit("sweep", 1)
    ids = {name: str(team.reaches(name, "succeeded")["id"]) for name in ("alone", "sweep-0")}
    uids = [team.job(name)["metadata"]["uid"] for name in ids]
    for user, verbs, lacking in (
        ("blind", ["list", "create", "delete"], "get"),
        ("reader", ["get", "list", "delete"], "create"),
        ("author", ["get", "list", "create"], "delete"),
    ):
        kubeconfig = backlog.user(user, *verbs)
        for name in ids:
            assert f"cannot {lacking}" in backlog.hub("rerun", name, kubeconfig=kubeconfig, status=1).err
    assert [team.job(name)["metadata"]["uid"] for name in ids] == uids
    with refusal(404, "no manifest"):
        manager.request("POST", KEPT_MANIFESTS.path("default"), {"spec": {"id": ids["alone"]}})
    part = {"submission": "sweep", "namespace": team.name, "fingerprint": "0" * 8, "rerunOf": ids["sweep-0"]}
    answer = ada.kube.request("POST", PARTS.path(), {"spec": part | {"replaces": [ids["alone"]], "last": True}})
    assert "in submission sweep" in answer.json()["status"]["rejected"]["message"]
    assert backlog.counts("sweep") == {"succeeded": 1}


def test_switched_off_no_manifest_is_kept_and_switched_on_those_on_the_manager_are(ada, team, hub, sql):
    def kept():
        query = "SELECT job_name FROM hub.manifests JOIN hub.workloads ON id = workload_id WHERE namespace = %s"
        return sorted(row["job_name"] for row in sql(query, team.name))

    ada.create("before")
    eventually(lambda: kept() == ["before"])
    hub.start({"history": {"manifests": {"enable": False}}})
    ada.create("after")
    team.reaches("after", "succeeded")
    eventually(lambda: kept() == [])
    assert "history.manifests.enable is false" in ada.hub("rerun", "after", status=1).err
    assert team.job("after")
    hub.start()
    eventually(lambda: kept() == ["after", "before"])


def test_jobs_that_ran_out_of_time_count_as_failed(ada, team):
    limited = {"labels": {keys.MAX_EXECUTION_TIME: "1"}}
    ada.create("alone", "sleep infinity", **limited)
    ada.submit("slow", 1, "sleep infinity", **limited)
    for name in ("alone", "slow-0"):
        team.reaches(name, "suspended")
    eventually(lambda: ada.hub("rerun", "alone", "--failed", status=None).out == "Queued 1 job again.\n")
    assert ada.hub("rerun", "-s", "slow", "--failed").out == "Queued 1 job again.\n"
    for name in ("alone", "slow-0"):
        eventually(lambda name=name: runs(team, name) == [("deleted", "ada"), ("suspended", "ada")])
