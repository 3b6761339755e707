"""How a pod set asks for its pods to run close together: by `podset-*` annotations, or in a Workload's spec."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import orjson
from pydantic import ValidationError

from hub.api import keys
from hub.api.model import Json
from hub.api.v1beta2 import workload
from hub.errors import InvalidObjectError
from hub.jobs.manifest import BOOLEANS, positive_integer
from hub.jobs.pods.constraints import NODE_NAME, Constraints, PodSetInfo

PREFIX = f"{keys.KUEUE}/podset-"
GATE = f"{keys.KUEUE}/topology"
POD_SET_LABEL = f"{keys.KUEUE}/podset"
WORKLOAD_ANNOTATION = f"{keys.KUEUE}/workload"
RANK_FIELDS = frozenset(("podIndexLabel", "subGroupIndexLabel", "subGroupCount"))
_MODES = ("required", "preferred", "unconstrained")
_SLICE_LEVEL, _SLICE_SIZE, _SLICES = "slice-required-topology", "slice-size", "slice-required-topology-constraints"


@dataclass(frozen=True, slots=True)
class Slice:
    """Each run of `size` pods, by rank, shares a domain of `level`."""

    level: str
    size: int


@dataclass(frozen=True, slots=True)
class TopologyRequest:
    """Without a level, the pods may go anywhere."""

    level: str | None = None
    is_required: bool = False
    """Or only preferred."""
    group: str | None = None
    slices: tuple[Slice, ...] = ()
    """From the largest to the smallest."""
    topology_levels: tuple[str, ...] = ()
    """Those of the Topology in which the pods are placed, once they have a flavor."""
    is_implied: bool = False
    """The pod set asked for nothing. It has a flavor with a Topology, or its fleet packs pods."""

    @classmethod
    def of(cls, request: Json) -> Self | None:
        """From a pod set's `topologyRequest`. One that only names the labels of ranks asks for nothing."""
        slices = [
            Slice(each["topology"], each["size"]) for each in request.get("podsetSliceRequiredTopologyConstraints", ())
        ]
        if level := not slices and request.get("podSetSliceRequiredTopology"):
            slices = [Slice(level, request.get("podSetSliceSize") or 0)]
        if any(each.size < 1 for each in slices):
            raise InvalidObjectError("a slice must have a size above 0")
        if any(outer.size % inner.size for outer, inner in pairwise(slices)):
            raise InvalidObjectError("the size of each slice must divide that of the one before it")
        level = request.get("required") or request.get("preferred")
        if not (level or slices or "unconstrained" in request):
            return None
        return cls(level, bool(request.get("required")), request.get("podSetGroupName"), tuple(slices))

    @property
    def levels(self) -> list[str]:
        """All that it names, from the widest."""
        return [*filter(None, [self.level]), *(each.level for each in self.slices)]

    @property
    def is_binding(self) -> bool:
        """The pods must not run without it."""
        return self.is_required or bool(self.slices)

    def misfit(self, levels: Sequence[str]) -> str | None:
        """Why it cannot be met in a Topology of these levels."""
        if missing := [level for level in self.levels if level not in levels]:
            return f"has no level {missing[0]}"
        depths = [levels.index(level) for level in self.levels]
        return None if depths == sorted(depths) else "has the level of a slice above that of what contains the slice"


def check_groups(requests: Iterable[TopologyRequest | None]) -> None:
    levels: dict[str, tuple[str | None, bool]] = {}
    for request in filter(None, requests):
        level = (request.level, request.is_required)
        if request.group and levels.setdefault(request.group, level) != level:
            raise InvalidObjectError(f"the pod sets of group {request.group} must require or prefer the same level")


def gated(workload: str, pod_set: str, constraints: Constraints) -> PodSetInfo:
    """Marks pods as Kueue does. A pod that names its node takes no gate, and needs none."""
    names_its_node = any(requirement.key == NODE_NAME for requirement in constraints.required)
    return PodSetInfo(
        labels=((POD_SET_LABEL, pod_set),),
        annotations=((WORKLOAD_ANNOTATION, workload),),
        scheduling_gates=() if names_its_node else (GATE,),
    )


def _given(template: Json) -> dict[str, str]:
    annotations = (template.get("metadata") or {}).get("annotations") or {}
    return {key.removeprefix(PREFIX): value for key, value in annotations.items() if key.startswith(PREFIX)}


def request_of(template: Json) -> Json:
    """A pod set's `topologyRequest`, which is empty if the template asks for nothing."""
    given = _given(template)
    request: Json = {mode: given[f"{mode}-topology"] for mode in _MODES if f"{mode}-topology" in given}
    if len(request) > 1:
        raise InvalidObjectError(f"set only one of {', '.join(f'{PREFIX}{mode}-topology' for mode in request)}")
    if "unconstrained" in request:
        request["unconstrained"] = BOOLEANS.get(request["unconstrained"].lower())
        if request["unconstrained"] is None:
            raise InvalidObjectError(f"{PREFIX}unconstrained-topology must be true or false")
    elif request and "group-name" in given:
        request["podSetGroupName"] = given["group-name"]
    request |= _slices(given)
    try:
        return workload.TopologyRequest.model_validate(request).to_json() if request else {}
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InvalidObjectError(f"the {PREFIX}* annotations give an invalid {where}: {first['msg']}") from None


def _slices(given: dict[str, str]) -> Json:
    if _SLICES in given:
        try:
            return {"podsetSliceRequiredTopologyConstraints": orjson.loads(given[_SLICES])}
        except orjson.JSONDecodeError:
            raise InvalidObjectError(f"{PREFIX}{_SLICES} must be a JSON list of topology and size") from None
    if _SLICE_LEVEL not in given and _SLICE_SIZE not in given:
        return {}
    size = positive_integer(given.get(_SLICE_SIZE))
    if not (size and given.get(_SLICE_LEVEL)):
        raise InvalidObjectError(f"{PREFIX}{_SLICE_LEVEL} and a whole {PREFIX}{_SLICE_SIZE} above 0 go together")
    return {"podSetSliceRequiredTopology": given[_SLICE_LEVEL], "podSetSliceSize": size}
