"""What users do to a job while it runs on a worker."""

import json

import pytest

from hub.api import keys
from hub.api.resources import EVENTS, JOBS, Resource
from hub.jobs.paths import find
from tests.support.actors.kube import RefusedError, condition
from tests.support.actors.operator import Operator
from tests.support.fleets.gpu_fleet import FOREVER, GPU, ours
from tests.support.objects import manifests, samples
from tests.support.waiting import eventually

POLICIES, BINDINGS = (
    Resource("admissionregistration.k8s.io", "v1", f"ValidatingAdmissionPolicy{kind}", f"validatingadmission{plural}")
    for kind, plural in (("", "policies"), ("Binding", "policybindings"))
)
NOTHING_CHANGED = "is left as the hub has set it"


@pytest.fixture
def worker(fleet, team, admin):
    admin.node("worker1", 8)
    team.queue({"cpu": 100, GPU: 8}, workers=["worker1"])
    return fleet.workers["worker1"]


@pytest.fixture
def apply(fleet):
    """Gives kubectl's warnings."""
    return lambda manifest, *options: fleet.run_kubectl("apply", "-f-", *options, text=json.dumps(manifest)).stderr


@pytest.mark.parametrize(
    "options",
    [[], ["--field-manager=argocd-controller"], ["--server-side"], ["--server-side", "--force-conflicts"]],
    ids=["client", "gitops", "server", "forced"],
)
def test_R_16_an_apply_that_repeats_suspend_changes_nothing_and_a_patch_stops_the_job(
    fleet, team, admin, worker, apply, options
):
    manifest = manifests.job("train", team.name, FOREVER, suspend=True)
    assert apply(manifest, *options) == ""
    admin.running("train")
    generation = team.job("train")["metadata"]["generation"]
    for _ in range(2):
        assert NOTHING_CHANGED in apply(manifest, *options)
        assert team.job("train")["metadata"]["generation"] == generation

    fleet.kubectl("patch", "job/train", f"--namespace={team.name}", '--patch={"spec": {"suspend": true}}')
    team.reaches("train", "suspended")
    assert team.attempts("train") == [("worker1", "suspended")]


def test_R_16_an_apply_that_newly_says_suspend_stops_the_job(team, admin, worker, apply):
    for name, options in (("client", []), ("server", ["--server-side", "--force-conflicts"])):
        apply(manifests.job(name, team.name, FOREVER), *options)
        admin.running(name)
        assert apply(manifests.job(name, team.name, FOREVER, suspend=True), *options) == ""
        team.reaches(name, "suspended")


def test_R_16_an_apply_keeps_the_size_of_a_partly_admitted_job_and_its_other_changes(team, admin, worker, apply):
    manifest = manifests.job("train", team.name, FOREVER, requests={GPU: 4}, suspend=True, parallelism=3)
    manifest["metadata"]["annotations"] = {keys.MIN_PARALLELISM: "1"}
    apply(manifest)
    admin.running("train")
    manifest["spec"]["backoffLimit"] = 7
    assert NOTHING_CHANGED in apply(manifest)
    spec = team.job("train")["spec"]
    assert (spec["suspend"], spec["parallelism"], spec["backoffLimit"]) == (False, 2, 7)


def test_R_16_an_apply_keeps_the_toleration_of_a_job_that_runs_on_the_manager(team, apply):
    team.queue(check=None)
    own = {"key": "spot", "operator": "Exists"}
    manifest = manifests.job("train", team.name, FOREVER, requests={GPU: 1}, pod={"tolerations": [own]}, suspend=True)
    apply(manifest)
    started = eventually(lambda: not (spec := team.job("train")["spec"])["suspend"] and spec)
    assert [each["key"] for each in started["template"]["spec"]["tolerations"]] == ["spot", GPU]
    assert NOTHING_CHANGED in apply(manifest)
    assert team.job("train")["spec"] == started


def test_R_16_holds_for_a_kind_that_keeps_suspend_elsewhere(fleet, team, worker, apply):
    operator = Operator(samples.PYTORCH_JOB, fleet, team)
    manifest = samples.PYTORCH_JOB.manifest(team.name, operator.name)
    manifest["spec"] = manifest["spec"] | {"runPolicy": {"suspend": True}}
    operator.submit(spec=manifest["spec"])
    operator.released()
    eventually(lambda: not samples.PYTORCH_JOB.is_suspended(operator.job()))
    assert NOTHING_CHANGED in apply(manifest)
    assert not samples.PYTORCH_JOB.is_suspended(operator.job())


def test_R_18_edits_reach_the_running_copy_and_what_the_worker_set_stays(fleet, team, admin, worker):
    def copy():
        return worker.get(JOBS, "train", team.name)

    def edit(changes):
        fleet.manager.patch(JOBS, "train", changes, team.name)
        assert fleet.manager.warnings == ""

    admin.run("train", activeDeadlineSeconds=400, labels={"stage": "one"})
    worker.patch(JOBS, "train", {"metadata": {"labels": {"theirs": "kept"}}, "spec": {"backoffLimit": 2}}, team.name)
    edit({"spec": {"activeDeadlineSeconds": 3000, "ttlSecondsAfterFinished": 900}})
    eventually(lambda: copy()["spec"]["activeDeadlineSeconds"] == 3000)
    edit({"metadata": {"labels": {"stage": None}, "annotations": {"note": "new"}}})
    edit({"spec": {"activeDeadlineSeconds": None}})
    eventually(lambda: "activeDeadlineSeconds" not in copy()["spec"])
    metadata, spec = (copy()[part] for part in ("metadata", "spec"))
    assert (metadata["labels"].keys() & {"stage", "theirs"}, metadata["annotations"]["note"]) == ({"theirs"}, "new")
    assert (spec["backoffLimit"], "ttlSecondsAfterFinished" in spec) == (2, False)

    edit({"spec": {"activeDeadlineSeconds": 1}})
    assert eventually(lambda: condition(team.job("train"), "Failed"))["reason"] == "DeadlineExceeded"
    assert team.attempts("train") == [("worker1", "failed")]


def test_R_18_an_edit_that_cannot_reach_the_copy_is_answered_with_a_warning(fleet, team, worker):
    sample = samples.PYTORCH_JOB
    operator = Operator(sample, fleet, team)
    operator.submit()
    operator.released()
    spec = eventually(lambda: not sample.is_suspended(job := operator.job()) and job)["spec"]
    spec["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]["image"] = "other"
    spec["runPolicy"]["backoffLimit"] = 9
    fleet.manager.patch(sample.resource, operator.name, {"spec": spec}, team.name)
    image = "spec.pytorchReplicaSpecs.Worker.template.spec.containers[0].image"
    assert f"the edit of {image} does not reach the worker" in fleet.manager.warnings
    eventually(lambda: find(operator.job(worker), "spec.runPolicy.backoffLimit") == 9)
    assert find(operator.job(worker), image) == "busybox"

    elsewhere = {"metadata": {"annotations": ours(clusters="worker2")}}
    fleet.manager.patch(sample.resource, operator.name, elsewhere, team.name)
    assert "the hub does not move a running job" in fleet.manager.warnings


def test_R_18_an_edit_that_the_worker_refuses_is_reported_and_the_job_runs_on(fleet, team, admin, worker):
    rule = {"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["jobs"]}
    validation = {"expression": "object.spec.backoffLimit < 5", "message": "too many retries"}
    team.make(POLICIES, on=worker, spec={"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]})
    selected = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}}}
    team.make(
        BINDINGS, on=worker, spec={"policyName": team.name, "validationActions": ["Deny"], "matchResources": selected}
    )
    admin.run("train")
    edit = {"spec": {"backoffLimit": 9}}

    def is_in_force():
        try:
            worker.patch(JOBS, "train", edit, team.name, dryRun="All")
        except RefusedError as error:
            return "too many retries" in error.message
        return False

    eventually(is_in_force)
    fleet.manager.patch(JOBS, "train", edit, team.name)
    (event,) = eventually(lambda: fleet.manager.list(EVENTS, team.name, fieldSelector="reason=EditRefused"))
    assert "too many retries" in event["message"]
    assert team.attempts("train") == [("worker1", None)]
