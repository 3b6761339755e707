"""Defaults and rules of Workloads, through the API server: 422 is its schema, 403 the hub's webhook."""

from dataclasses import replace

import pytest

from hub.api import keys, resources
from hub.api.resources import WORKLOADS
from tests.support.actors.kube import refusal
from tests.support.objects import manifests
from tests.support.waiting import eventually

BETA = replace(WORKLOADS, version="v1beta1")
TEMPLATE = {"spec": {"containers": [{"name": "c"}]}}
THEN = "2026-01-01T00:00:00Z"


def pod_set(name="main", count=1, template=TEMPLATE, **fields):
    return {"name": name, "count": count, "template": template, **fields}


def admission(cluster_queue="cq", **assignment):
    return {
        "admission": {"clusterQueue": cluster_queue, "podSetAssignments": [{"name": "main", "count": 1} | assignment]}
    }


def true(*types):
    return {
        "conditions": [
            {"type": t, "status": "True", "reason": t, "message": "", "lastTransitionTime": THEN} for t in types
        ]
    }


def check(state="Ready", **update):
    entry = {"name": "x", "state": state, "message": "", "lastTransitionTime": THEN}
    return {"admissionChecks": [entry | {"podSetUpdates": [{"name": "main"} | update]}]}


RESERVED = admission() | true("QuotaReserved", "Admitted")


class Workloads:
    def __init__(self, team, manager, resource):
        self._team, self._manager, self._resource = team, manager, resource

    def create(self, status=None, **spec):
        created = self._team.make(self._resource, "w", spec={"podSets": [pod_set()]} | spec)
        return self.status(status) if status else created

    def get(self):
        return self._manager.get(self._resource, "w", self._team.name)

    def spec(self, **spec):
        return self._manager.patch(self._resource, "w", {"spec": spec}, self._team.name)

    def status(self, status):
        return self._manager.patch(self._resource, "w", {"status": status}, self._team.name, "status")


@pytest.fixture
def beta(team, manager):
    return Workloads(team, manager, BETA)


@pytest.fixture
def current(team, manager):
    return Workloads(team, manager, WORKLOADS)


def test_WL_1_an_empty_pod_set_name_becomes_main(beta):
    beta.create(podSets=[pod_set("", template={"spec": {"containers": []}})])
    assert beta.get()["spec"]["podSets"][0]["name"] == "main"


BETA_CREATES = {
    "WL_2": ({"priorityClassName": "invalid_class"}, 403, "spec.priorityClassName"),
    "WL_3": ({"podSets": []}, 422, "spec.podSets"),
    "WL_4": ({"podSets": [pod_set(f"ps{n}") for n in range(9)]}, 422, "spec.podSets"),
    "WL_5": ({"podSets": [pod_set(f"ps{n}", 0) for n in range(3)]}, 422, "spec.podSets[0].count"),
    "WL_11": ({"priorityClassName": "priority"}, 403, "spec.priority:"),
}


@pytest.mark.parametrize(("spec", "code", "path"), BETA_CREATES.values(), ids=BETA_CREATES)
def test_a_v1beta1_workload_with_a_bad_spec_is_refused_by_its_field(beta, spec, code, path):
    with refusal(code, path):
        beta.create(**spec)


def test_WL_6_three_pod_sets_are_accepted(beta):
    assert len(beta.create(podSets=[pod_set(f"ps{n}", 3) for n in range(3)])["spec"]["podSets"]) == 3


def test_WL_7_a_priority_can_be_set(beta):
    beta.create()
    assert beta.spec(priority=10)["spec"]["priority"] == 10


def test_WL_8_a_reserved_workload_cannot_grow(beta):
    beta.create(RESERVED)
    with refusal(403, "spec.podSets[0]"):
        beta.spec(podSets=[pod_set(count=10)])


def test_WL_9_a_reserved_workload_cannot_change_queue(beta):
    beta.create(RESERVED, queueName="queue1")
    with refusal(403, "spec.queueName"):
        beta.spec(queueName="queue2")


def test_WL_10_an_admission_cannot_be_changed(beta):
    beta.create(admission("cluster-queue"))
    with refusal(403, "status.admission"):
        beta.status(admission("foo-cluster-queue"))


@pytest.mark.parametrize(
    ("resource", "source", "value", "edited"),
    [
        (resources.WORKLOAD_PRIORITY_CLASSES, f"{keys.KUEUE}/workloadpriorityclass", 200, 150),
        (resources.PRIORITY_CLASSES, "scheduling.k8s.io/priorityclass", 100, 50),
    ],
    ids=["WL_12", "WL_13"],
)
def test_an_edited_priority_stays(beta, team, sql, resource, source, value, edited):
    team.make(resource, value=value)
    fields = {"queueName": "lq", "priorityClassName": team.name, "priorityClassSource": source, "priority": value}
    beta.create(podSets=[pod_set(template=manifests.pod_template())], **fields)
    eventually(lambda: beta.get().get("status", {}).get("conditions"))
    assert beta.get()["spec"]["priority"] == value

    beta.spec(priority=edited)
    eventually(lambda: sql("SELECT 1 FROM report.workloads WHERE namespace = %s AND priority = %s", team.name, edited))
    assert beta.get()["spec"]["priority"] == edited


def test_v1beta2_defaults_and_takes_what_v1beta1_does_not(current):
    pod_sets = [{"template": TEMPLATE}, *(pod_set(f"ps{n}", 0) for n in range(17))]
    spec = current.create(podSets=pod_sets)["spec"]
    assert (spec["active"], spec["podSets"][0]["name"], spec["podSets"][0]["count"]) == (True, "main", 1)


def requesting(**requests):
    return {"podSets": [pod_set(template=manifests.pod_template(requests=requests))]}


def of_class(name, kind="WorkloadPriorityClass"):
    group = keys.KUEUE if kind == "WorkloadPriorityClass" else "scheduling.k8s.io"
    return {"priority": 1, "priorityClassRef": {"group": group, "kind": kind, "name": name}}


LIMITS = "spec.podSets[0].template.spec.containers[0].resources.limits"
CREATES = [
    ({"podSets": [pod_set("")]}, 422, "spec.podSets[0].name"),
    ({"podSets": [pod_set(f"ps{n}") for n in range(19)]}, 422, "spec.podSets"),
    ({"podSets": [pod_set(), pod_set()]}, 422, "spec.podSets[1]"),
    ({"podSets": [pod_set(count=-1)]}, 422, "spec.podSets[0].count"),
    ({"podSets": [pod_set(minCount=2)]}, 422, "spec.podSets[0].minCount"),
    ({"maximumExecutionTimeSeconds": 0}, 422, "spec.maximumExecutionTimeSeconds"),
    ({"priorityClassRef": of_class("a")["priorityClassRef"]}, 422, "spec.priority"),
    ({"priority": 9999999999}, 422, "spec.priority"),
    ({"queueName": "Not_A_Name"}, 422, "spec.queueName"),
    ({"podSets": [pod_set("a", minCount=1), pod_set("b", minCount=1)]}, 403, "spec.podSets[1].minCount"),
    (requesting(cpu=-1), 403, f"{LIMITS}[cpu]: must not be negative"),
    (requesting(cpu="1e999999999"), 403, f"{LIMITS}[cpu]"),
    (requesting(pods=1), 403, f"{LIMITS}[pods]"),
    ({"podSets": [pod_set(template={"metadata": {"labels": {"a": "b c"}}})]}, 403, "template.metadata.labels[a]"),
    ({"podSets": [pod_set(template={"metadata": {"annotations": {"a b": ""}}})]}, 403, "template.metadata.annotations"),
    ({"podSets": [pod_set(template={"spec": {"containers": "many"}})]}, 403, "spec.podSets[0].template"),
    (
        {"podSets": [pod_set(template={"spec": {"containers": [{"name": 5}]}})]},
        403,
        "containers[0].name: must be of type str",
    ),
    (
        {"podSets": [pod_set(template={"spec": {"containers": [{"env": "x"}]}})]},
        403,
        "containers[0].env: must be a list",
    ),
]
STATUSES = [
    (true("QuotaReserved"), 403, "status.admission: is required"),
    (admission(name="other"), 403, "status.admission.podSetAssignments[0].name"),
    (admission(count=2, resourceUsage={"memory": 3}), 403, "resourceUsage[memory]: must be a multiple"),
    (RESERVED | {"admission": {"clusterQueue": "cq", "podSetAssignments": []}}, 422, "podSetAssignments"),
    (check(name="other"), 403, "status.admissionChecks[0].podSetUpdates[0].name"),
    ({"reclaimablePods": [{"name": "other", "count": 1}]}, 403, "status.reclaimablePods[0].name"),
    ({"reclaimablePods": [{"name": "main", "count": 2}]}, 403, "status.reclaimablePods[0].count"),
    ({"clusterName": "w1"}, 403, "status.clusterName"),
    ({"clusterName": "w1", "nominatedClusterNames": ["w1"]}, 422, "status.nominatedClusterNames"),
]


def test_v1beta2_refuses_on_create(current):
    for spec, code, path in CREATES:
        with refusal(code, path):
            current.create(**spec)


def test_v1beta2_refuses_in_status(current):
    current.create()
    for status, code, path in STATUSES:
        with refusal(code, path):
            current.status(status)


def test_what_may_and_may_not_change_while_quota_is_reserved(current):
    reclaimable = {"reclaimablePods": [{"name": "main", "count": 1}]}
    status = RESERVED | reclaimable | check(labels={"a": "b"}) | {"nominatedClusterNames": ["w1"]}
    current.create(status, queueName="a", podSets=[pod_set(count=3)], maximumExecutionTimeSeconds=5, **of_class("a"))
    current.status({"clusterName": "w1", "nominatedClusterNames": None})
    for spec, code, path in [
        ({"queueName": "b"}, 422, "spec.queueName"),
        ({"priorityClassRef": None}, 422, "spec.priorityClassRef"),
        (of_class("a", "PriorityClass"), 422, "spec.priorityClassRef"),
        ({"maximumExecutionTimeSeconds": 6}, 422, "spec.maximumExecutionTimeSeconds"),
        (requesting(cpu=2), 403, "spec.podSets[0]"),
    ]:
        with refusal(code, path):
            current.spec(**spec)
    for change, code, path in [
        ({"reclaimablePods": None}, 403, "status.reclaimablePods[main]"),
        (check(labels={"a": "c"}), 403, "status.admissionChecks[0].podSetUpdates"),
        ({"clusterName": "w2"}, 422, "status.clusterName"),
    ]:
        with refusal(code, path):
            current.status(change)

    as_a_go_client_writes_it = {
        "metadata": {},
        "spec": {"hostNetwork": False, "containers": [{"name": "c", "resources": {}}]},
    }
    assert current.spec(podSets=[pod_set(count=2, template=as_a_go_client_writes_it)], **of_class("b"))
    assert current.status(admission(delayedTopologyRequest="Ready"))
