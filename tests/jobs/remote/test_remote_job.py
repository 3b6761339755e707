from unittest.mock import ANY

import pytest

from hub.api import keys
from hub.jobs.job import Job
from hub.jobs.pods.constraints import PodSetInfo, Toleration
from hub.jobs.registry import DEFAULT_KINDS
from hub.jobs.remote.carried_metadata import carried
from hub.jobs.remote.remote_job import difference, remote_job
from tests.support.objects import manifests, samples, values


def test_the_workload_has_the_name_that_kueue_would_give():
    # printf 'Job\nbatch\ntrain\nuid-train' | sha1sum
    assert values.job().workload_key == ("ns", "job-train-3cdf6")


def test_the_copy_is_suspended_marked_and_free_of_what_belongs_to_the_manager():
    template = manifests.pod_template(nodeSelector={"zone": "a"}, futureField="kept")
    generated = {"job-name": "train", "controller-uid": "u", "batch.kubernetes.io/controller-uid": "u"}
    job = values.job(
        metadata={
            "labels": {keys.QUEUE_NAME: "queue", "app.kubernetes.io/instance": "argo-app", keys.ORIGIN: "forged"},
            "annotations": {"note": "kept", "argocd.argoproj.io/tracking-id": "x", keys.RELEASED: "true"},
            "finalizers": ["example.com/hold"],
        },
        status={"active": 1},
        suspend=False,
        selector={"matchLabels": {"controller-uid": "u"}},
        ttlSecondsAfterFinished=0,
        template=template | {"metadata": {"labels": generated | {"app": "kept"}}},
    )
    pod_set_info = PodSetInfo((("gpu", "a100"),), (Toleration("spot", "Exists"),))

    assert remote_job(job, "us", "attempt-1", {"main": (1, pod_set_info)}) == {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": "train",
            "namespace": "ns",
            "labels": {keys.QUEUE_NAME: "queue", keys.ORIGIN: "us", keys.ATTEMPT: "attempt-1"},
            "annotations": {"note": "kept", keys.PREBUILT_WORKLOAD: job.workload_key.name, keys.AS_SENT: ANY},
        },
        "spec": {
            "backoffLimit": 0,
            "suspend": True,
            "template": {
                "metadata": {"labels": {"app": "kept", keys.ATTEMPT: "attempt-1"}},
                "spec": template["spec"]
                | {
                    "nodeSelector": {"zone": "a", "gpu": "a100"},
                    "tolerations": [{"key": "spot", "operator": "Exists"}],
                },
            },
        },
    }


def test_a_label_that_only_begins_like_a_dropped_one_is_carried():
    kept = {"app.kubernetes.io/instance-size": "large", f"{keys.ATTEMPT}s-allowed": "3"}
    assert carried(kept | {"app.kubernetes.io/instance": "app", "meta.helm.sh/release-name": "app"}) == kept


@pytest.mark.parametrize("empty", [None, [], {}])
def test_an_empty_node_selector_is_not_taken_for_a_change(empty):
    kind, manifest = DEFAULT_KINDS.get("PyTorchJob"), samples.PYTORCH_JOB.manifest("team", "train")
    stored = {"uid": "uid", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    manifest["metadata"] |= stored
    manifest["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["nodeSelector"] = empty
    copy = remote_job(Job.of(kind, manifest), "origin", "attempt", {})
    assert difference(copy, Job.of(kind, copy | {"metadata": copy["metadata"] | stored})) is None
