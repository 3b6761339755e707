import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS
from tests.support.actors.kube import RefusedError, refusal
from tests.support.objects import manifests
from tests.support.waiting import eventually

FORGED = {"annotations": {keys.SUBMITTER: "the-boss"}}


@pytest.fixture
def researcher(team, manager):
    team.make(resources.CLUSTER_ROLES, rules=[{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]}])
    team.make(
        resources.CLUSTER_ROLE_BINDINGS,
        roleRef={"kind": "ClusterRole", "name": team.name},
        subjects=[{"kind": "User", "name": "researcher"}],
    )
    with manager.as_user("researcher") as client:
        eventually(lambda: client.may("create", "batch", "jobs"))
        yield client


def _forged_job(team, **options):
    job = manifests.job("train", team.name, **options)
    return job | {"metadata": job["metadata"] | FORGED}


def _submitter(job):
    return job["metadata"]["annotations"][keys.SUBMITTER]


@pytest.mark.parametrize("managed_by", [None, "kubernetes.io/job-controller"])
def test_a_queued_job_is_suspended_and_handed_to_the_hub(team, managed_by):
    team.queue()
    spec = team.submit("train", suspend=False, managedBy=managed_by)["spec"]
    assert (spec["suspend"], spec["managedBy"]) == (True, keys.MULTIKUEUE)


def test_a_job_for_a_queue_without_workers_keeps_its_own_controller(team):
    team.queue({"cpu": 0}, check=None)
    assert "managedBy" not in team.submit("train")["spec"]


@pytest.mark.parametrize("query", [{}, {"fieldManager": keys.FIELD_MANAGER}], ids=["plain", "posing-as-the-hub"])
def test_the_submitter_cannot_be_forged_or_changed(team, researcher, query):
    assert _submitter(researcher.create(JOBS, _forged_job(team), **query)) == "researcher"
    for metadata in (FORGED, {"annotations": None}):
        assert _submitter(researcher.patch(JOBS, "train", {"metadata": metadata}, team.name, **query)) == "researcher"
    eventually(lambda: team.row("train").get("submitter") == "researcher")


def test_the_submitter_cannot_be_forged_by_adding_the_queue_later(team, researcher):
    researcher.create(JOBS, _forged_job(team, queue=None, suspend=True))
    labelled = researcher.patch(JOBS, "train", {"metadata": {"labels": {keys.QUEUE_NAME: "queue"}}}, team.name)
    assert _submitter(labelled) == "researcher"


def test_an_edit_by_someone_else_keeps_the_submitter(team, researcher, manager):
    researcher.create(JOBS, _forged_job(team))
    assert _submitter(manager.patch(JOBS, "train", {"metadata": {"labels": {"a": "b"}}}, team.name)) == "researcher"


def test_F_22_with_the_hub_down_only_queued_jobs_are_refused(team, hub):
    hub.stop()
    assert "managedBy" not in team.submit("unqueued", queue=None, suspend=True)["spec"]
    with pytest.raises(RefusedError, match="failed calling webhook"):
        team.submit("queued")


def test_with_the_hub_down_a_finalizer_can_still_be_dropped(team, hub, manager):
    team.submit("train")
    manager.patch(JOBS, "train", {"metadata": {"finalizers": ["example.com/hold"]}}, team.name)
    hub.stop()
    manager.delete(JOBS, "train", team.name)
    manager.patch(JOBS, "train", {"metadata": {"finalizers": None}}, team.name)
    eventually(lambda: team.job("train") is None)


def test_the_submitter_cannot_be_forged_through_the_status_subresource(team, manager):
    manager.create(JOBS, _forged_job(team, queue=None, suspend=True))
    labelled = manager.patch(JOBS, "train", {"metadata": {"labels": {keys.QUEUE_NAME: "queue"}}}, team.name, "status")
    assert _submitter(labelled) == "admin"


def test_a_queued_job_that_the_manager_would_run_itself_cannot_be_unsuspended(team, manager):
    team.queue(check=None)
    team.submit("train")
    assert manager.patch(JOBS, "train", {"spec": {"suspend": False}}, team.name)["spec"]["suspend"]
    assert "stays suspended" in manager.warnings


def test_an_unlabelled_job_goes_to_the_default_queue(team, manager):
    assert team.submit("before", queue=None, suspend=True)["spec"].get("managedBy") is None
    team.queue(name="default")
    assert team.submit("blank", labels={keys.QUEUE_NAME: ""})["metadata"]["labels"][keys.QUEUE_NAME] == "default"
    job = team.submit("after", queue=None)
    child = manifests.job("child", team.name, queue=None, suspend=True)
    child["metadata"]["ownerReferences"] = [manifests.controlled_by(job)]
    assert "managedBy" not in manager.create(JOBS, child)["spec"]
    assert (job["metadata"]["labels"][keys.QUEUE_NAME], _submitter(job)) == ("default", "admin")
    team.completes("after")
    assert team.workload("before") is None


def test_only_managed_namespaces_are_queued_and_there_even_unlabelled_jobs(team, hub, manager):
    hub.start(
        {"manageJobsWithoutQueueName": True, "managedJobsNamespaceSelector": {"matchLabels": {"batch": team.name}}}
    )
    team.queue()
    assert "managedBy" not in team.submit("outside", suspend=True)["spec"]
    assert "does not manage namespace" in manager.warnings
    manager.delete(JOBS, "outside", team.name)

    manager.patch(resources.NAMESPACES, team.name, {"metadata": {"labels": {"batch": team.name}}})
    eventually(
        lambda: manager.create(JOBS, manifests.job("probe", team.name, queue=None), dryRun="All")["spec"]["suspend"]
    )
    team.submit("inside", queue=None)
    eventually(lambda: "No LocalQueue is named" in team.waiting_message("inside"))
    manager.patch(JOBS, "inside", {"metadata": {"labels": {keys.QUEUE_NAME: "queue"}}}, team.name)
    team.completes("inside")
    assert (team.row("inside")["submitter"], team.row("outside")) == ("admin", {})


def _metadata(labels=(), annotations=()):
    return {"labels": dict(labels), "annotations": dict(annotations)}


def test_a_new_job_with_a_bad_value_is_refused_by_its_field(team, manager):
    equal = {keys.COMPLETIONS_EQUAL_PARALLELISM: "true"}
    for labels, annotations, spec, path in [
        ({keys.QUEUE_NAME: "Not_A_Name"}, {}, {}, f"metadata.labels[{keys.QUEUE_NAME}]"),
        ({keys.PREBUILT_WORKLOAD: "Not_A_Name"}, {}, {}, f"metadata.labels[{keys.PREBUILT_WORKLOAD}]"),
        ({}, {keys.PREBUILT_WORKLOAD: "a b"}, {}, f"metadata.annotations[{keys.PREBUILT_WORKLOAD}]"),
        ({keys.MAX_EXECUTION_TIME: "0"}, {}, {}, keys.MAX_EXECUTION_TIME),
        ({keys.MAX_EXECUTION_TIME: "1h"}, {}, {}, keys.MAX_EXECUTION_TIME),
        ({}, {keys.MIN_PARALLELISM: "3"}, {"parallelism": 3}, keys.MIN_PARALLELISM),
        ({}, {keys.COMPLETIONS_EQUAL_PARALLELISM: "yes"}, {}, "must be true or false"),
        ({}, equal, {}, "only for an Indexed job"),
        ({}, equal, {"completionMode": "Indexed", "completions": 2}, "spec.completions"),
    ]:
        job = manifests.job("train", team.name, labels=labels, **spec)
        job["metadata"]["annotations"] = annotations
        with refusal(403, path):
            manager.create(JOBS, job)


def test_what_a_job_was_admitted_with_cannot_change_while_it_runs(team, manager):
    team.queue()
    job = manifests.job("train", team.name, "sleep infinity", parallelism=2, completions=2, completionMode="Indexed")
    job["metadata"]["annotations"] = {keys.MIN_PARALLELISM: "1"}
    manager.create(JOBS, job)
    eventually(lambda: not team.job("train")["spec"]["suspend"])
    for change, path in [
        ({"metadata": _metadata({keys.QUEUE_NAME: "other"})}, keys.QUEUE_NAME),
        ({"metadata": _metadata({keys.QUEUE_NAME: None})}, keys.QUEUE_NAME),
        ({"metadata": _metadata({keys.PRIORITY_CLASS: "high"})}, keys.PRIORITY_CLASS),
        ({"metadata": _metadata({keys.MAX_EXECUTION_TIME: "5"})}, keys.MAX_EXECUTION_TIME),
        ({"metadata": _metadata(annotations={keys.PREBUILT_WORKLOAD: "w"})}, keys.PREBUILT_WORKLOAD),
        ({"metadata": _metadata(annotations={keys.COMPLETIONS_EQUAL_PARALLELISM: "true"})}, "while the job is running"),
        ({"spec": {"parallelism": 3}}, "spec.parallelism"),
    ]:
        with refusal(403, path):
            manager.patch(JOBS, "train", change, team.name)


def test_while_waiting_labels_can_change_but_not_all_can_go(team, manager):
    def relabel(labels):
        manager.patch(JOBS, "train", {"metadata": {"labels": labels}}, team.name)

    team.queue({"cpu": 0}, name="default")
    team.submit("train", queue="default", labels={keys.PRIORITY_CLASS: "low"})
    relabel({keys.QUEUE_NAME: "other", keys.PRIORITY_CLASS: "high", keys.MAX_EXECUTION_TIME: "5"})
    eventually(lambda: (team.workload("train") or {}).get("spec", {}).get("maximumExecutionTimeSeconds") == 5)
    assert team.workload("train")["spec"]["queueName"] == "other"
    for key in (keys.QUEUE_NAME, keys.PRIORITY_CLASS):
        with refusal(403, f"{key}]: cannot be removed"):
            relabel({key: None})
