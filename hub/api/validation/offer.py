"""Rules for ResourceOffers."""

from hub.api.model import Json
from hub.api.validation import fields
from hub.api.validation.fields import Problem, Problems

_LONGEST_LABEL = 63


def resource_offer(manifest: Json) -> Problems:
    spec = manifest.get("spec") or {}
    if len(manifest["metadata"].get("name", "")) > _LONGEST_LABEL:
        yield Problem("metadata.name", f"must have at most {_LONGEST_LABEL} characters, since it becomes a label")
    yield from fields.labels({"id": spec.get("clusterId", "")}, "spec.clusterId")
    for field in ("nodeName", "nodeNamePrefix"):
        yield from fields.subdomain(spec[field], f"spec.{field}") if spec.get(field) else ()
    hard = (spec.get("resourceQuota") or {}).get("hard") or {}
    for path, quantities in (("spec.resourceQuota.hard", hard), ("spec.prices", spec.get("prices") or {})):
        for resource, value in quantities.items():
            yield from fields.non_negative(value, f"{path}[{resource}]")
    for resource in hard:
        if resource.startswith(("limits.", "count/")):
            yield Problem(f"spec.resourceQuota.hard[{resource}]", "an offer limits only what pods request")
