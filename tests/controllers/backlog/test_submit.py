"""What `hub submit` takes, and what it turns down."""

import json

import pytest

from hub.api import keys, resources
from hub.api.aggregated.backlog import PARTS
from hub.api.resources import JOBS
from hub.cli.backlog import part_sender, upload
from hub.errors import ClusterError
from hub.jobs.paths import put
from hub.kube.client import Cluster
from tests.support.actors.kube import refusal
from tests.support.waiting import eventually

POD = "spec.template.spec"
CONTAINER = {"name": "c", "image": "busybox"}


@pytest.fixture
def stored(sql, team):
    """Rows of the team's, whether or not their submission is complete."""
    query = "SELECT count(*) FROM hub.backlog JOIN hub.lots ON id = lot_id WHERE namespace = %s"
    return lambda: sql(query, team.name)[0]["count"]


@pytest.fixture
def stopped_queue(team, manager, monkeypatch):
    """Nothing leaves the backlog, and a part has two manifests."""
    monkeypatch.setattr(upload, "_MOST_ITEMS", 2)
    team.queue(stopPolicy="Hold")
    eventually(lambda: "conditions" in manager.get(resources.LOCAL_QUEUES, "queue", team.name).get("status", {}))


def test_a_bad_manifest_is_named_and_nothing_is_stored(backlog, stopped_queue, stored):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}
    faults = [
        (f"{POD}.contianers", [], f"{POD}.contianers: there is no such field"),
        (f"{POD}.containers", [CONTAINER | {"args": [1]}], "containers[0].args[0]: must be text"),
        (f"{POD}.containers", [CONTAINER | {"resources": {"limits": {"cpu": "lots"}}}], "lots"),
        (f"{POD}.containers", [{"name": "c"}], "containers[0].image: is missing"),
        (f"{POD}.containers", [], "must have a pod template with containers"),
        (f"{POD}.restartPolicy", "Always", "must be Never or OnFailure"),
        ("metadata.name", "Big", "must be a DNS subdomain"),
        ("metadata.name", "ok-0", "another Job named ok-0 comes earlier"),
        ("metadata.namespace", "other", "its namespace is other"),
        ("metadata.ownerReferences", [owner], "cannot have an owner"),
        ("metadata.labels", {keys.QUEUE_NAME: "typo"}, "LocalQueue typo doesn't exist"),
        ("metadata.labels", {}, f"set the label {keys.QUEUE_NAME}"),
        ("metadata.labels", {keys.QUEUE_NAME: "queue", keys.PRIORITY_CLASS: "typo"}, "Class typo doesn't exist"),
        ("kind", "Jobb", "the manager has no kind Jobb"),
    ]
    good = [backlog.job(f"ok-{number}") for number in range(4)]
    cases = [(put(backlog.job("bad"), path, value), error) for path, value, error in faults]
    for bad, error in [*cases, ({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}, "does not queue")]:
        file = backlog.file(*good, bad, backlog.job("after"))
        said = backlog.hub("submit", "-f", file, status=1).err
        assert f"{file}, document 5: " in said and error in said and "Nothing was submitted" in said
        assert stored() == 0
    assert backlog.report("backlog", "list")["items"] == []


def test_the_first_manifest_gets_the_managers_own_verdict(backlog, stopped_queue, stored):
    file = backlog.file(backlog.job("a", backoffLimit=-1))
    assert 'document 1: Job.batch "a" is invalid: spec.backoffLimit' in backlog.hub("submit", "-f", file, status=1).err
    assert stored() == 0


def test_a_submission_that_broke_off_is_completed_and_never_doubled(backlog, stopped_queue, stored, monkeypatch):
    unnamed = backlog.job("")
    unnamed["metadata"]["generateName"] = "sweep-"
    file, call = backlog.file(*[unnamed] * 7), Cluster.call_once

    async def losing_the_second_answer(self, method, path, body=None, **options):
        answer = await call(self, method, path, body, **options)
        if path == PARTS.path() and json.loads(body)["spec"].get("first"):
            raise ClusterError("connection closed")
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "call_once", losing_the_second_answer)
        patch.setattr(part_sender, "_PART_PATIENCE_SECONDS", 0.5)
        patch.setattr(upload, "_PARTS_AT_ONCE", 1)
        assert "Run the same command again" in backlog.hub("submit", "-f", file, status=1).err
    assert (stored(), backlog.report("backlog", "jobs")["items"]) == (4, [])
    assert "Submitted 7 jobs as jobs-" in backlog.hub("submit", "-f", file).out
    assert "nothing was added" in backlog.hub("submit", "-f", file).out
    jobs = backlog.report("backlog", "jobs")["items"]
    assert [job["number"] for job in jobs] == list(range(7))
    assert len({job["jobName"] for job in jobs if job["jobName"].startswith("sweep-")}) == stored() == 7


def test_names_are_not_given_twice(backlog, stopped_queue):
    backlog.submit("sweep", 2)
    other = backlog.file(backlog.job("sweep-1"))
    assert "has other manifests" in backlog.hub("submit", "-f", other, "--name", "sweep", status=1).err
    assert "sweep-1 waits in submission sweep" in backlog.hub("submit", "-f", other, status=1).err
    theirs = ["submit", "-f", backlog.file(backlog.job("x")), "--name", "sweep"]
    assert (
        "already has a submission sweep" in backlog.hub(*theirs, kubeconfig=backlog.user("ada", "create"), status=1).err
    )


def test_P8_it_takes_the_rights_that_the_jobs_themselves_would(backlog, stopped_queue, team, manager, command, stored):
    backlog.submit("sweep", 2)
    author, reader = backlog.user("author", "create"), backlog.user("reader", "list")
    mixed = backlog.file(backlog.job("mine"), put(backlog.job("theirs"), "metadata.namespace", "default"))
    said = command("submit", "-f", mixed, kubeconfig=author, status=1).err
    assert 'document 2: User "author" cannot create jobs in the namespace "default"' in said
    with manager.as_user("reader") as user:
        spec = {
            "submission": "x",
            "namespace": team.name,
            "fingerprint": "0" * 8,
            "items": [backlog.job("x")],
            "last": True,
        }
        assert (
            "cannot create"
            in user.request("POST", PARTS.path(), {"spec": spec}).json()["status"]["rejected"]["message"]
        )
        with refusal(400, "spec.submission"):
            user.request("POST", PARTS.path(), {"spec": spec | {"submission": "a\0"}})
    for words in (["backlog", "list"], ["backlog", "jobs"], ["explain", "sweep-0"], ["backlog", "cancel", "sweep-0"]):
        assert "cannot list" in backlog.hub(*words, kubeconfig=author, status=1).err
    assert len(backlog.report("backlog", "jobs", kubeconfig=reader)["items"]) == 2
    assert "cannot list" in command("backlog", "list", "-A", kubeconfig=reader, status=1).err
    assert "cannot delete jobs" in backlog.hub("backlog", "cancel", "sweep-0", kubeconfig=reader, status=1).err
    assert "cannot patch jobs" in backlog.hub("backlog", "retry", "-s", "sweep", kubeconfig=reader, status=1).err
    assert "cannot create" in command("backlog", "release", kubeconfig=reader, status=1).err
    assert (stored(), backlog.counts("sweep")) == (2, {"waiting": 2})


def test_nobody_can_claim_a_place_in_the_backlog_with_kubectl(backlog, stopped_queue, team, manager):
    claim = {keys.BACKLOG_ID: "00000000-0000-0000-0000-000000000000"}
    assert keys.BACKLOG_ID not in team.submit("a", annotations=claim)["metadata"]["annotations"]
    patched = manager.patch(JOBS, "a", {"metadata": {"annotations": claim}}, team.name)
    assert keys.BACKLOG_ID not in patched["metadata"]["annotations"]


def test_I_9_a_count_past_the_limit_is_refused_before_anything_is_sent(backlog, stopped_queue, stored):
    refusal = backlog.hub("submit", "-f", backlog.file(backlog.job("a")), "--count=100000000", status=1).err
    assert ("backlog.maxJobsPerUser leaves you room for" in refusal, stored()) == (True, 0)


def test_I_9_an_upload_that_broke_off_can_be_cancelled(backlog, stopped_queue, stored, team, manager):
    part = {"submission": "half", "namespace": team.name, "fingerprint": "0" * 8, "items": [backlog.job("a")]}
    manager.request("POST", PARTS.path(), {"spec": part})
    assert stored() == 1
    assert backlog.hub("backlog", "cancel", "-s", "half").out == "Cancelled 1 job in the backlog.\n"
    assert stored() == 0


def test_repeating_a_submission_never_changes_its_cap(backlog, stopped_queue):
    submit = ["submit", "-f", backlog.file(backlog.job("a")), "--count=3", "--name=capped"]
    backlog.hub(*submit, "--max-running=2")
    assert "nothing was added" in backlog.hub(*submit, "--max-running=5").out
    (row,) = backlog.report("backlog", "list")["items"]
    assert (row["maxRunning"], row["total"]) == (2, 3)


def test_U_15_what_kubectl_takes_is_taken(backlog, stopped_queue, sql, team):
    loose = backlog.job("loose", parallelism=2.0, completions=None)
    loose["metadata"]["annotations"] = {"note": None}
    loose["metadata"]["labels"]["tag"] = None
    file = backlog.file(loose)
    backlog.hub("submit", "-f", file)
    backlog.hub("submit", "-f", file, "--count=1")
    query = "SELECT manifest FROM hub.backlog JOIN hub.lots ON id = lot_id WHERE namespace = %s"
    stored = [json.loads(row["manifest"]) for row in sql(query, team.name)]
    seen = [
        (repr(j["spec"]["parallelism"]), j["metadata"]["annotations"], j["metadata"]["labels"]["tag"]) for j in stored
    ]
    assert seen == [("2", {"note": ""}, "")] * 2


def test_a_row_that_makes_a_bad_manifest_is_named(backlog, stopped_queue, stored, tmp_path):
    params = tmp_path / "p.jsonl"
    for path, value, last, error in (
        ("spec.parallelism", "$(x)", "2", "line 1: spec.parallelism: must be a whole number, and $(...) only"),
        (f"{POD}.dnsPolicy", "$(x)", "Typo", f"line 4: {POD}.dnsPolicy: must be one of"),
        (f"{POD}.containers", [CONTAINER | {"image": "$(x)"}], "", f"line 4: {POD}.containers[0].image: is missing"),
        ("metadata.labels.x", "$(x)", "a b", "line 4: metadata.labels[x]"),
    ):
        params.write_text("".join(json.dumps({"x": x}) + "\n" for x in ("Default", "Default", "Default", last)))
        file = backlog.file(put(backlog.job("a"), path, value))
        assert error in backlog.hub("submit", "-f", file, "--params", params, status=1).err
        assert stored() == 0


def test_too_many_different_dependencies_are_named_as_the_cause_and_leave_no_trace(backlog, stopped_queue, monkeypatch):
    monkeypatch.setattr(upload, "_MOST_ITEMS", 1000)
    file = backlog.file(put(backlog.job("b"), "metadata.annotations", {keys.AFTER: "a-$(INDEX)"}))
    said = backlog.hub("submit", "-f", file, "--count=1000000", status=1).err
    assert "2000 groups of like jobs waiting, and jobs with different dependencies are not alike" in said
    backlog.submit("next", 1)
