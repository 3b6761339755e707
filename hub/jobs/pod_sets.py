"""Pod sets: as a job writes them, and as the scheduler needs them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import orjson

from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs.constraints import Constraints
from hub.jobs.requests import pod_requests, rounded


@dataclass(frozen=True, slots=True)
class PodSetSpec:
    """The template stays opaque, and as bytes it costs a tenth of the memory."""

    name: str
    count: int
    template: bytes

    @classmethod
    def of(cls, name: str, count: int, template: Json) -> Self:
        metadata = {k: v for k, v in (template.get("metadata") or {}).items() if v}
        canonical = template | {"metadata": metadata}
        return cls(name, count, orjson.dumps(canonical, option=orjson.OPT_SORT_KEYS))

    def to_json(self) -> Json:
        return {"name": self.name, "count": self.count, "template": orjson.loads(self.template)}

    @property
    def pod_spec(self) -> Json:
        spec = orjson.loads(self.template).get("spec") or {}
        if not isinstance(spec, dict):
            raise InvalidObjectError(f"the template of pod set {self.name} has no pod spec")
        return spec


@dataclass(frozen=True, slots=True)
class PodSet:
    name: str
    count: int
    requests: tuple[tuple[str, int], ...]
    """Of one pod, in thousandths."""
    constraints: Constraints = Constraints()


@lru_cache(maxsize=1024)
def measure(spec: PodSetSpec) -> PodSet:
    try:
        pod_spec = spec.pod_spec
        pod_set = PodSet(spec.name, spec.count, rounded(pod_requests(pod_spec)), Constraints.of(pod_spec))
        hash(pod_set)
    except (AttributeError, KeyError, TypeError):
        # A Workload's template is opaque to the API server, so it can hold anything.
        raise InvalidObjectError(f"the template of pod set {spec.name} is not a valid pod template") from None
    if negative := [resource for resource, amount in pod_set.requests if amount < 0]:
        raise InvalidObjectError(f"pod set {spec.name} requests a negative amount of {negative[0]}")
    return pod_set
