"""Defaults, rules and warnings of the admins' kinds, through the API server."""

import pytest

from hub.api import keys
from hub.api import resources as r
from tests.support.actors.kube import refusal
from tests.support.objects import manifests
from tests.support.objects.manifests import resource_group

QUOTA = "spec.resourceGroups[0].flavors[0].resources[0]"


def quota(**fields):
    return {"resourceGroups": [resource_group({"f": {"cpu": {"nominalQuota": 1} | fields}})]}


def groups(*each):
    return {"resourceGroups": [resource_group(flavors) for flavors in each]}


def wide(flavors, resources, prefix=""):
    return {f"{prefix}f{f}": {f"{prefix}r{n}": 1 for n in range(resources)} for f in range(flavors)}


def levels(*labels):
    return {"levels": [{"nodeLabel": label} for label in labels]}


TAINT = {"key": "k", "effect": "NoSchedule"}
REFUSED = {
    r.CLUSTER_QUEUES: [
        (groups(*(wide(1, 1, f"g{n}") for n in range(17))), 422, "spec.resourceGroups"),
        (groups(wide(65, 1)), 422, "spec.resourceGroups[0].flavors"),
        (groups({"a": {"cpu": 1, "memory": 1}, "b": {"cpu": 1}}), 422, "spec.resourceGroups[0].flavors"),
        (quota(borrowingLimit=1), 422, "a borrowingLimit needs a cohort"),
        (quota(nominalQuota="1GB"), 422, f"{QUOTA}.nominalQuota"),
        ({"cohortName": "Not_A_Name"}, 422, "spec.cohortName"),
        ({"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}}, 422, "preemption.borrowWithinCohort"),
        ({"flavorFungibility": {"preference": "BorrowingOverPreemption"}}, 422, "spec.flavorFungibility.preference"),
        (groups({"a": {"cpu": 1, "memory": 1}, "b": {"memory": 1, "cpu": 1}}), 403, "flavors[1].resources[0].name"),
        (groups({"a": {"cpu": 1}}, {"b": {"cpu": 1}}), 403, "spec.resourceGroups[1].coveredResources[0]"),
        (groups({"a": {"cpu": 1}}, {"a": {"memory": 1}}), 403, "spec.resourceGroups[1].flavors[0].name"),
        (quota(nominalQuota=-1), 403, f"{QUOTA}.nominalQuota"),
        (quota(nominalQuota="1e999999999"), 403, f"{QUOTA}.nominalQuota"),
        (quota(lendingLimit=1), 403, f"{QUOTA}.lendingLimit: needs a cohort"),
        (quota(lendingLimit=2) | {"cohortName": "c"}, 403, f"{QUOTA}.lendingLimit: must not exceed"),
        (
            {"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
            403,
            "matchExpressions[0].values",
        ),
        ({"fairSharing": {"weight": -1}}, 403, "spec.fairSharing.weight"),
        ({"fairSharing": {"weight": "1n"}}, 403, "spec.fairSharing.weight"),
        (groups(wide(9, 57)), 403, "at most 512 pairs"),
        (groups(*(wide(52, 1, f"g{n}") for n in range(5))), 403, "at most 256 flavors"),
        ({"admissionChecksStrategy": {"admissionChecks": [{"name": "x", "onFlavors": ["f"]}]}}, 403, "onFlavors[0]"),
    ],
    r.COHORTS: [
        (quota(borrowingLimit=1), 403, f"{QUOTA}.borrowingLimit"),
        (quota(lendingLimit=1), 403, f"{QUOTA}.lendingLimit"),
        ({"fairSharing": {"weight": -1}}, 403, "spec.fairSharing.weight"),
    ],
    r.LOCAL_QUEUES: [
        ({"stopPolicy": "Stop"}, 422, "spec.stopPolicy"),
        ({"clusterQueue": "A_B"}, 422, "spec.clusterQueue"),
    ],
    r.RESOURCE_FLAVORS: [
        ({"nodeLabels": {f"l{n}": "" for n in range(9)}}, 422, "spec.nodeLabels"),
        ({"nodeTaints": [{"key": "k", "effect": "Never"}]}, 422, "spec.nodeTaints[0].effect"),
        ({"tolerations": [{"key": "k", "operator": "Like"}]}, 422, "spec.tolerations[0].operator"),
        ({"tolerations": [{"key": "k", "operator": "Exists", "value": "v"}]}, 422, "spec.tolerations[0].value"),
        ({"topologyName": "t"}, 422, "spec.nodeLabels"),
        ({"nodeLabels": {"a b": "c"}}, 403, "spec.nodeLabels"),
        ({"nodeTaints": [TAINT, TAINT | {"value": "other"}]}, 403, "spec.nodeTaints[1]"),
    ],
    r.ADMISSION_CHECKS: [
        ({}, 422, "spec.controllerName"),
        ({"controllerName": "c", "parameters": {"apiGroup": "g", "kind": "K", "name": "a.b"}}, 422, "parameters.name"),
    ],
    r.PROVISIONING_REQUEST_CONFIGS: [
        ({}, 422, "spec.provisioningClassName"),
        ({"provisioningClassName": "c", "parameters": {"p": "x" * 256}}, 422, "spec.parameters.p"),
    ],
    r.MULTIKUEUE_CONFIGS: [
        ({"clusters": []}, 422, "spec.clusters"),
        ({"clusters": ["a", "a"]}, 422, "spec.clusters[1]"),
        ({"clusters": [f"w{n}" for n in range(1001)]}, 422, "spec.clusters"),
    ],
    r.MULTIKUEUE_CLUSTERS: [
        ({"clusterSource": {}}, 422, "spec.clusterSource"),
        ({"clusterSource": {"kubeConfig": {"location": "a"}, "clusterProfileRef": {"name": "b"}}}, 422, "exactly one"),
    ],
    r.TOPOLOGIES: [
        (levels(), 422, "spec.levels"),
        (levels("rack", "rack"), 422, "spec.levels"),
        (levels("kubernetes.io/hostname", "rack"), 422, "spec.levels"),
    ],
}


@pytest.mark.parametrize(("resource", "cases"), REFUSED.items(), ids=[resource.kind for resource in REFUSED])
def test_a_new_object_with_a_bad_spec_is_refused_by_its_field(team, resource, cases):
    for spec, code, path in cases:
        with refusal(code, path):
            team.make(resource, spec=spec)


def test_a_priority_class_needs_a_value_and_a_short_description(team):
    with refusal(422, "value"):
        team.make(r.WORKLOAD_PRIORITY_CLASSES)
    with refusal(422, "description"):
        team.make(r.WORKLOAD_PRIORITY_CLASSES, value=1, description="x" * 2049)


def test_a_change_to_an_immutable_field_is_refused(team, manager):
    tied = {"topologyName": "t", "nodeLabels": {"a": "b"}}
    for resource, spec, change in [
        (r.LOCAL_QUEUES, {"clusterQueue": "a"}, {"clusterQueue": "b"}),
        (r.ADMISSION_CHECKS, {"controllerName": "a"}, {"controllerName": "b"}),
        (r.RESOURCE_FLAVORS, tied, {"nodeLabels": {"a": "c"}}),
        (r.TOPOLOGIES, levels("rack"), levels("block")),
    ]:
        namespace = team.make(resource, spec=spec)["metadata"].get("namespace", "")
        with refusal(422, f"spec.{next(iter(change))}"):
            manager.patch(resource, team.name, {"spec": change}, namespace)


def test_defaults_and_the_generous_limits(team):
    assert team.make(r.CLUSTER_QUEUES, spec={"fairSharing": {}})["spec"] == {
        "queueingStrategy": "BestEffortFIFO",
        "stopPolicy": "None",
        "fairSharing": {"weight": 1},
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {
            "withinClusterQueue": "Never",
            "reclaimWithinCohort": "Never",
            "borrowWithinCohort": {"policy": "Never"},
        },
    }
    assert team.make(r.COHORTS, spec=quota(lendingLimit=5) | {"parentName": "p"})
    assert team.make(r.MULTIKUEUE_CONFIGS, spec={"clusters": [f"w{n}" for n in range(1000)]})


def test_a_field_without_effect_earns_a_warning_that_names_it_once(team, manager):
    team.queue()
    assert manager.warnings == ""
    policy = {"concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}}}
    manager.patch(r.CLUSTER_QUEUES, team.name, {"spec": policy})
    assert "spec.concurrentAdmissionPolicy is accepted but has no effect" in manager.warnings
    manager.patch(r.CLUSTER_QUEUES, team.name, {"spec": {"queueingStrategy": "StrictFIFO"}})
    assert manager.warnings == ""

    job = manifests.job("train", team.name)
    job["metadata"]["annotations"] = {f"{keys.KUEUE}/elastic-job": "true"}
    manager.create(r.JOBS, job, dryRun="All")
    assert manager.warnings == ""
    job["metadata"]["labels"][keys.PREBUILT_WORKLOAD] = "mine"
    manager.create(r.JOBS, job, dryRun="All")
    assert "elastic-job is accepted but has no effect: a job cannot outgrow" in manager.warnings
