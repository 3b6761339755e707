"""What starting a job changes in its spec, and how to take that back.

A job may be started with fewer pods than it asked for, and one that runs on the manager also gets
its flavors' node labels and tolerations. An annotation remembers what was there before.
"""

from collections.abc import Mapping

from pydantic import BaseModel, PositiveInt, TypeAdapter, ValidationError

from hub.api import keys
from hub.api.model import Json
from hub.jobs.constraints import Steering
from hub.jobs.kind import JobKind, descend

Grants = Mapping[str, tuple[int, Steering]]
"""By pod set: how many pods it may have, and where they must run."""

_STEERED = ("nodeSelector", "tolerations")


class _Before(BaseModel):
    pods: PositiveInt | None = None
    steered: dict[str, dict[str, str] | list[Json] | None] = {}


_ORIGINALS = TypeAdapter(dict[str, _Before])


def grant(kind: JobKind, manifest: Json, grants: Grants) -> dict[str, _Before]:
    originals = {}
    for role in list(kind.roles(manifest)):
        pods, steering = grants.get(role.name, (role.pods, Steering()))
        spec, before = role.template["spec"], _Before()
        if pods != role.pods:
            before.pods = role.pods
            kind.resize(manifest, role.name, pods)
        if steering != Steering():
            before.steered = {field: spec.get(field) for field in _STEERED}
            added = [t.to_json() for t in steering.tolerations if t.to_json() not in spec.get("tolerations", ())]
            steered = (spec.get("nodeSelector", {}) | dict(steering.node_labels), spec.get("tolerations", []) + added)
            spec |= {field: value for field, value in zip(_STEERED, steered, strict=True) if value}
        if before != _Before():
            originals[role.name] = before
    return originals


def start(kind: JobKind, manifest: Json, attempt: str, grants: Grants) -> None:
    originals = grant(kind, manifest, grants)
    annotations = descend(manifest, ("metadata", "annotations"))
    annotations[keys.ATTEMPT] = attempt
    if originals:
        annotations[keys.BEFORE_START] = _ORIGINALS.dump_json(originals, exclude_defaults=True).decode()
    kind.control_of(manifest)["suspend"] = False


def take_back(kind: JobKind, manifest: Json) -> None:
    remembered = (manifest["metadata"].get("annotations") or {}).pop(keys.BEFORE_START, None)
    try:
        originals = _ORIGINALS.validate_json(remembered) if remembered else {}
    except ValidationError:
        return
    for role in list(kind.roles(manifest)) if originals else ():
        before = originals.get(role.name, _Before())
        if before.pods:
            kind.resize(manifest, role.name, before.pods)
        for field in before.steered.keys() & _STEERED:
            role.template["spec"].pop(field, None)
            if before.steered[field]:
                role.template["spec"][field] = before.steered[field]
