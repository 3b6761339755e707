import pytest

from hub.api import keys
from hub.jobs.pods.request_rules import RequestRules
from hub.lifecycle.model.records import PriorityClass
from hub.scheduling.config.demand import Priorities, demand_of
from tests.support.objects import values

HIGH = PriorityClass("WorkloadPriorityClass", "high")
OF_PODS, DEFAULT = PriorityClass("PriorityClass", "pods"), PriorityClass("PriorityClass", "default")
PRIORITIES = Priorities({HIGH: 100, OF_PODS: 50, DEFAULT: 7}, DEFAULT)
LABELLED = values.job(labels={keys.PRIORITY_CLASS: "high"}, pod={"priorityClassName": "pods"})


def edited(priority, class_value):
    reference = {"group": keys.KUEUE, "kind": HIGH.kind, "name": HIGH.name}
    metadata = {"annotations": {keys.CLASS_VALUE: class_value}}
    return values.workload_object(metadata=metadata, priority=priority, priorityClassRef=reference)


CASES = {
    "the label beats the pods' class": (LABELLED, None, 100),
    "the pods' class beats the default": (values.job(pod={"priorityClassName": "pods"}), None, 50),
    "the default class": (values.job(), None, 7),
    "a later default changes nothing": (values.job(), values.workload_object(priority=0), 0),
    "a user's edit stays": (LABELLED, edited(3, "100"), 3),
    "a class's new value replaces it": (LABELLED, edited(3, "90"), 100),
    "an absurd value still fits the database": (None, values.workload_object(priority=10**12), 2**31 - 1),
}


@pytest.mark.parametrize(("job", "seen", "priority"), CASES.values(), ids=CASES)
def test_a_demand_has_the_priority_of_the_source_that_counts(job, seen, priority):
    demand, problem = demand_of(job, seen, PRIORITIES, RequestRules())
    assert (demand.priority, problem) == (priority, None)


def test_a_missing_class_is_named():
    _, problem = demand_of(LABELLED, None, Priorities(), RequestRules())
    assert problem.message == "WorkloadPriorityClass high doesn't exist"
