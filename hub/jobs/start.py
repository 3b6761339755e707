"""What starting a job changes in its spec, and how to take that back.

A job may be started with fewer pods than it asked for, and one that runs on the manager also gets
what its flavors and admission checks add. An annotation remembers what was there before.
"""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, PositiveInt, TypeAdapter, ValidationError

from hub.api import keys
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs.kind import JobKind
from hub.jobs.paths import descend, find, put
from hub.jobs.pods.constraints import HOSTNAME, PodSetInfo

Grants = Mapping[str, tuple[int, PodSetInfo]]
"""By pod set: how many pods it may have, and where they must run."""

_STEERED = {
    "nodeSelector": "spec",
    "tolerations": "spec",
    "schedulingGates": "spec",
    "labels": "metadata",
    "annotations": "metadata",
}
_PREFERRED_NODES = "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"
_HIGHEST_WEIGHT = 100


class _Before(BaseModel):
    pods: PositiveInt | None = None
    steered: dict[str, dict[str, str] | list[Json] | None] = {}


_ORIGINALS = TypeAdapter(dict[str, _Before])


def _entries(pod_set_info: PodSetInfo) -> dict[str, tuple[tuple[str, str], ...]]:
    return {
        "nodeSelector": pod_set_info.node_labels,
        "labels": pod_set_info.labels,
        "annotations": pod_set_info.annotations,
    }


def _items(pod_set_info: PodSetInfo) -> dict[str, list[Json]]:
    return {
        "tolerations": [toleration.to_json() for toleration in pod_set_info.tolerations],
        "schedulingGates": [{"name": gate} for gate in pod_set_info.scheduling_gates],
    }


def steer(template: Json, pod_set_info: PodSetInfo) -> Json:
    """Edits the template in place, and returns what the edited fields held before."""
    before = {}
    for field, entries in _entries(pod_set_info).items():
        if entries:
            holder = descend(template, _STEERED[field])
            before[field] = holder.get(field)
            holder[field] = (before[field] or {}) | dict(entries)
    for field, items in _items(pod_set_info).items():
        present = template["spec"].get(field) or []
        if added := [item for item in items if item not in present]:
            before[field] = present
            template["spec"][field] = present + added
    return before


def avoid(template: Json, editable: Json, hosts: Sequence[str]) -> None:
    """Only a worker's copy gets this, so it is never taken back."""
    away = {"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": list(hosts)}]}
    own = find(template, _PREFERRED_NODES) or []
    put(editable, _PREFERRED_NODES, [*own, {"weight": _HIGHEST_WEIGHT, "preference": away}])


def conflict(template: Json, pod_set_info: PodSetInfo) -> str | None:
    """Names a key that would have to take two values."""
    for field, entries in _entries(pod_set_info).items():
        values = dict((template.get(_STEERED[field]) or {}).get(field) or {})
        for key, value in entries:
            if values.setdefault(key, value) != value:
                return f"{field} {key} cannot be both {values[key]!r} and {value!r}"
    return None


def grant(kind: JobKind, manifest: Json, grants: Grants) -> dict[str, _Before]:
    originals = {}
    for role in kind.roles(manifest):
        pods, pod_set_info = grants.get(role.name, (role.pods, PodSetInfo()))
        before = _Before()
        if pods != role.pods and kind.resize:
            before.pods = role.pods
            kind.resize(manifest, role.name, pods)
        if pod_set_info != PodSetInfo():
            before.steered = steer(role.editable(), pod_set_info)
        if pod_set_info.avoided_hosts and kind.takes_affinity:
            avoid(role.template, role.editable(), pod_set_info.avoided_hosts)
        if before != _Before():
            originals[role.name] = before
    return originals


def start(kind: JobKind, manifest: Json, attempt: str, grants: Grants) -> None:
    originals = grant(kind, manifest, grants)
    annotations = descend(manifest, "metadata.annotations")
    annotations[keys.ATTEMPT] = attempt
    if originals:
        annotations[keys.BEFORE_START] = _remembered(originals)
    kind.suspending(False, manifest)


def changed_since(kind: JobKind, started: Json, submitted: Mapping[str, tuple[int, Json]]) -> str | None:
    """The annotation for a job that another has started, from the size and template that each pod set had before."""
    originals = {}
    for role in kind.roles(started):
        pods, template = submitted.get(role.name, (role.pods, role.template))
        before = _Before(pods=pods if kind.resize and pods > role.pods else None)
        for field, part in () if role.overlay else _STEERED.items():
            now, then = ((each.get(part) or {}).get(field) or None for each in (role.template, template))
            if field == "labels" and now:
                then = (then or {}) | _generated(now, kind, started["metadata"]["name"])
            if now and now != then:
                before.steered[field] = then
        if before != _Before():
            originals[role.name] = before
    return _remembered(originals) if originals else None


def _generated(labels: dict[str, str], kind: JobKind, job: str) -> dict[str, str]:
    """The API server adds them, and refuses a template without them. A Workload's pod set need not have them."""
    return {key: value for key, value in labels.items() if key in kind.local_pod_labels or value == job}


def _remembered(originals: dict[str, _Before]) -> str:
    return _ORIGINALS.dump_json(originals, exclude_defaults=True).decode()


def take_back(kind: JobKind, manifest: Json) -> None:
    annotations = manifest["metadata"].get("annotations") or {}
    annotations.pop(keys.NO_EDITS, None)
    remembered = annotations.pop(keys.BEFORE_START, None)
    try:
        originals = _ORIGINALS.validate_json(remembered) if remembered else {}
        roles = kind.roles(manifest) if originals else []
    except (ValidationError, InvalidObjectError):
        return
    for role in roles:
        before = originals.get(role.name, _Before())
        if before.pods and kind.resize:
            kind.resize(manifest, role.name, before.pods)
        editable = role.editable() if before.steered else {}
        for field in before.steered.keys() & _STEERED:
            holder = descend(editable, _STEERED[field])
            holder.pop(field, None)
            if before.steered[field]:
                holder[field] = before.steered[field]
