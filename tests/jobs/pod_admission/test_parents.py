"""A LeaderWorkerSet, whose real controller is left to tests/operators."""

import json

import pytest

from hub.api import keys
from hub.api.resources import LEADER_WORKER_SETS
from hub.jobs.pod_admission import parent_rules
from hub.jobs.pod_admission.parents import EXCLUSIVE_TOPOLOGY, SET_NAME, Parent
from tests.support.objects.services import template

GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"


def a_set(name="llm", annotations=(), replicas=2, groups=(), **spec):
    metadata = {"name": name, "uid": "1", "labels": {keys.QUEUE_NAME: "queue"}, "annotations": dict(annotations)}
    groups = {"size": 3, "leaderTemplate": template(), "workerTemplate": template(cpu="2")} | dict(groups)
    spec |= {"replicas": replicas, "leaderWorkerTemplate": groups}
    parent = Parent(LEADER_WORKER_SETS, {"metadata": metadata, "spec": spec})
    parent.mark_templates()
    return parent


def adopted(parent, replica, worker=None):
    """Its labels and annotations together."""
    metadata = {"name": f"llm-{replica}"}
    if worker:
        notes = {"leaderworkerset.sigs.k8s.io/leader-name": metadata["name"]}
        metadata = {"name": f"llm-{replica}-{worker}", "labels": {GROUP_INDEX: str(replica)}, "annotations": notes}
    parent.adopt({"metadata": metadata})
    return metadata["labels"] | metadata["annotations"]


def test_each_replica_is_a_serving_group_of_a_leader_and_its_workers():
    pods = [adopted(a_set(), *place) for place in ((0,), (0, 1), (0, 2), (1,))]
    groups = [pod[keys.POD_GROUP_NAME] for pod in pods]
    assert groups[0] == groups[1] == groups[2] != groups[3]
    ranks = [(pod[keys.ROLE_HASH], pod[keys.POD_GROUP_INDEX]) for pod in pods]
    assert ranks == [("leader", "0"), ("worker", "0"), ("worker", "1"), ("leader", "0")]
    shared = {keys.QUEUE_NAME: "queue", keys.POD_GROUP_COUNT: "3", keys.POD_GROUP_SERVING: "true"}
    assert all(shared.items() <= pod.items() and keys.AWAITED_PODS not in pod for pod in pods)


def test_a_long_name_gives_groups_whose_names_fit_a_label_and_differ():
    names = {adopted(a_set("a" * 60), replica)[keys.POD_GROUP_NAME] for replica in (1, 10)}
    assert [len(name) for name in names] == [63, 63]


def test_a_leader_that_must_be_ready_first_queues_for_its_workers_too():
    (awaited,) = json.loads(adopted(a_set(startupPolicy="LeaderReady"), 0)[keys.AWAITED_PODS])
    assert (awaited["name"], awaited["count"], awaited["template"]["spec"]) == ("worker", 2, template(cpu="2")["spec"])


@pytest.mark.parametrize(
    ("policy", "service"),
    [
        ("Shared", {"name": "llm", "selector": {SET_NAME: "llm"}}),
        ("UniquePerReplica", {"name": "llm-1", "selector": {SET_NAME: "llm", GROUP_INDEX: "1"}}),
    ],
)
def test_its_pods_say_which_service_the_worker_needs(policy, service):
    pod = adopted(a_set(networkConfig={"subdomainPolicy": policy}), 1, 2)
    assert json.loads(pod[keys.SUBDOMAIN_SERVICE]) == service


@pytest.mark.parametrize(
    ("edited", "path"),
    [
        (a_set(replicas=5, groups={"workerTemplate": template("another", cpu="2")}), None),
        (a_set(groups={"size": 4}), "spec.leaderWorkerTemplate.size"),
        (a_set(groups={"workerTemplate": template(cpu="3")}), "spec.leaderWorkerTemplate.workerTemplate.spec"),
        (a_set(annotations={EXCLUSIVE_TOPOLOGY: "rack"}), f"metadata.annotations[{EXCLUSIVE_TOPOLOGY}]"),
    ],
)
def test_it_scales_and_rolls_but_a_replica_keeps_its_shape_until_none_is_left(edited, path):
    def refused(old, for_workers):
        return [str(each).partition(": ")[0] for each in parent_rules.problems(edited, old, for_workers=for_workers)]

    assert refused(a_set(), True) == ([path] if path else [])
    assert refused(a_set(replicas=0), False) == []
