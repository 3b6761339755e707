"""What the manager adds to a pod's own requests, and how the result is charged to quota."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from hub.api import quantity
from hub.api.model import Json
from hub.config import ResourceRules
from hub.errors import InvalidObjectError
from hub.jobs.requests import Resources, Values, pod_requests, total, values


@dataclass(frozen=True, eq=False)
class RequestRules:
    """For one namespace. It is compared by identity, so that results can be cached under it cheaply."""

    limits: Sequence[Json] = ()
    """The items of the namespace's LimitRanges, in order."""
    overheads: Mapping[str, Json] = field(default_factory=dict)
    """By RuntimeClass."""
    charging: ResourceRules = field(default_factory=ResourceRules)

    def requests(self, pod_spec: Json) -> Values:
        """Raises if no cluster with these rules would accept the pod."""
        overhead = pod_spec.get("overhead") or self.overheads.get(pod_spec.get("runtimeClassName") or "")
        container_defaults = self._defaults("Container")
        for container in (*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ())):
            resources, name = container_defaults.fill(container.get("resources")), f"container {container.get('name')}"
            _check_limits(name, resources)
            self._check_range("Container", name, resources.requests, resources.limits)
        _check_limits("the pod", Resources().fill(pod_spec.get("resources")))
        requests = pod_requests(pod_spec | {"overhead": overhead}, container_defaults, self._defaults("Pod"))
        self._check_range("Pod", "the pod", requests)
        return requests

    def charges(self, requests: Values) -> Values:
        excluded = tuple(self.charging.exclude_resource_prefixes)
        counted = {resource: value for resource, value in requests.items() if not resource.startswith(excluded)}
        kept, made = dict(counted), []
        for rule in self.charging.transformations:
            if rule.input in counted:
                scale = counted[rule.input] * counted.get(rule.multiply_by or "", 1)
                made.append({resource: scale * factor for resource, factor in values(rule.outputs).items()})
                if rule.strategy == "Replace":
                    kept.pop(rule.input, None)
        # A negative output is an allowance against other outputs, and never against a request.
        return total(kept, {resource: max(value, Fraction()) for resource, value in total(*made).items()})

    def _defaults(self, type_: str) -> Resources:
        items = [item for item in reversed(self.limits) if item["type"] == type_]
        requests, limits = (
            {resource: value for item in items for resource, value in values(item.get(block)).items()}
            for block in ("defaultRequest", "default")
        )
        return Resources(requests, limits)

    def _check_range(self, type_: str, who: str, *blocks: Values) -> None:
        for item in self.limits:
            for bound, side, sign in (("min", "less", -1), ("max", "more", 1)) if item["type"] == type_ else ():
                for resource, text in (item.get(bound) or {}).items():
                    if any(
                        sign * (block[resource] - quantity.parse(text)) > 0 for block in blocks if resource in block
                    ):
                        message = f"{who} asks for {side} {resource} than the namespace's LimitRange allows, {text}"
                        raise InvalidObjectError(message)


def _check_limits(who: str, resources: Resources) -> None:
    for resource, request in resources.requests.items():
        if request > resources.limits.get(resource, request):
            raise InvalidObjectError(f"{who} requests more {resource} than its limit")
