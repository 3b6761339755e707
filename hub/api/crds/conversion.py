"""Conversion between versions, by way of the stored one.

Only fields that move are named here. The API server drops those that the target version lacks.
One object that failed would fail a whole list, so nothing that a schema accepts raises an error.
"""

from collections.abc import Callable, Iterator

import orjson
from pydantic import ValidationError

from hub.api import keys
from hub.api.crds import topology
from hub.api.encoding import encode
from hub.api.model import Json
from hub.api.v1beta1.queues import PendingWorkloadsStatus

STORED = "v1beta2"

_CLASS_KINDS = {
    f"{keys.KUEUE}/workloadpriorityclass": {"group": keys.KUEUE, "kind": "WorkloadPriorityClass"},
    "scheduling.k8s.io/priorityclass": {"group": "scheduling.k8s.io", "kind": "PriorityClass"},
}
_LARGEST_OBJECT = 1_500_000
_PAST_TIME = ("accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds")


def convert(manifest: Json, version: str) -> Json:
    converted: Json = orjson.loads(orjson.dumps(manifest))
    source = manifest["apiVersion"].rpartition("/")[2]
    if (steps := CONVERTERS.get(manifest["kind"])) and (source == STORED) != (version == STORED):
        upgrade, downgrade = steps
        step = upgrade if version == STORED else downgrade
        step(converted, converted.get("spec") or {})
    return converted | {"apiVersion": f"{keys.KUEUE}/{version}"}


def _rename(parent: Json | None, old: str, new: str) -> None:
    if parent and old in parent:
        parent[new] = parent.pop(old)


def _with_topology(manifest: Json) -> Iterator[Json]:
    admission = (manifest.get("status") or {}).get("admission") or {}
    return (entry for entry in admission.get("podSetAssignments") or () if "topologyAssignment" in entry)


def _upgrade_workload(manifest: Json, spec: Json) -> None:
    name, source = spec.pop("priorityClassName", ""), spec.pop("priorityClassSource", "")
    if name and source in _CLASS_KINDS:
        spec["priorityClassRef"] = _CLASS_KINDS[source] | {"name": name}
    _rename(manifest.get("status"), *_PAST_TIME)
    for entry in _with_topology(manifest):
        entry["topologyAssignment"] = topology.as_slices(entry["topologyAssignment"])


def _downgrade_workload(manifest: Json, spec: Json) -> None:
    if reference := spec.pop("priorityClassRef", None):
        source = next(source for source, kind in _CLASS_KINDS.items() if kind["kind"] == reference["kind"])
        spec |= {"priorityClassName": reference["name"], "priorityClassSource": source}
    _rename(manifest.get("status"), *reversed(_PAST_TIME))
    size = sum(topology.expanded_size(entry["topologyAssignment"]) for entry in _with_topology(manifest))
    for entry in _with_topology(manifest):
        packed = entry.pop("topologyAssignment")
        if size <= _LARGEST_OBJECT and (expanded := topology.as_domains(packed)):
            entry["topologyAssignment"] = expanded


def _upgrade_cluster_queue(manifest: Json, spec: Json) -> None:
    _rename(spec, "cohort", "cohortName")
    if names := spec.pop("admissionChecks", None):
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in names]}
    elif not (spec.get("admissionChecksStrategy") or {}).get("admissionChecks"):
        spec.pop("admissionChecksStrategy", None)
    fungibility = spec.get("flavorFungibility") or {}
    fungibility |= {field: "MayStopSearch" for field, value in fungibility.items() if value in ("Borrow", "Preempt")}
    if snapshot := (manifest.get("status") or {}).pop("pendingWorkloadsStatus", None):
        metadata = manifest["metadata"]
        metadata["annotations"] = (metadata.get("annotations") or {}) | {
            keys.PENDING_SNAPSHOT: encode(snapshot).decode()
        }


def _downgrade_cluster_queue(manifest: Json, spec: Json) -> None:
    _rename(spec, "cohortName", "cohort")
    annotations = manifest["metadata"].get("annotations") or {}
    if snapshot := decoded_snapshot(annotations.get(keys.PENDING_SNAPSHOT)):
        manifest["status"] = (manifest.get("status") or {}) | {"pendingWorkloadsStatus": snapshot}
        del annotations[keys.PENDING_SNAPSHOT]


def decoded_snapshot(annotation: str | None) -> Json | None:
    try:
        return PendingWorkloadsStatus.model_validate_json(annotation).to_json() if annotation else None
    except ValidationError:
        return None


def _upgrade_local_queue(manifest: Json, spec: Json) -> None:
    _rename(manifest.get("status"), "flavorUsage", "flavorsUsage")


def _downgrade_local_queue(manifest: Json, spec: Json) -> None:
    _rename(manifest.get("status"), "flavorsUsage", "flavorUsage")


def _upgrade_cluster(manifest: Json, spec: Json) -> None:
    kube_config, profile = spec.pop("kubeConfig", None), spec.pop("clusterProfileRef", None)
    if profile or kube_config:
        spec["clusterSource"] = {"clusterProfileRef": profile} if profile else {"kubeConfig": kube_config}


def _downgrade_cluster(manifest: Json, spec: Json) -> None:
    spec |= spec.pop("clusterSource", {})


_Step = Callable[[Json, Json], None]

CONVERTERS: dict[str, tuple[_Step, _Step]] = {
    "Workload": (_upgrade_workload, _downgrade_workload),
    "ClusterQueue": (_upgrade_cluster_queue, _downgrade_cluster_queue),
    "LocalQueue": (_upgrade_local_queue, _downgrade_local_queue),
    "MultiKueueCluster": (_upgrade_cluster, _downgrade_cluster),
}
"""The other kinds are the same in every version."""
