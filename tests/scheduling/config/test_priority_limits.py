import pytest

from hub.api import keys
from hub.api.resources import Key
from hub.jobs.job import Job
from hub.jobs.kinds.batch import BATCH_JOB
from hub.lifecycle.model.records import Demand, PriorityClass
from hub.scheduling.config.demand import Priorities
from hub.scheduling.config.priority_limits import allowed_classes, forbidden_priority, nameable_classes
from tests.support.objects import manifests
from tests.support.objects.queues import cq, lq, policy

ENTRANCE = Key("ns", "queue")
LOW, HIGH = (PriorityClass("WorkloadPriorityClass", name) for name in ("low", "high"))
USUAL = PriorityClass("PriorityClass", "usual")
PRIORITIES = Priorities({LOW: 1, HIGH: 9, USUAL: 5}, USUAL)


def limited(by_cluster_queue, by_local_queue=None):
    queues = cq("a", 1), lq("queue", "a")
    for queue, names in zip(queues, (by_cluster_queue, by_local_queue), strict=True):
        queue["metadata"]["annotations"] = {} if names is None else {keys.PRIORITY_CLASSES: names}
    return policy(queues)


@pytest.mark.parametrize(
    ("limits", "allowed"),
    [
        ((None, None), None),
        ((" low, high,", None), {"low", "high"}),
        ((None, "low"), {"low"}),
        (("low,high", "low,other"), {"low"}),
        (("", "low"), set()),
        (("Not A Name", None), set()),
    ],
)
def test_both_queues_must_allow_a_class(limits, allowed):
    assert allowed_classes(limited(*limits), ENTRANCE) == allowed


def test_users_are_shown_the_classes_that_exist_and_are_allowed():
    assert nameable_classes(limited(None), ENTRANCE, PRIORITIES) == [("high", 9), ("low", 1)]
    assert nameable_classes(limited("low,gone,usual"), ENTRANCE, PRIORITIES) == [("low", 1)]


@pytest.mark.parametrize(
    ("label", "of_its_pods", "of_its_workload", "waits"),
    [
        (None, None, USUAL, False),
        ("low", "usual", LOW, False),
        ("high", None, HIGH, True),
        ("usual", None, None, True),
        ("low", "urgent", LOW, True),
        (None, None, PriorityClass("PriorityClass", "urgent"), True),
    ],
)
def test_every_class_but_the_clusters_default_must_be_allowed(label, of_its_pods, of_its_workload, waits):
    labels = {keys.PRIORITY_CLASS: label} if label else {}
    manifest = manifests.job("a", labels=labels, pod={"priorityClassName": of_its_pods})
    job, demand = Job.of(BATCH_JOB, manifests.as_stored(manifest)), Demand("queue", (), 0, of_its_workload)
    assert bool(forbidden_priority(limited("low"), ENTRANCE, job, demand, PRIORITIES)) == waits
