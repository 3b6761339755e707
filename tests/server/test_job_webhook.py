import pytest

from hub.api import keys, resources
from hub.api.resources import JOBS
from tests.support import manifests
from tests.support.kube import RefusedError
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
