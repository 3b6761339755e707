import pytest

from hub.api import keys
from hub.api.resources import WORKLOADS
from hub.api.validation import review
from hub.jobs.admission import validation
from hub.jobs.kinds.batch import BATCH_JOB
from tests.support.objects import manifests

A, B = "example.com/a", "example.com/b"
CREATED = object()


def gated(manifest, gates):
    manifest["metadata"]["annotations"] = {} if gates is None else {keys.ADMISSION_GATED_BY: gates}
    return manifest


def of_a_job(new, old):
    new, old = (gates is not CREATED and gated(manifests.job("j", suspend=True), gates) for gates in (new, old))
    return validation.problems(BATCH_JOB, new, old or None, has_default_queue=False)


def of_a_workload(new, old):
    kind = {"apiVersion": WORKLOADS.api_version, "kind": WORKLOADS.kind}
    new, old = (gates is not CREATED and gated(manifests.workload("w") | kind, gates) for gates in (new, old))
    return review.problems(new, old or None)


@pytest.mark.parametrize("problems", [of_a_job, of_a_workload])
@pytest.mark.parametrize(
    ("old", "new", "refusal"),
    [
        (CREATED, f"{A}, {B}", None),
        (CREATED, "", None),
        (CREATED, "gate", "must be a domain and a path"),
        (CREATED, f"{A},", "must be a domain and a path"),
        (CREATED, A + "a" * 51, "at most 63 characters"),
        (CREATED, f"{A},{A}", "twice"),
        (f"{A},{B}", B, None),
        (A, None, None),
        (A, f"{A},{B}", "but not added"),
        (None, A, "but not added"),
    ],
)
def test_S_11_gates_are_well_named_and_can_only_be_removed(problems, old, new, refusal):
    assert [refusal and refusal in problem.message for problem in problems(new, old)] == ([True] if refusal else [])
