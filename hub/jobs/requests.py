"""What one pod requests, by the rules of Kubernetes' own scheduler."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from hub.api import quantity
from hub.api.model import Json

Values = Mapping[str, Fraction]


def values(quantities: Json | None) -> dict[str, Fraction]:
    return {resource: quantity.parse(value) for resource, value in (quantities or {}).items()}


@dataclass(frozen=True, slots=True)
class Resources:
    """A `resources` block, or the defaults for one."""

    requests: Values = field(default_factory=dict)
    limits: Values = field(default_factory=dict)

    def fill(self, block: Json | None) -> "Resources":
        """`block` with these as defaults. A request that is still missing takes its limit."""
        limits = {**self.limits, **values((block or {}).get("limits"))}
        return Resources({**limits, **self.requests, **values((block or {}).get("requests"))}, limits)


NO_DEFAULTS = Resources()


def total(*parts: Values) -> dict[str, Fraction]:
    sums: dict[str, Fraction] = defaultdict(Fraction)
    for part in parts:
        for resource, value in part.items():
            sums[resource] += value
    return dict(sums)


def _largest(parts: Iterable[Values]) -> dict[str, Fraction]:
    peaks: dict[str, Fraction] = {}
    for part in parts:
        for resource, value in part.items():
            peaks[resource] = max(value, peaks.get(resource, value))
    return peaks


def pod_requests(
    pod_spec: Json, container_defaults: Resources = NO_DEFAULTS, pod_defaults: Resources = NO_DEFAULTS
) -> dict[str, Fraction]:
    def requests(container: Json) -> Values:
        return container_defaults.fill(container.get("resources")).requests

    sidecars: Values = {}
    start_up: list[Values] = []
    for container in pod_spec.get("initContainers") or ():
        start_up.append(total(sidecars, requests(container)))
        if container.get("restartPolicy") == "Always":
            sidecars = start_up[-1]
    running = total(sidecars, *map(requests, pod_spec.get("containers") or ()))
    peak = _largest([running, *start_up])
    if pod_spec.get("resources") is not None:
        for resource, value in pod_defaults.fill(pod_spec["resources"]).requests.items():
            if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
                peak[resource] = value
    return total(peak, values(pod_spec.get("overhead")))


def rounded(requests: Values) -> tuple[tuple[str, int], ...]:
    """Amounts in a form that can be hashed and compared. Zeros are dropped: they ask for nothing."""
    return tuple((name, quantity.round_up(name, value)) for name, value in sorted(requests.items()) if value)
