import csv
import json
import os
import pty
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import yaml

from hub.api.resources import JOBS
from tests.reports.story import ESCAPES, HOSTILE_USER, MARKUP, SPELT_OUT
from tests.support.actors.reading import rows
from tests.support.fleets.gpu_fleet import GPU
from tests.support.waiting import eventually

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def ask(story, command):
    return partial(command, "-n", story.namespace)


def test_status_shows_workers_queues_and_trouble(story, command):
    story.ours.submit("stray", queue="absent")
    story.ours.reaches("stray", "inadmissible")
    shown = rows(command("status").out)
    assert [row[:4] for row in shown[1:3]] == [[name, "Active", "Plain", "2"] for name in ("worker1", "worker2")]
    assert [story.namespace, "Active", "-", "2", "2", "gpu 4/6, cpu 3/100"] in shown
    assert ["warning", "1 workload", "Cannot get in line: LocalQueueNotFound"] in shown
    assert "2 pending, 2 running, 1 inadmissible" in command("status", "-n", story.namespace).out
    workers = json.loads(command("cluster", "list", "-o", "json").out)["items"]
    assert [(w["name"], w["history"][0]["active"]) for w in workers] == [("worker1", True), ("worker2", True)]


def test_explain_gives_position_shortage_and_each_workers_objection(story, ask):
    shown = ask("explain", "huge").out
    assert f"Position:  2 of 2 in ClusterQueue {story.namespace}" in shown
    assert [GPU, "sandbox", "5", "2", "3; the queue can have at most 6"] in rows(shown)
    assert ["cpu", "sandbox", "1", "97", "-"] in rows(shown)
    for worker in ("worker1", "worker2"):
        assert [worker, "its nodes cannot hold these pods even when empty"] in rows(shown)
    victim = json.loads(ask("explain", "jobs.batch/victim", "-o", "json").out)
    assert (victim["line"]["position"], any(worker["fits"] for worker in victim["workers"])) == (1, True)
    assert story.fleet.sql("SELECT * FROM hub.orders WHERE action = 'explain'") == []


def test_explain_shows_pods_events_and_how_to_get_a_shell(story, ask):
    stuck = eventually(lambda: (shown := ask("explain", "no-image").out) and "Failed " in shown and shown)
    assert re.search(r"no-image-\w+ +c +worker\d-node\d +ImagePullBackOff", stuck)
    assert "SuccessfulCreate" in stuck and "exec" not in stuck
    assert re.search(r"OOMKilled +137", ask("explain", "Job/oom").out)

    words = yaml.safe_load(ask("explain", "urgent", "-o", "yaml").out)["exec"].split()
    assert words[:7] == [
        "kubectl",
        "--context",
        story.ours.row("urgent")["cluster"],
        "-n",
        story.namespace,
        "exec",
        "-it",
    ]
    assert words[7].startswith("urgent-") and words[8:] == ["-c", "c", "--", "sh"]


def test_logs_come_from_the_worker_by_pod_and_container(story, ask):
    pod = story.pod_of("urgent")["metadata"]["name"]
    greetings = [line for line in ask("logs", "urgent").out.splitlines() if line.endswith("hurry")]
    assert len(greetings) == 2 and f"[{pod}/c] hurry" in greetings
    assert "\nhurry\n" in ask("logs", "urgent", "--pod", pod, "-c", "c").out
    assert len(ask("logs", "urgent", "--pod", pod, "--tail", 1).out.splitlines()) == 1
    assert f"{pod}/c" in ask("logs", "urgent", "-c", "absent", status=1).err
    assert "has no log (ImagePullBackOff)" in ask("logs", "no-image", status=1).err
    assert "the job has not run, and is pending" in ask("logs", "huge", status=1).err


def test_logs_of_ended_and_preempted_attempts_are_kept(ask):
    assert ask("logs", "done", "--tail", 1).out == "last words\n"
    assert "\nfirst run\n" in ask("logs", "victim", "--attempt", 1).out
    assert "has no attempt 2; it has had 1" in ask("logs", "victim", "--attempt", 2, status=1).err


def test_following_waits_for_the_start_and_goes_on_to_the_end_and_history_outlives_the_job(story, ask):
    story.ours.submit("short", "echo one; sleep 2; echo two; exit 3")
    eventually(lambda: story.ours.row("short"))
    lines = ask("logs", "-f", "short").out.splitlines()
    assert [line for line in lines if line in ("one", "two")] == ["one", "two"]

    eventually(lambda: all(job["metadata"]["name"] != "short" for job in story.ours.remote(JOBS)))
    story.fleet.manager.delete(JOBS, "short", story.namespace)
    eventually(lambda: story.ours.workload("short") is None)
    shown = rows(ask("history", "short").out)
    assert [row[1] for row in shown if len(row) == 5][-3:] == ["admitted", "running", "failed"]
    assert shown[-1][-2:] == ["failed", "3"]

    story.ours.submit("short", queue="absent")
    eventually(lambda: "earlier jobs had this name" in ask("history", "short").err)
    states = [
        item["workload"]["state"] for item in json.loads(ask("history", "short", "--all", "-o", "json").out)["items"]
    ]
    assert states == ["inadmissible", "failed"]
    story.fleet.manager.delete(JOBS, "short", story.namespace)


def test_usage_is_requests_times_the_attempts_time(story, ask):
    (attempt,) = story.ours.rows("attempts", "done", "number")
    hours = (attempt["ended_at"] - attempt["started_at"]).total_seconds() / 3600
    items = json.loads(ask("usage", "--by", "label:project,worker", "--resource", "cpu", "-o", "json").out)["items"]
    assert items[0] == {
        "label": "apollo",
        "worker": attempt["cluster"],
        "resource": "cpu",
        "hours": pytest.approx(hours),
        "lostHours": 0,
    }
    assert {item["label"] for item in items[1:]} == {None}
    assert "nothing was used" in ask("usage", "--from", "2020-01-01", "--to", "2020-01-31").err


@pytest.mark.parametrize("said", ["gpu", "GPUs", GPU])
def test_U_6_usage_takes_a_resource_by_the_name_that_status_prints(story, command, said):
    report = json.loads(command("usage", "--resource", said, "-o", "json", kubeconfig=story.tenant).out)
    (item,) = report["items"]
    assert report["resource"] == item["resource"] == GPU and item["hours"] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "absent"], 'knows no job "absent"'),
        (["explain", "rayjob/done"], 'knows no job "rayjob/done"'),
        (["history", "../done/x"], "is not the name of a job"),
        (["status", "-n", "Team A"], "is not the name of a namespace"),
        (["logs", "done", "--since", "soon"], "--since: 'soon' is not a duration"),
        (["usage", "--by", "colour"], "--by cannot be 'colour'"),
        (["usage", "--resource", "gpi"], "no resource 'gpi' in your queues or jobs; choose from cpu, "),
        (["usage", "--from", "yesterday"], "--from must be a day"),
        (["usage", "--from", "2026-02-01", "--to", "2026-01-01"], "is after the last"),
        (["status", "--context", "worker1"], "the cluster has no hub"),
        (["status", "--context", "absent"], "absent"),
    ],
)
def test_a_mistake_is_named_and_ends_with_status_1(ask, arguments, message):
    assert message in ask(*arguments, status=1).err


def test_escapes_and_formulas_stay_text(ask):
    assert f"{MARKUP}\n{SPELT_OUT}\n" in ask("logs", "done").out
    assert ESCAPES in ask("logs", "done", "--raw").out
    for output in ("table", "json", "yaml"):
        shown = ask("explain", "no-image", "-o", output).out
        assert "evil" in shown and not CONTROL.search(shown)
    users = [row["user"] for row in csv.DictReader(ask("usage", "--by", "user", "-o", "csv").out.splitlines())]
    assert "'" + HOSTILE_USER.replace(";", ";'") in users


def test_it_is_a_kubectl_plugin_with_completion_and_colour_only_on_a_terminal(story, sandbox):
    path = os.pathsep.join([str(Path(sys.executable).parent), str(sandbox.tools)])
    variables = {"PATH": path, "KUBECONFIG": str(story.tenant), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    run = partial(subprocess.run, executable=shutil.which("kubectl", path=path), env=variables, check=True)
    assert b"/oom has failed: " in run(["kubectl", "hub", "explain", "oom"], stdout=subprocess.PIPE).stdout
    ours, terminal = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(terminal, "wb"):
        run(["kubectl", "hub", "explain", "oom"], stdout=terminal)
        assert b"has \x1b[31mfailed\x1b[0m" in screen.read(4096)
    assert run(["kubectl", "__complete", "hub", "logs", "ur"], capture_output=True).stdout.split() == [b"urgent", b":4"]
