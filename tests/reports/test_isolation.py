"""P8: nobody sees through the reports what the manager would not show them."""

import json
from functools import partial

import pytest

from hub.api.aggregated.reports import JOB_REPORTS, REPORTS
from hub.api.resources import JOBS
from tests.reports.story import SECRET
from tests.support.actors.kube import refusal
from tests.support.waiting import eventually


@pytest.fixture
def tenant(story, command):
    return partial(command, kubeconfig=story.tenant)


def test_P8_no_command_shows_another_namespace(story, tenant, command):
    theirs = story.theirs.name
    assert SECRET in eventually(lambda: command("logs", SECRET, "-n", theirs, status=None).out)
    for verb in ("explain", "history", "logs"):
        assert "cannot" in tenant(verb, SECRET, "-n", theirs, status=1).err
        assert "knows no job" in tenant(verb, SECRET, status=1).err
    assert "cannot" in tenant("logs", "-f", SECRET, "-n", theirs, status=1).err
    for words in (["usage", "-A"], ["usage", "-n", theirs], ["cluster", "list"], ["offer", "list"]):
        assert "cannot list" in tenant(*words, status=1).err

    own = [["status"], ["status", "-A"], ["status", "-n", theirs], ["usage", "--by", "namespace,label:project"]]
    own += [[verb, job] for verb in ("explain", "history") for job in ("victim", "urgent", "done")]
    for words in own:
        shown = tenant(*words, "-o", "json").out
        assert SECRET not in shown and (theirs in words or theirs not in shown)
    status = json.loads(tenant("status", "-o", "json").out)
    assert (status["namespace"], status["workers"], status["queues"]) == (story.namespace, None, None)
    assert {"running", "pending"} <= {group["state"] for group in status["workloads"]}
    assert json.loads(tenant("status", "-n", theirs, "-o", "json").out)["workloads"] is None


def test_P8_ids_and_pod_names_lead_nowhere_else(story, manager):
    (their_id,) = [row["id"] for row in story.theirs.rows("workloads", SECRET, "id")]
    other_pod = story.pod_of("no-image")["metadata"]["name"]
    with manager.as_user("tenant") as user:
        with refusal(404, "knows no job"):
            user.request("GET", JOB_REPORTS.path(story.namespace, SECRET, "history"), id=str(their_id))
        with refusal(404, "the attempt has no container"):
            user.request("GET", JOB_REPORTS.path(story.namespace, "urgent", "log"), pod=other_pod, container="c")
        for name in ("workloads", "usage", "trends", "workers"):
            with refusal(403, "cannot list"):
                user.request("GET", REPORTS.path("", name), namespace=story.namespace)
        for search in (SECRET, "%", "' OR true --"):
            assert user.request("GET", REPORTS.path(story.namespace, "workloads"), search=search).json()["items"] == []


def test_P8_pods_logs_and_each_kind_need_their_own_right(story, command):
    bystander = partial(command, kubeconfig=story.without_pods)
    assert "cannot get pods/log" in bystander("logs", "done", status=1).err
    explained = bystander("explain", "no-image")
    headline, details = explained.out.split("\n\n", 1)
    assert "may not list pods" in explained.err and "ImagePullBackOff" not in details
    assert headline.endswith(story.ours.row("no-image")["message"])  # As in the Workload, which they may read.
    report = json.loads(bystander("explain", "no-image", "-o", "json").out)
    assert (report["containers"], report["events"], report["exec"]) == ([], [], None)
    assert "137" not in bystander("history", "oom").out.split("Attempts:")[1].split()
    assert "knows no job" in command("explain", "done", kubeconfig=story.with_another_kind, status=1).err
    assert "nothing was used" in command("usage", kubeconfig=story.with_another_kind).err


def test_P8_a_queue_that_is_closed_to_the_namespace_is_not_described(story, tenant):
    closed = story.ours.queue(name="closed", namespaceSelector={"matchLabels": {"team": "other"}})
    story.ours.submit("nosy", queue="closed")
    eventually(lambda: story.ours.row("nosy").get("reason") == "NamespaceNotSelected")
    report = json.loads(tenant("explain", "nosy", "-o", "json").out)
    story.fleet.manager.delete(JOBS, "nosy", story.namespace)
    eventually(lambda: story.ours.row("nosy")["state"] == "deleted")
    assert report["workload"]["clusterQueue"] == closed
    assert (report["line"], report["quota"], report["workers"], report["notes"]) == (None, [], [], [])
