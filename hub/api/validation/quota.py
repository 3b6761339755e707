"""Rules for ClusterQueues, Cohorts, LocalQueues and ResourceFlavors."""

from fractions import Fraction

from hub.api import keys
from hub.api.extensions import annotations
from hub.api.model import Json
from hub.api.validation import fields
from hub.api.validation.fields import Problem, Problems, each
from hub.config import duration
from hub.errors import InvalidObjectError

_MOST_IN_ALL = 256
_MOST_PAIRS = 512
_SMALLEST_WEIGHT = Fraction(1, 10**9)


def cluster_queue(manifest: Json) -> Problems:
    spec = manifest.get("spec") or {}
    yield from quotas(spec)
    try:
        duration((manifest["metadata"].get("annotations") or {}).get(keys.MIN_RUN_TIME, 0))
    except ValueError as error:
        yield Problem(f"metadata.annotations[{keys.MIN_RUN_TIME}]", str(error))
    yield from _time_limits(manifest["metadata"].get("annotations") or {})
    yield from fields.on_worker_lost(manifest)
    yield from fields.selector(spec.get("namespaceSelector") or {}, "spec.namespaceSelector")
    for quota, path in _entries(spec):
        if "lendingLimit" not in quota:
            continue
        if not spec.get("cohortName"):
            yield Problem(f"{path}.lendingLimit", "needs a cohort")
        if (fields.value_of(quota["lendingLimit"]) or 0) > (fields.value_of(quota["nominalQuota"]) or 0):
            yield Problem(f"{path}.lendingLimit", "must not exceed nominalQuota")
    flavors = {flavor["name"] for group in spec.get("resourceGroups") or () for flavor in group["flavors"]}
    strategy = spec.get("admissionChecksStrategy") or {}
    for check, path in each(strategy, "admissionChecks", "spec.admissionChecksStrategy"):
        for index, flavor in enumerate(check.get("onFlavors") or ()):
            if flavor not in flavors:
                yield Problem(f"{path}.onFlavors[{index}]", f"the queue has no flavor {flavor}")


def cohort(manifest: Json) -> Problems:
    spec = manifest.get("spec") or {}
    yield from quotas(spec)
    for quota, path in _entries(spec):
        for limit in ("borrowingLimit", "lendingLimit"):
            if limit in quota and not spec.get("parentName"):
                yield Problem(f"{path}.{limit}", "needs a parentName")


def local_queue(manifest: Json) -> Problems:
    yield from _weight(manifest.get("spec") or {})


def resource_flavor(manifest: Json) -> Problems:
    spec = manifest.get("spec") or {}
    yield from fields.labels(spec.get("nodeLabels"), "spec.nodeLabels")
    yield from fields.tolerations(spec, "spec")
    taints = list(each(spec, "nodeTaints", "spec"))
    for taint, path in taints:
        yield from fields.qualified_name(taint["key"], f"{path}.key")
        yield from fields.label_value(taint.get("value", ""), f"{path}.value")
    pairs = (((taint["key"], taint["effect"]), path) for taint, path in taints)
    yield from fields.repeats(pairs, "repeats the key and effect of an earlier taint")


def quotas(spec: Json) -> Problems:
    """What the scheduler cannot work without, in a ClusterQueue or a Cohort."""
    yield from _groups(spec)
    yield from _weight(spec)


def _entries(spec: Json) -> list[tuple[Json, str]]:
    return [
        entry
        for group, group_path in each(spec, "resourceGroups", "spec")
        for flavor, flavor_path in each(group, "flavors", group_path)
        for entry in each(flavor, "resources", flavor_path)
    ]


def _groups(spec: Json) -> Problems:
    resources: list[tuple[object, str]] = []
    flavors: list[tuple[object, str]] = []
    for group, path in each(spec, "resourceGroups", "spec"):
        covered = group["coveredResources"]
        for index, resource in enumerate(covered):
            resources.append((resource, f"{path}.coveredResources[{index}]"))
            yield from fields.qualified_name(resource, resources[-1][1])
        for flavor, flavor_path in each(group, "flavors", path):
            flavors.append((flavor["name"], f"{flavor_path}.name"))
            for (quota, at), expected in zip(each(flavor, "resources", flavor_path), covered, strict=False):
                if quota["name"] != expected:
                    yield Problem(f"{at}.name", f"must be {expected}, in the order of coveredResources")
        if len(covered) * len(group["flavors"]) > _MOST_PAIRS:
            yield Problem(path, f"must have at most {_MOST_PAIRS} pairs of flavor and resource")
    for what, entries in (("resource", resources), ("flavor", flavors)):
        yield from fields.repeats(entries, f"a {what} can be listed only once, in one group")
        if len(entries) > _MOST_IN_ALL:
            yield Problem("spec.resourceGroups", f"must have at most {_MOST_IN_ALL} {what}s in all")
    for quota, path in _entries(spec):
        for field in ("nominalQuota", "borrowingLimit", "lendingLimit"):
            if field in quota:
                yield from fields.non_negative(quota[field], f"{path}.{field}")


def _weight(spec: Json) -> Problems:
    weight, path = (spec.get("fairSharing") or {}).get("weight", 1), "spec.fairSharing.weight"
    yield from fields.non_negative(weight, path)
    if 0 < (fields.value_of(weight) or 0) <= _SMALLEST_WEIGHT:
        yield Problem(path, "must be 0 or above 1e-9")


def _time_limits(given: Json) -> Problems:
    try:
        default, most = annotations.DEFAULT_TIME_LIMIT.of(given), annotations.MAX_TIME_LIMIT.of(given)
    except InvalidObjectError:
        return  # Each annotation is also checked by itself.
    if default and most and default > most:
        field = f"metadata.annotations[{annotations.DEFAULT_TIME_LIMIT.key}]"
        yield Problem(field, f"must not be longer than {annotations.MAX_TIME_LIMIT.key}")
