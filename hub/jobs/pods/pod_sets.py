"""Pod sets: as a job writes them, and as the scheduler needs them."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary, WeakValueDictionary

import orjson
from pydantic import TypeAdapter, ValidationError

from hub.api.encoding import encode
from hub.api.model import Json
from hub.errors import InvalidObjectError
from hub.jobs import limits
from hub.jobs.kind import Role
from hub.jobs.pods import topology
from hub.jobs.pods.constraints import Constraints, PodSetInfo, has_host_port, needs_scheduler, repels_itself
from hub.jobs.pods.request_rules import RequestRules
from hub.jobs.pods.requests import rounded
from hub.jobs.pods.topology import TopologyRequest


@dataclass(frozen=True, slots=True, weakref_slot=True)
class PodSetSpec:
    """The template stays opaque, and as bytes it costs a tenth of the memory."""

    name: str
    count: int
    template: bytes
    min_count: int | None = None
    topology_request: bytes = b""
    """A Workload's, if its template has no annotations that ask for a topology."""

    @classmethod
    def of(cls, name: str, count: int, template: Json, min_count: int | None = None) -> Self:
        metadata = template.get("metadata")
        kept = {field: value for field, value in metadata.items() if value} if isinstance(metadata, dict) else {}
        try:
            return cls(name, count, encode(template | {"metadata": kept}), min_count)
        except orjson.JSONEncodeError:
            return cls(name, count, encode({"spec": "nested too deeply"}), min_count)

    @classmethod
    def of_role(cls, role: Role) -> Self:
        return cls.of(role.name, role.pods, role.template, role.fewest_pods)

    @classmethod
    def of_workload(cls, pod_set: Json) -> Self:
        spec = cls.of(pod_set["name"], pod_set["count"], pod_set["template"], pod_set.get("minCount"))
        request = pod_set.get("topologyRequest")
        if not request or request.keys() <= topology.RANK_FIELDS or topology.PREFIX.encode() in spec.template:
            return spec
        return replace(spec, topology_request=encode(request))

    def to_json(self, rank_label: str | None) -> Json:
        template, request = orjson.loads(self.template), {}
        with suppress(InvalidObjectError):  # `measure` reports it, and makes the workload inadmissible.
            request = topology.request_of(template)
        request |= {"podIndexLabel": rank_label} if request and rank_label else {}
        optional = {"minCount": self.min_count, "topologyRequest": request}
        given = {field: value for field, value in optional.items() if value}
        return {"name": self.name, "count": self.count, "template": template, **given}

    @property
    def pod_spec(self) -> Json:
        spec = orjson.loads(self.template).get("spec") or {}
        if not isinstance(spec, dict):
            raise InvalidObjectError(f"the template of pod set {self.name} has no pod spec")
        return spec


@dataclass(frozen=True, slots=True, weakref_slot=True)
class PodSet:
    name: str
    count: int
    requests: tuple[tuple[str, int], ...]
    """What one pod takes of a node, in thousandths."""
    charges: tuple[tuple[str, int], ...]
    """What one pod takes of the quota."""
    constraints: Constraints = Constraints()
    min_count: int | None = None
    topology: TopologyRequest | None = None
    one_per_node: bool = False
    runtime_class: str = ""
    by_runtime_class: PodSetInfo = PodSetInfo()
    """What the manager's class of that name adds. It chooses flavors, and stands in for a worker's own."""
    preempts_below: int = 0
    """Other people's pods with a lower priority take no room from it."""
    needs_scheduler: bool = False
    """Unless it asks for a topology, the hub does not choose its nodes."""


_CONSTRAINTS = TypeAdapter(Constraints)
# Weak, so that nothing is kept of a job that has gone, however large it was.
_BY_SPEC = WeakKeyDictionary[PodSetSpec, tuple[RequestRules, PodSet]]()
_BY_OUTLINE = WeakValueDictionary[tuple[object, ...], PodSet]()


def size_of(specs: Iterable[PodSetSpec]) -> int:
    return sum(len(spec.template) for spec in specs)


def measure(spec: PodSetSpec, rules: RequestRules) -> PodSet:
    if (known := _BY_SPEC.get(spec)) and known[0] is rules:
        return known[1]
    outline = _in_outline(spec)
    digest = hashlib.sha256(outline.template + outline.topology_request).digest()
    group_key = (rules, spec.name, spec.count, spec.min_count, digest)
    pod_set = _BY_OUTLINE.get(group_key) or _BY_OUTLINE.setdefault(group_key, _measured(outline, rules))
    _BY_SPEC[spec] = (rules, pod_set)
    return pod_set


def _in_outline(spec: PodSetSpec) -> PodSetSpec:
    """Without what makes the jobs of a sweep differ, so that they are measured once and share the result."""
    template = orjson.loads(spec.template)
    with suppress(AttributeError, KeyError, TypeError):
        pod = template["spec"]
        for container in pod["containers"]:
            for field in ("args", "command", "env"):
                container.pop(field, None)
        if "affinity" not in pod:
            template["metadata"].pop("labels", None)
    return replace(spec, template=orjson.dumps(template))


def _measured(spec: PodSetSpec, rules: RequestRules) -> PodSet:
    try:
        pod_spec = spec.pod_spec
        limits.check_pod(pod_spec)
        # The way through JSON checks the types, so that the record can be read again.
        constraints = _CONSTRAINTS.validate_json(orjson.dumps(Constraints.of(pod_spec)))
        requests = rules.requests(pod_spec)
        template = orjson.loads(spec.template)
        asked = orjson.loads(spec.topology_request) if spec.topology_request else topology.request_of(template)
        amounts = rounded(requests), rounded(rules.charges(requests))
        runtime_class = str(pod_spec.get("runtimeClassName") or "")
        limits.at_most(len(runtime_class), limits.LONGEST_NAME, "characters in the name of a RuntimeClass")
        return PodSet(
            spec.name,
            spec.count,
            *amounts,
            constraints,
            spec.min_count,
            TopologyRequest.of(asked),
            repels_itself(template) or has_host_port(pod_spec),
            runtime_class,
            rules.scheduling.get(runtime_class, PodSetInfo()),
            rules.preempts_below(pod_spec),
            needs_scheduler(pod_spec),
        )
    except (AttributeError, KeyError, TypeError, ValidationError):
        # A Workload's template is opaque to the API server, so it can hold anything.
        raise InvalidObjectError(f"the template of pod set {spec.name} is not a valid pod template") from None
