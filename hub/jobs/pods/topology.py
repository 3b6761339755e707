"""The `podset-*` annotations of a pod template, by which a job asks for its pods to run close together."""

import orjson
from pydantic import ValidationError

from hub.api import keys
from hub.api.model import Json
from hub.api.v1beta2.workload import TopologyRequest
from hub.errors import InvalidObjectError
from hub.jobs.manifest import BOOLEANS, positive_integer

PREFIX = f"{keys.KUEUE}/podset-"
_MODES = ("required", "preferred", "unconstrained")
_SLICE_LEVEL, _SLICE_SIZE, _SLICES = "slice-required-topology", "slice-size", "slice-required-topology-constraints"


def _given(template: Json) -> dict[str, str]:
    annotations = (template.get("metadata") or {}).get("annotations") or {}
    return {key.removeprefix(PREFIX): value for key, value in annotations.items() if key.startswith(PREFIX)}


def is_required(template: Json) -> bool:
    return not _given(template).keys().isdisjoint(("required-topology", _SLICE_LEVEL, _SLICES))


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
        return TopologyRequest.model_validate(request).to_json() if request else {}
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
