"""What a user who has only the batch role is told at submission, by kubectl's way and by `hub submit`."""

from copy import deepcopy

import pytest

from hub.api import keys, resources
from hub.api.resources import CLUSTER_QUEUES, JOBS, LOCAL_QUEUES, WORKLOAD_PRIORITY_CLASSES
from tests.support.actors.kube import refusal
from tests.support.waiting import eventually


def warnings_for(ada, manifest):
    ada.kube.create(JOBS, manifest, dryRun="All")
    return ada.kube.warnings


def test_U_11_what_would_keep_a_job_waiting_or_do_nothing_gets_a_warning(ada, team, manager):
    team.queue({"cpu": 4})
    manager.patch(CLUSTER_QUEUES, team.name, {"metadata": {"annotations": {"federation.hub/max-time-limit": "1h"}}})
    cases = {
        "time limit of 7200 s is longer": ada.job("long", activeDeadlineSeconds=7200),
        "request > maximum capacity (6 > 4)": ada.job("large", parallelism=3, requests={"cpu": "2"}),
        "resource nvidia.com/gpu unavailable": ada.job("gpu", requests={"nvidia.com/gpu": "1"}),
        "names none of its queue's workers": ada.job("lost", annotations={"federation.hub/clusters": "nonesuch"}),
        "did you mean federation.hub/after?": ada.job("typo", annotations={"federation.hub/afer": "a"}),
        "it must be a label of the job": ada.job("timed", annotations={keys.MAX_EXECUTION_TIME: "60"}),
    }
    for words, job in cases.items():
        eventually(lambda words=words, job=job: words in warnings_for(ada, job))
    assert warnings_for(ada, ada.job("fine", parallelism=4, annotations={keys.HOLD: "true"})) == ""

    said = ada.hub("submit", "-f", ada.file(*cases.values())).err
    assert [words for words in cases if words not in said] == []

    unknown = ada.job("unknown", labels={keys.PRIORITY_CLASS: "nonesuch"})
    assert "WorkloadPriorityClass nonesuch doesn't exist" in warnings_for(ada, unknown)
    assert "nonesuch doesn't exist" in ada.hub("submit", "-f", ada.file(unknown), status=1).err
    assert "PriorityClass nonesuch doesn't" in warnings_for(ada, ada.job("a", pod={"priorityClassName": "nonesuch"}))
    unqueued = ada.job("unqueued", queue=None, annotations={keys.QUEUE_NAME: "queue"})
    assert "it must be a label of the job" in warnings_for(ada, unqueued)
    team.make(LOCAL_QUEUES, "nowhere", spec={"clusterQueue": "nonesuch"})
    eventually(lambda: "ClusterQueue nonesuch doesn't exist" in warnings_for(ada, ada.job("a", queue="nowhere")))


def test_there_is_no_way_round_a_queues_limit_on_priority_classes(ada, team, manager):
    low, high = (f"{team.name}-{name}" for name in ("low", "high"))
    for value, name in enumerate((low, high)):
        team.make(WORKLOAD_PRIORITY_CLASSES, name, value=value)
    team.make(resources.PRIORITY_CLASSES, high, value=100)
    team.queue({"cpu": 1})
    as_high, as_low = ({keys.PRIORITY_CLASS: name} for name in (high, low))
    ada.create("running", "sleep infinity", labels=as_high)
    team.reaches("running", "running")
    ada.create("early", labels=as_high)
    ada.create("homeless", queue="later", pod={"priorityClassName": high})
    ada.submit("held", 2, annotations={keys.HOLD: "true"})
    team.reaches("early", "pending")

    with refusal(403, "comma-separated list"):
        manager.patch(LOCAL_QUEUES, "queue", {"metadata": {"annotations": {keys.PRIORITY_CLASSES: "a b"}}}, team.name)
    manager.patch(CLUSTER_QUEUES, team.name, {"metadata": {"annotations": {keys.PRIORITY_CLASSES: low}}})
    team.make(LOCAL_QUEUES, "later", spec={"clusterQueue": team.name})
    for name in ("early", "homeless"):
        eventually(lambda name=name: team.row(name).get("reason") == "PriorityClassNotAllowed")
        assert (team.row(name)["state"], f"it allows {low}" in team.row(name)["message"]) == ("inadmissible", True)

    for options in ({"labels": as_high}, {"labels": as_low, "pod": {"priorityClassName": high}}):
        with refusal(403, f"does not allow the priority class {high}; it allows {low}"):
            ada.create("new", **options)
        assert f"it allows {low}" in ada.hub("submit", "-f", ada.file(ada.job("new", **options)), status=1).err
    ada.create("outside", queue="nowhere", labels=as_high)
    with refusal(403, f"it allows {low}"):
        ada.kube.patch(JOBS, "outside", {"metadata": {"labels": {keys.QUEUE_NAME: "queue"}}}, team.name)

    assert ada.hub("hold", "early").out == "Held 1 job.\n"
    assert ada.hub("prioritize", "--class", low, "early").out == "Reprioritized 1 job.\n"
    ada.hub("release", "early")
    team.reaches("early", "pending")
    refused = ada.hub("prioritize", "--class", high, "early", "held-0", "running", status=1)
    assert (refused.out, refused.err.count(f"it allows {low}")) == ("No job was changed.\n", 2)
    assert f"it allows {low}" in ada.hub("backlog", "prioritize", "--class", high, "-s", "held", status=1).err
    assert (team.row("running")["state"], len(team.attempts("running"))) == ("running", 1)


@pytest.mark.parametrize("source", ["worker", "manager"])
def test_U_14_a_saved_manifest_is_queued_as_a_new_job(ada, team, manager, source):
    def saved_as(name):
        """As kubectl sends it."""
        manifest = deepcopy(original)
        manifest["metadata"] |= {"name": name, "resourceVersion": ""}
        return manifest

    team.queue()
    worker = team.run("first")
    original = (worker if source == "worker" else manager).get(JOBS, "first", team.name)
    ada.kube.create(JOBS, saved_as("second"))
    assert ("saved from a worker" in ada.kube.warnings) == (source == "worker")
    assert "no effect" not in ada.kube.warnings
    ada.hub("submit", "-f", ada.file(saved_as("third")))
    ada.hub("cancel", "first")
    eventually(lambda: not team.job("first"))
    ada.kube.create(JOBS, saved_as("first"))
    eventually(lambda: team.started_pods() == ["first", "first", "second", "third"])
    assert ada.report("explain", "second")["workload"]["state"] == "running"


def test_U_14_another_managers_copy_is_refused_with_the_reason(ada, team):
    team.queue()
    with refusal(403, "no Workload here is waiting for it"):
        ada.create("copy", labels={keys.ORIGIN: "multikueue", keys.PREBUILT_WORKLOAD: "job-copy-1a2b3"})
