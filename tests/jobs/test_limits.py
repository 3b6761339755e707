import pytest

from hub.errors import InvalidObjectError
from hub.jobs.admission import validation
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.kinds.kubeflow import PYTORCH_JOB
from hub.jobs.pods.request_rules import RequestRules
from hub.scheduling.config.demand import Priorities, demand_of
from tests.support.objects import manifests, samples


def sidecars(count):
    return {"initContainers": [{"name": f"s{n}", "restartPolicy": "Always"} for n in range(count - 1)]}


def terms(count):
    listed = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [f"{n:05}"]}]} for n in range(count)]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}}
    }


SIZED = {
    "containers in a pod": (100, 1500, lambda n: {"pod": sidecars(n)}),
    "different resources": (32, 33, lambda n: {"requests": {f"example.com/r{each}": 1 for each in range(n)}}),
    "bytes of node selectors": (800, 1000, lambda n: {"pod": terms(n)}),
    "references to Secrets": (
        1000,
        1001,
        lambda n: {"pod": {"imagePullSecrets": [{"name": f"s{i}"} for i in range(n)]}},
    ),
    "bytes of ": (1_000_000, 2**20, lambda n: {"command": "x" * n}),
    "characters in the name": (253, 254, lambda n: {"pod": {"serviceAccountName": "x" * n}}),
}


def refusals(kind, manifest):
    """By the webhook, and by the leader if the job has got past that."""
    job = Job.of(kind, manifests.as_stored(manifest))
    _, problem = demand_of(job, None, Priorities(), RequestRules())
    return "; ".join(map(str, validation.problems(kind, manifest, None, has_default_queue=False))), problem


@pytest.mark.parametrize("what", SIZED)
def test_I_3_a_job_within_a_limit_is_taken_and_one_past_it_is_refused_with_the_limit(what):
    within, past, options = SIZED[what]
    taken, refused = (manifests.job("job", managedBy="kueue.x-k8s.io/multikueue", **options(n)) for n in (within, past))
    assert refusals(BATCH_JOB, taken) == ("", None)
    by_webhook, by_leader = refusals(BATCH_JOB, refused)
    assert all(what in message and "the limit is" in message for message in (by_webhook, by_leader.message))


def test_a_job_from_before_a_limit_can_still_be_edited():
    old = manifests.job("job", pod=sidecars(200))
    assert (
        validation.problems(BATCH_JOB, old | {"spec": old["spec"] | {"suspend": True}}, old, has_default_queue=False)
        == []
    )


@pytest.mark.parametrize("amount", ["-1m", "-1n", -1, "much", [], "1e999"])
def test_I_1_an_amount_that_the_api_server_does_not_check_is_refused(amount):
    worker = {"template": manifests.pod_template(requests={"memory": amount})}
    manifest = samples.PYTORCH_JOB.manifest("ns") | {"spec": {"pytorchReplicaSpecs": {"Worker": worker}}}
    by_webhook, by_leader = refusals(PYTORCH_JOB, manifest)
    assert by_webhook and by_leader.reason == "InvalidRequest"


def test_the_pod_sets_of_a_job_with_endless_roles_are_not_all_made():
    roles = {f"role{number}": {"template": samples.pod()} for number in range(19)} | {"zz": None}
    with pytest.raises(InvalidObjectError, match="too many pod sets"):
        PYTORCH_JOB.roles({"spec": {"pytorchReplicaSpecs": roles}})
