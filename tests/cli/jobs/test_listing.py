"""`hub jobs` and `hub wait -s`, as a user who has only the documented role."""

import csv
import json

from hub.api import keys, resources
from hub.api.aggregated.reports import REPORTS
from hub.api.resources import JOBS
from tests.support.waiting import eventually


def names(ada, *flags):
    return [job["jobName"] for job in ada.report("jobs", *flags)["items"]]


def test_U_8_every_job_is_found_be_it_in_the_backlog_or_refused(ada, team, monkeypatch):
    team.queue({"cpu": 0})
    ada.submit("many", 300, labels={"project": "apollo"})
    ada.submit("held", 2, annotations={"federation.hub/hold": "true", "project": "apollo"})
    team.queue(name="other")
    ada.submit("taken", 1, queue="other", annotations={"federation.hub/hold": "true"})
    ada.kube.create(JOBS, ada.job("taken-0", queue=None, suspend=True))
    ada.hub("release", "-s", "taken")
    assert "refused by the manager" in ada.hub("wait", "taken-0", status=125).err
    assert "1 refused" in ada.hub("wait", "-s", "taken", status=125).err
    assert "2 jobs, suspended (OnHold)" in ada.hub("wait", "-s", "held", "--timeout", 0, status=124).err
    eventually(lambda: team.row("many-0"))

    first = ada.hub("jobs")
    assert (len(first.out.splitlines()), "these are the newest 50, and there are more" in first.err) == (51, True)
    monkeypatch.setattr("hub.cli.jobs.listing.command._PAGE", 70)
    many = [f"many-{number}" for number in range(300)]
    assert names(ada, "--limit", 0) == ["taken-0", "held-1", "held-0", *reversed(many)]
    assert names(ada, "-s", "many") == many
    assert {job["inBacklog"] for job in ada.report("jobs", "-s", "many")["items"]} == {True, False}
    submitted = ada.report("jobs", "held")["items"][0]["submittedAt"]
    for flags, expected in {
        ("MANY-29", "ada"): [*many[290:][::-1], "many-29"],
        ("%",): [],
        ("--state", "refused,suspended"): ["taken-0", "held-1", "held-0"],
        ("--state", "finished"): [],
        ("-l", "project=apollo"): many[::-1],
        ("-l", "!project,federation.hub/submission notin (taken)"): ["held-1", "held-0"],
        ("-q", "other"): ["taken-0"],
        ("-q", f"{team.name}-other", "-u", "ada"): ["taken-0"],
        ("-l", f"{keys.QUEUE_NAME}=other"): ["taken-0"],
        ("-u", "bob"): [],
        ("--since", submitted): ["taken-0", "held-1", "held-0"],
        ("--since", "1h", "--until", submitted): many[::-1],
    }.items():
        assert names(ada, *flags, "--limit", 0) == expected, flags
    assert 'jobs.batch "taken-0" already exists' in ada.hub("jobs", "--state", "refused", "-o", "wide").out
    only_backlog = ada.kube.request("GET", REPORTS.path(team.name, "workloads"), backlog="true", limit=1000).json()
    assert {job["inBacklog"] for job in only_backlog["items"]} == {True}
    for queue, expected in (("other", 0), (f"{team.name}-other", 1)):
        of_cluster_queue = ada.kube.request("GET", REPORTS.path(team.name, "workloads"), queue=queue).json()
        assert len(of_cluster_queue["items"]) == expected

    # The manifest has none of the labels that the hub adds, and each command finds the job by them.
    team.queue({"cpu": 0}, name="default")
    ada.submit("bare", 1, queue=None, annotations={"federation.hub/hold": "true"})
    by_added_labels = ("-l", f"{keys.QUEUE_NAME}=default,{keys.SUBMISSION}=bare")
    assert names(ada, *by_added_labels) == ["bare-0"]
    assert "bare-0: not ended yet" in ada.hub("rerun", *by_added_labels).err
    assert "Cancelled 1 job in the backlog" in ada.hub("cancel", *by_added_labels).out

    assert "cannot list jobs or workloads in all namespaces" in ada.hub("jobs", "-A", status=1).err
    assert "cannot list jobs" in ada.hub("wait", "-s", "many", "-n", "default", status=1).err
    ada.hub("cancel", "-s", "held")
    assert "2 cancelled" in ada.hub("wait", "-s", "held", status=125).err
    assert names(ada, "--state", "cancelled") == ["bare-0", "held-1", "held-0"]


def test_a_sweeps_results_stand_beside_their_parameters(ada, team, plain_fleet, command, start, tmp_path):
    team.queue()
    watching = start("jobs", "--watch", "-o", "json")
    (table := tmp_path / "points.csv").write_text("code,state\n0,-0.5\n4,=SUM(1)\n")
    ada.hub("submit", "-f", ada.file(ada.job("point", "exit $(code) # $(state)")), "--params", table, "--name", "sweep")
    assert "has 2 jobs, 1 succeeded, 1 failed" in ada.hub("wait", "-s", "sweep", status=1).err
    ada.hub("wait", "point-1", status=4)
    earlier = ada.report("jobs", "-s", "sweep", "--state", "failed")["items"]
    ada.hub("rerun", "-s", "sweep", "--failed")
    assert "has 2 jobs, 1 succeeded, 1 failed" in ada.hub("wait", "-s", "sweep", status=1).err

    (latest,) = ada.report("jobs", "-s", "sweep", "--state", "failed")["items"]
    assert [job["id"] for job in ada.report("jobs", "point-1")["items"]] == [latest["id"], earlier[0]["id"]]
    lines = [line.split()[:5] for line in ada.hub("jobs", "-s", "sweep").out.splitlines()]
    assert lines == [
        ["NAME", "CODE", "STATE", "STATE", "EXIT"],
        ["point-0", "0", "-0.5", "succeeded", "0"],
        ["point-1", "4", "=SUM(1)", "failed", "4"],
    ]
    assert [row[:5] for row in csv.reader(ada.hub("jobs", "-s", "sweep", "-o", "csv").out.splitlines())] == [
        ["name", "code", "parameter.state", "state", "exit_code"],
        ["point-0", "0", "-0.5", "succeeded", "0"],
        ["point-1", "4", "'=SUM(1)", "failed", "4"],
    ]

    def watched():
        return [(job["id"], job["state"], job["exitCode"]) for job in map(json.loads, watching.said.split("\n")[:-1])]

    eventually(lambda: (latest["id"], "failed", 4) in watched())
    assert watched().count((earlier[0]["id"], "failed", 4)) <= 1

    # P8: exit codes are part of a pod's status.
    rules = [{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list"]}]
    team.make(resources.CLUSTER_ROLES, rules=rules)
    role, bob = {"kind": "ClusterRole", "name": team.name}, plain_fleet.kubeconfig_as("bob")
    team.make(resources.ROLE_BINDINGS, "bob", roleRef=role, subjects=[{"kind": "User", "name": "bob"}])
    with plain_fleet.manager.as_user("bob") as kube:
        eventually(lambda: kube.may("list", "batch", "jobs", team.name))
    listed = json.loads(command("jobs", "-s", "sweep", "-n", team.name, "-o", "json", kubeconfig=bob).out)["items"]
    assert [(job["state"], job["exitCode"], job["exitReason"]) for job in listed] == [
        ("succeeded", None, None),
        ("failed", None, None),
    ]
    command("wait", "point-1", "-n", team.name, kubeconfig=bob, status=1)
    everywhere = command("jobs", "-A", team.name, "--state", "succeeded").out.splitlines()
    assert [line.split()[:4] for line in everywhere[1:]] == [[team.name, "point-0", "succeeded", "0"]]
