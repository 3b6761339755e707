"""What the manager adds to a pod's template, and how its requests are charged to quota."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from hub.api import quantity
from hub.api.model import Json
from hub.config import ResourceRules
from hub.errors import InvalidObjectError
from hub.jobs.pods.claims import ClaimTemplates, resource_of
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.pods.requests import Resources, Values, pod_level, pod_requests, total, values

NO_PREEMPTION = -(2**31)
"""As a pod's priority: no other pod has a lower one."""


@dataclass(frozen=True, eq=False)
class RequestRules:
    """For one namespace. It is compared by identity, so that results can be cached under it cheaply."""

    limits: Sequence[Json] = ()
    """The items of the namespace's LimitRanges, in order."""
    overheads: Mapping[str, Json] = field(default_factory=dict)
    """By RuntimeClass."""
    charging: ResourceRules = field(default_factory=ResourceRules)
    scheduling: Mapping[str, PodSetInfo] = field(default_factory=dict)
    """By RuntimeClass."""
    priorities: Mapping[str, int] = field(default_factory=dict)
    """By PriorityClass, of those that let a pod preempt."""
    claim_templates: ClaimTemplates = field(default_factory=ClaimTemplates)

    def requests(self, pod_spec: Json) -> Values:
        """Raises if no cluster with these rules would accept the pod."""
        overhead = pod_spec.get("overhead") or self.overheads.get(pod_spec.get("runtimeClassName") or "")
        container_defaults = self._container_defaults()
        for container in (*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ())):
            resources, name = container_defaults.fill(container.get("resources")), f"container {container.get('name')}"
            _check_limits(name, resources)
            self._check_range("Container", name, resources.requests, resources.limits)
        _check_limits("the pod", pod_level(pod_spec))
        requests = pod_requests(pod_spec | {"overhead": None}, container_defaults)
        self._check_range("Pod", "the pod", requests)
        devices = self.claim_templates.devices(pod_spec, self.charging)
        return total(requests, values(overhead), {resource: Fraction(count) for resource, count in devices.items()})

    def preempts_below(self, pod_spec: Json) -> int:
        """The priority below which a worker's scheduler would evict placeholder pods for this one. It is at most 0."""
        is_by_default_scheduler = (pod_spec.get("schedulerName") or "default-scheduler") == "default-scheduler"
        if not is_by_default_scheduler or pod_spec.get("preemptionPolicy") == "Never":
            return NO_PREEMPTION
        name = pod_spec.get("priorityClassName")
        return min(0, self.priorities.get(name, NO_PREEMPTION)) if name else 0

    def charges(self, requests: Values) -> Values:
        """As in Kueue, exclusions and transformations do not apply to the devices of a mapped class."""
        mapped = {resource_of(name): quota for name, quota in self.charging.device_quotas.items()}
        devices = ({mapped[resource]: value} for resource, value in requests.items() if resource in mapped)
        others = {resource: value for resource, value in requests.items() if resource not in mapped}
        return total(self._transformed(others), *devices)

    def _transformed(self, requests: Values) -> Values:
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

    def _container_defaults(self) -> Resources:
        items = [item for item in reversed(self.limits) if item["type"] == "Container"]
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
