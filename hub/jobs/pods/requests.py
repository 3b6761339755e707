"""What one pod requests, by the rules of Kubernetes' own scheduler."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from hub.api import conditions, quantity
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
        """`block` with these as defaults. A missing request takes the block's own limit before any default."""
        requests, limits = (values((block or {}).get(field)) for field in ("requests", "limits"))
        return Resources({**self.limits, **self.requests, **limits, **requests}, {**self.limits, **limits})

    def requests_of(self, container: Json) -> Values:
        return self.fill(container.get("resources")).requests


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


def pod_requests(pod_spec: Json, container_defaults: Resources = NO_DEFAULTS) -> dict[str, Fraction]:
    """Of the pod that an API server would make of a template, given the defaults of its LimitRanges."""
    containers = _of_containers(pod_spec, container_defaults.requests_of)
    return total({**containers, **pod_level(pod_spec).requests}, values(pod_spec.get("overhead")))


def pod_level(pod_spec: Json) -> Resources:
    """Under pod-level limits a missing request is the containers' sum, and the limit only if they ask for none.

    The API server fills it in before any LimitRange has its turn.
    """
    block = pod_spec.get("resources") or {}
    requests, limits = (_for_whole_pods(values(block.get(field))) for field in ("requests", "limits"))
    if not limits:
        return Resources(requests)
    containers = _of_containers(pod_spec, NO_DEFAULTS.requests_of)
    summed = {resource: containers[resource] for resource in ("cpu", "memory") if resource in containers}
    return Resources(limits | summed | requests, limits)


def _for_whole_pods(amounts: Values) -> dict[str, Fraction]:
    return {r: value for r, value in amounts.items() if r in ("cpu", "memory") or r.startswith("hugepages-")}


def taken_on_node(pod: Json) -> dict[str, Fraction]:
    """While a container is resized in place, the scheduler counts the larger of its old and new requests."""
    spec, status = pod["spec"], pod.get("status") or {}
    statuses = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    actual = {each["name"]: each for each in statuses if each.get("resources")}
    pending = conditions.find(status.get("conditions") or (), "PodResizePending") or {}
    is_infeasible = "Infeasible" in (pending.get("reason"), status.get("resize"))

    def requests(container: Json) -> Values:
        wanted = NO_DEFAULTS.requests_of(container)
        if (state := actual.get(container.get("name"))) is None:
            return wanted
        held = [values(state["resources"].get("requests")), values(state.get("allocatedResources"))]
        return _largest(held if is_infeasible else [wanted, *held])

    return total({**_of_containers(spec, requests), **pod_level(spec).requests}, values(spec.get("overhead")))


def _of_containers(pod_spec: Json, requests: Callable[[Json], Values]) -> dict[str, Fraction]:
    sidecars: dict[str, Fraction] = {}
    start_up: list[Values] = []
    for container in pod_spec.get("initContainers") or ():
        # Of a resource that it does not ask for, the pod holds no more now than it will when it runs.
        start_up.append(
            {resource: value + sidecars.get(resource, 0) for resource, value in requests(container).items()}
        )
        if container.get("restartPolicy") == "Always":
            sidecars |= start_up[-1]
    running = total(sidecars, *map(requests, pod_spec.get("containers") or ()))
    return _largest([running, *start_up])


def rounded(requests: Values) -> tuple[tuple[str, int], ...]:
    """Amounts in a form that can be hashed and compared. Zeros are dropped: they ask for nothing."""
    return tuple((name, quantity.round_up(name, value)) for name, value in sorted(requests.items()) if value)
