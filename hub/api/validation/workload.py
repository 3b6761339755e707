"""Rules for Workloads."""

from hub.api import conditions, quantity
from hub.api.model import Json
from hub.api.validation import admission_gates, fields
from hub.api.validation.fields import Problem, Problems, each

_QUANTITY_FIELDS = ("requests", "limits", "overhead", "sizeLimit", "resourceUsage")
_TOPOLOGY_FIELDS = ("topologyAssignment", "delayedTopologyRequest")


def workload(manifest: Json) -> Problems:
    spec, status = manifest["spec"], manifest.get("status") or {}
    pod_sets = list(each(spec, "podSets", "spec"))
    flexible = ((True, f"{path}.minCount") for pod_set, path in pod_sets if "minCount" in pod_set)
    yield from fields.repeats(flexible, "at most one pod set can have a minCount")
    for pod_set, path in pod_sets:
        try:
            yield from _template(pod_set["template"], f"{path}.template")
        except (AttributeError, TypeError):
            yield Problem(f"{path}.template", "is not a valid pod template")
    yield from admission_gates.names(manifest)
    yield from _status(status, {pod_set["name"]: pod_set["count"] for pod_set, _ in pod_sets})


def _template(template: Json, path: str) -> Problems:
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    yield from fields.labels(metadata.get("labels"), f"{path}.metadata.labels")
    yield from fields.annotations(metadata.get("annotations"), f"{path}.metadata.annotations")
    path = f"{path}.spec"
    for holder, at in ((spec, path), *each(spec, "initContainers", path), *each(spec, "containers", path)):
        for block in ("requests", "limits"):
            for resource, value in ((holder.get("resources") or {}).get(block) or {}).items():
                where = f"{at}.resources.{block}[{resource}]"
                yield from fields.non_negative(value, where)
                if resource == "pods":
                    yield Problem(where, "is reserved: a ClusterQueue that covers pods counts them itself")


def _status(status: Json, counts: dict[str, int]) -> Problems:
    def known(entry: Json, path: str) -> Problems:
        if entry["name"] not in counts:
            yield Problem(f"{path}.name", f"there is no pod set {entry['name']}")

    if _is_reserved(status) and "admission" not in status:
        yield Problem("status.admission", "is required while QuotaReserved is True")
    for assignment, path in each(status.get("admission") or {}, "podSetAssignments", "status.admission"):
        yield from known(assignment, path)
        for resource, usage in (assignment.get("resourceUsage") or {}).items():
            at, count = f"{path}.resourceUsage[{resource}]", assignment.get("count")
            yield from fields.non_negative(usage, at)
            step = 1 if resource == "cpu" else quantity.UNIT
            if count and quantity.round_up(resource, fields.value_of(usage) or quantity.parse(0)) % (count * step):
                yield Problem(at, f"must be a multiple of the count, {count}")
    for check, check_path in each(status, "admissionChecks", "status"):
        for update, path in each(check, "podSetUpdates", check_path):
            yield from known(update, path)
            yield from fields.labels(update.get("labels"), f"{path}.labels")
            yield from fields.labels(update.get("nodeSelector"), f"{path}.nodeSelector")
            yield from fields.annotations(update.get("annotations"), f"{path}.annotations")
            yield from fields.tolerations(update, path)
    for entry, path in each(status, "reclaimablePods", "status"):
        yield from known(entry, path)
        if entry["count"] > counts.get(entry["name"], entry["count"]):
            yield Problem(f"{path}.count", f"must not exceed the pod set's count, {counts[entry['name']]}")


def workload_update(new: Json, old: Json) -> Problems:
    yield from admission_gates.changes(new, old)
    status, old_status = new.get("status") or {}, old.get("status") or {}
    if _is_reserved(old_status):
        yield from _frozen_pod_sets(new["spec"].get("podSets") or [], old["spec"].get("podSets") or [])
    if _is_reserved(old_status) and _is_reserved(status):
        reclaimable = {entry["name"]: entry["count"] for entry in status.get("reclaimablePods") or ()}
        for entry in old_status.get("reclaimablePods") or ():
            if reclaimable.get(entry["name"], 0) < entry["count"]:
                yield Problem(f"status.reclaimablePods[{entry['name']}]", "cannot shrink while quota is reserved")
    admissions = [without_topology(s["admission"]) for s in (status, old_status) if "admission" in s]
    if len(admissions) == 2 and admissions[0] != admissions[1]:
        yield Problem("status.admission", "can be set or cleared, but not changed")
    ready = {check["name"]: check for check in old_status.get("admissionChecks") or () if check["state"] == "Ready"}
    for check, path in each(status, "admissionChecks", "status"):
        before = ready.get(check["name"]) if check["state"] == "Ready" else None
        if before and (before.get("podSetUpdates") or []) != (check.get("podSetUpdates") or []):
            yield Problem(f"{path}.podSetUpdates", "cannot change while the check stays Ready")
    worker = status.get("clusterName")
    if worker and worker not in (old_status.get("clusterName"), *(old_status.get("nominatedClusterNames") or ())):
        yield Problem("status.clusterName", "must be one of the nominatedClusterNames")


def beta_workload(new: Json, old: Json | None) -> Problems:
    """What v1beta2 refuses by its schema, and v1beta1 here."""
    spec = new["spec"]
    if name := spec.get("priorityClassName"):
        yield from fields.subdomain(name, "spec.priorityClassName")
        if "priority" not in spec:
            yield Problem("spec.priority", "is needed with a priorityClassName")
    stays_reserved = old and _is_reserved(old.get("status") or {}) and _is_reserved(new.get("status") or {})
    if old and stays_reserved and spec.get("queueName") != old["spec"].get("queueName"):
        yield Problem("spec.queueName", "is immutable while quota is reserved")


def _is_reserved(status: Json) -> bool:
    return conditions.is_true(status.get("conditions") or (), "QuotaReserved")


def _frozen_pod_sets(new: list[Json], old: list[Json]) -> Problems:
    if len(new) != len(old):
        yield Problem("spec.podSets", "is immutable while quota is reserved")
        return
    for index, (after, before) in enumerate(zip(new, old, strict=True)):
        if after["count"] > before["count"] or meaning(after | {"count": 0}) != meaning(before | {"count": 0}):
            yield Problem(f"spec.podSets[{index}]", "is immutable while quota is reserved, except for a lower count")


def without_topology(admission: Json) -> object:
    assignments = admission.get("podSetAssignments") or ()
    kept = [{field: value for field, value in a.items() if field not in _TOPOLOGY_FIELDS} for a in assignments]
    return meaning(admission | {"podSetAssignments": kept})


def meaning(value: object, *, holds_quantities: bool = False) -> object:
    """Typed clients add or drop zero values and respell quantities as they write an object back. That is no change."""
    if isinstance(value, list):
        return [meaning(item) for item in value]
    if not isinstance(value, dict):
        return fields.value_of(str(value)) if holds_quantities else value
    inner = {
        field: meaning(item, holds_quantities=holds_quantities or field in _QUANTITY_FIELDS)
        for field, item in value.items()
    }
    return {field: item for field, item in inner.items() if item and (field, item) != ("protocol", "TCP")}
