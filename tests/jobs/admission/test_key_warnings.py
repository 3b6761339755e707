import pytest

from hub.api import keys
from hub.jobs.admission.key_warnings import key_warnings
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.paths import descend
from tests.support.objects import manifests

LABEL, ANNOTATION = "metadata.labels", "metadata.annotations"
POD_LABEL, POD_ANNOTATION = f"spec.template.{LABEL}", f"spec.template.{ANNOTATION}"
TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"


def warnings_for(*entries):
    job = manifests.job("a")
    for place, key in entries:
        descend(job, place)[key] = "1"
    return key_warnings(BATCH_JOB, job)


@pytest.mark.parametrize(
    ("place", "key", "advice"),
    [
        (ANNOTATION, "federation.hub/afer", "did you mean federation.hub/after?"),
        (ANNOTATION, "federation.hub/afterAny", "did you mean federation.hub/after-any?"),
        (ANNOTATION, "federation.hub/cluster", "did you mean federation.hub/clusters?"),
        (ANNOTATION, "federation-hub/hold", "did you mean federation.hub/hold?"),
        (ANNOTATION, "kueue.x-k8s.io/after", "did you mean federation.hub/after?"),
        (LABEL, "federation.hub/max-exec-time-seconds", f"did you mean {keys.MAX_EXECUTION_TIME}?"),
        (LABEL, "federation.hub/priority-class", f"did you mean {keys.PRIORITY_CLASS}?"),
        (LABEL, "kueue.k8s.io/priority_class", f"did you mean {keys.PRIORITY_CLASS}?"),
        (POD_ANNOTATION, "kueue.x-k8s.io/podset-require-topology", f"did you mean {TOPOLOGY}?"),
        (LABEL, "federation.hub/xyz", "the hub knows no such key"),
        (ANNOTATION, keys.MAX_EXECUTION_TIME, "must be a label of the job, and is an annotation of the job"),
        (LABEL, keys.AFTER, "must be an annotation of the job, and is a label of the job"),
        (POD_ANNOTATION, keys.AFTER, "must be an annotation of the job, and is an annotation of the pod template"),
        (POD_LABEL, keys.PRIORITY_CLASS, "must be a label of the job, and is a label of the pod template"),
        (ANNOTATION, TOPOLOGY, "must be an annotation of the pod template, and is an annotation of the job"),
        (ANNOTATION, "federation.hub/max-time-limit", "it belongs on a ClusterQueue"),
    ],
)
def test_U_11_a_key_that_would_do_nothing_is_named_with_what_to_do(place, key, advice):
    (warning,) = warnings_for((place, key))
    assert warning.startswith(key) and warning.endswith(advice)


def test_keys_that_count_and_those_of_others_get_no_warning():
    assert not warnings_for(
        (ANNOTATION, keys.AFTER),
        (POD_ANNOTATION, keys.AFTER),
        (POD_LABEL, keys.QUEUE_NAME),
        (POD_ANNOTATION, TOPOLOGY),
        (ANNOTATION, keys.SUBMITTER),
        (POD_LABEL, keys.ATTEMPT),
        (POD_LABEL, "kueue.x-k8s.io/local-queue-name"),
        (ANNOTATION, "kueue.x-k8s.io/of-a-later-release"),
        (ANNOTATION, "provreq.kueue.x-k8s.io/maxRunDurationSeconds"),
        (ANNOTATION, "federated.example.com/after"),
    )


def test_only_so_many_keys_are_looked_at():
    job = manifests.job("a", "ns", queue=None)
    descend(job, ANNOTATION).update({f"federation.hub/key-{number}": "" for number in range(5000)})
    assert len(key_warnings(BATCH_JOB, job)) == 40
