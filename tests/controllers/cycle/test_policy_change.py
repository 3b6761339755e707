from dataclasses import replace

import pytest

from hub.api.resources import Key
from hub.controllers.cycle.policy_change import PolicyChange
from tests.support.objects import values
from tests.support.objects.queues import cohort, cq, lq, policy

BEFORE = {
    "a": cq("a", 4),
    "b": cq("b", 4),
    "c": cq("c", 4, "other"),
    "cohort": cohort("other"),
    **{f"to_{name}": lq(name, name) for name in "abc"},
}


def record(local_queue, cluster_queue):
    workload = values.record(cluster_queue=cluster_queue)
    return replace(workload, demand=replace(workload.demand, local_queue=local_queue))


WORKLOADS = {name: record(name, name) for name in "abc"} | {"early": record("d", None), "moved": record("c", "a")}


# What changes; then the workloads to look at again, and the queues whose verdicts stand.
CASES = {
    "a quota": ({"a": cq("a", 2)}, set(), {"c"}),
    "a cohort's quota": ({"cohort": cohort("other", cpu=1)}, set(), {"a", "b"}),
    "a stop policy": ({"a": cq("a", 4, stopPolicy="Hold")}, {"a", "moved"}, {"c"}),
    "a queue joins another cohort": ({"b": cq("b", 4, "other")}, {"b"}, set()),
    "a ClusterQueue goes": ({"c": None}, {"c", "moved"}, {"a", "b"}),
    "a LocalQueue comes": ({"to_d": lq("d", "a")}, {"early"}, {"a", "b", "c"}),
}


@pytest.mark.parametrize(("edits", "concerned", "untouched"), CASES.values(), ids=CASES)
def test_S_12_a_change_concerns_only_its_own_queues(edits, concerned, untouched):
    change = PolicyChange.between(policy(BEFORE.values()), policy(filter(None, (BEFORE | edits).values())))
    assert {name for name, workload in WORKLOADS.items() if change.concerns(workload)} == concerned
    assert (change.reroutes, change.untouched) == (bool(concerned), untouched)


def test_S_12_a_change_of_the_rules_for_all_queues_concerns_everything():
    assert PolicyChange.between(policy(BEFORE.values()), policy(BEFORE.values(), fairSharing={})) is None


def test_S_12_a_local_queues_limit_on_priority_classes_concerns_only_its_own_workloads():
    before = policy(BEFORE.values())
    change = PolicyChange.between(before, replace(before, priority_classes={Key("ns", "b"): frozenset({"low"})}))
    assert {name for name, workload in WORKLOADS.items() if change.concerns(workload)} == {"b"}
