import copy
from dataclasses import replace
from functools import cache
from itertools import permutations

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hub.api import keys, resources
from hub.api.crds import topology
from hub.api.crds.conversion import STORED, convert
from hub.api.crds.kinds import KINDS
from hub.api.crds.schema import structural_schema
from tests.support.objects import manifests
from tests.support.objects.generated import objects_of, pruned

schema_of = cache(structural_schema)

# What only one of the versions can express. Everything else must survive.
ONE_SIDED = {
    "Workload": [
        "spec.preemptionGates",
        "status.preemptionGates",
        "spec.podSets.topologyRequest.podsetSliceRequiredTopologyConstraints",
    ],
    "ClusterQueue": ["spec.concurrentAdmissionPolicy", "status.fairSharing.admissionFairSharingStatus"],
    "Cohort": ["status.fairSharing.admissionFairSharingStatus"],
    "LocalQueue": ["status.flavors"],
    "AdmissionCheck": ["spec.retryDelayMinutes"],
    "MultiKueueConfig": ["spec.quotaManagement"],
}


def _drop(value, path):
    if isinstance(value, list):
        for item in value:
            _drop(item, path)
    elif value and len(path) == 1:
        value.pop(path[0], None)
    elif value:
        _drop(value.get(path[0]), path[1:])


def _make_canonical(manifest, version):
    """Where a version has two spellings for one thing, or rules beyond the schema, keeps to one valid form.

    The other spellings have cases of their own below.
    """
    spec = manifest.get("spec", {})
    if reference := spec.get("priorityClassRef"):
        reference["group"] = keys.KUEUE if reference["kind"] == "WorkloadPriorityClass" else "scheduling.k8s.io"
    if not (spec.get("priorityClassName") and spec.get("priorityClassSource")):
        spec.pop("priorityClassName", None), spec.pop("priorityClassSource", None)
    spec.pop("admissionChecks", None)
    if spec.get("admissionChecksStrategy") == {}:
        del spec["admissionChecksStrategy"]
    for field, value in spec.get("flavorFungibility", {}).items():
        spec["flavorFungibility"][field] = "MayStopSearch" if value in ("Borrow", "Preempt") else value
    source = spec.get("clusterSource", spec)
    if manifest["kind"] == "MultiKueueCluster" and "spec" in manifest:
        source.pop(
            "clusterProfileRef" if version == "v1alpha1" else "kubeConfig" if "clusterProfileRef" in source else "",
            None,
        )
        if not source:
            source["kubeConfig"] = {"location": "a"}
    for entry in manifest.get("status", {}).get("admission", {}).get("podSetAssignments", ()):
        if "topologyAssignment" in entry:
            domains = {"levels": ["rack", "host"], "domains": [{"values": ["r", f"h{n}"], "count": n} for n in (1, 2)]}
            entry["topologyAssignment"] = topology.as_slices(domains) if version == STORED else domains


@pytest.mark.parametrize(
    ("kind", "start", "other"),
    [pytest.param(k, a, b, id=f"{k.resource.kind}-{a}-{b}") for k in KINDS for a, b in permutations(k.versions, 2)],
)
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_round_trip_keeps_every_field_that_both_versions_have(kind, start, other, data):
    schemas = {version: schema_of(model) for version, model in kind.versions.items()}
    identity = {"apiVersion": f"{keys.KUEUE}/{start}", "kind": kind.resource.kind, "metadata": {"name": "x"}}
    original = copy.deepcopy(data.draw(objects_of(schemas[start]))) | identity
    _make_canonical(original, other if other == "v1alpha1" else start)

    travelling = original
    for version in (STORED, other, STORED, start):
        travelling = pruned(convert(travelling, version), schemas[version])
    if travelling["metadata"].get("annotations") == {}:
        del travelling["metadata"]["annotations"]

    for path in ONE_SIDED.get(kind.resource.kind, ()):
        _drop(original, path.split(".")), _drop(travelling, path.split("."))
    assert travelling == original


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.integers(1, 2)), max_size=5))
def test_topology_domains_survive_being_packed(rows):
    assignment = {"levels": ["rack", "host"], "domains": [{"values": [a, b], "count": n} for a, b, n in rows]}
    assert topology.as_domains(topology.as_slices(assignment)) == assignment


def test_slices_expand_with_their_prefix_and_absurd_ones_not_at_all():
    hosts = {"individual": {"prefix": "gpu-", "roots": ["1", "2"], "suffix": ".lan"}}
    packed = {"domainCount": 2, "valuesPerLevel": [hosts], "podCounts": {"universal": 3}}
    expanded = topology.as_domains({"levels": ["host"], "slices": [packed]})["domains"]
    assert expanded == [{"values": ["gpu-1.lan"], "count": 3}, {"values": ["gpu-2.lan"], "count": 3}]

    for absurd in ({"domainCount": 3}, {"domainCount": 100000, "valuesPerLevel": [{"universal": "x" * 63}]}):
        entry = {"name": "main", "topologyAssignment": {"levels": ["host"], "slices": [packed | absurd]}}
        workload = {"apiVersion": STORED, "kind": "Workload", "status": {"admission": {"podSetAssignments": [entry]}}}
        assert convert(workload, "v1beta1")["status"]["admission"]["podSetAssignments"] == [{"name": "main"}]


PROFILE = {"clusterProfileRef": {"name": "profile"}}
SECRET = {"kubeConfig": {"location": "absent", "locationType": "Secret"}}
POD_SETS = {"podSets": [{"name": "main", "count": 1, "template": manifests.pod_template()}]}

# The kind and version written, its spec; then fields of the spec in v1beta2, and as read back.
THROUGH_THE_SERVER = {
    "queue": (
        resources.CLUSTER_QUEUES,
        "v1beta1",
        {
            "cohort": "c",
            "admissionChecks": ["x"],
            "flavorFungibility": {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"},
        },
        {
            "cohortName": "c",
            "admissionChecksStrategy": {"admissionChecks": [{"name": "x"}]},
            "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "MayStopSearch"},
        },
        {"cohort": "c", "admissionChecks": None, "admissionChecksStrategy": {"admissionChecks": [{"name": "x"}]}},
    ),
    "workload": (
        resources.WORKLOADS,
        "v1beta1",
        POD_SETS
        | {"priority": 5, "priorityClassName": "high", "priorityClassSource": "scheduling.k8s.io/priorityclass"},
        POD_SETS | {"priorityClassRef": {"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"}},
        {"priorityClassName": "high", "priorityClassRef": None},
    ),
    "alpha cluster": (resources.MULTIKUEUE_CLUSTERS, "v1alpha1", SECRET, {"clusterSource": SECRET}, SECRET),
    "profile from a Go client": (
        resources.MULTIKUEUE_CLUSTERS,
        "v1beta1",
        PROFILE | {"kubeConfig": {"location": ""}},
        {"clusterSource": PROFILE},
        PROFILE | {"kubeConfig": None},
    ),
    "alpha config": (
        resources.MULTIKUEUE_CONFIGS,
        "v1alpha1",
        {"clusters": ["a"]},
        {"clusters": ["a"]},
        {"clusters": ["a"]},
    ),
    "check": (
        resources.ADMISSION_CHECKS,
        "v1beta1",
        {"controllerName": "x", "retryDelayMinutes": 5},
        {"controllerName": "x", "retryDelayMinutes": None},
        {"controllerName": "x"},
    ),
}


@pytest.mark.parametrize(
    ("resource", "version", "spec", "stored", "read_back"), THROUGH_THE_SERVER.values(), ids=THROUGH_THE_SERVER
)
def test_an_older_manifest_applies_and_reads_in_both_versions(
    team, manager, resource, version, spec, stored, read_back
):
    older = replace(resource, version=version)
    namespace = team.make(older, spec=spec)["metadata"].get("namespace", "")
    for read_as, expected in ((resource, stored), (older, read_back)):
        found = manager.get(read_as, team.name, namespace)["spec"]
        assert {field: found.get(field) for field in expected} == expected
