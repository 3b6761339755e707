"""The devices that a pod asks for through ResourceClaimTemplates, as one more resource for each DeviceClass.

A claim is counted only if its template bounds what the pod can get. Any other is refused, since it would run outside
the quota.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from hub.api.model import Json
from hub.config import ResourceRules
from hub.errors import InvalidObjectError
from hub.jobs import limits

_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
"""Kubernetes' own way to name a class as a resource."""
_SETTING = "resources.deviceClassMappings"


def resource_of(device_class: str) -> str:
    return _CLASS_PREFIX + device_class


def class_of(resource: str) -> str | None:
    return resource.removeprefix(_CLASS_PREFIX) if resource.startswith(_CLASS_PREFIX) else None


def expressions_of(holder: Json) -> tuple[str, ...]:
    """The selectors of a request, or of a DeviceClass's spec."""
    return tuple(selector["cel"]["expression"] for selector in holder.get("selectors") or () if selector.get("cel"))


class Alternative(NamedTuple):
    devices: int
    selectors: tuple[str, ...]


class DeviceRequest(NamedTuple):
    name: str
    device_class: str
    alternatives: tuple[Alternative, ...]
    """One, unless it is `firstAvailable`."""


@dataclass(frozen=True, slots=True)
class ClaimTemplate:
    requests: tuple[DeviceRequest, ...] = ()
    fault: str | None = None
    """Why it cannot be counted."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        requests = (manifest["spec"]["spec"].get("devices") or {}).get("requests")
        if not requests:
            return cls(fault="it asks for no device")
        try:
            return cls(tuple(map(_request, requests)))
        except InvalidObjectError as error:
            return cls(fault=str(error))

    def most(self) -> Counter[str]:
        """The most devices that one claim can get, by class."""
        counts = Counter[str]()
        for request in self.requests:
            counts[request.device_class] += max(alternative.devices for alternative in request.alternatives)
        return counts


def _request(request: Json) -> DeviceRequest:
    name = request["name"]
    options = [request["exactly"]] if request.get("exactly") else request.get("firstAvailable")
    if not options:
        raise InvalidObjectError(f"request {name} has neither exactly nor firstAvailable")
    for option in options:
        if option.get("adminAccess"):
            raise InvalidObjectError(f"request {name} has adminAccess, which reaches devices that others hold")
        if (mode := option.get("allocationMode") or "ExactCount") != "ExactCount":
            raise InvalidObjectError(f"request {name} has allocationMode {mode}; ask for an exact count")
    device_class, *others = sorted({option["deviceClassName"] for option in options})
    if others:
        raise InvalidObjectError(f"request {name} has firstAvailable with several DeviceClasses; keep to one")
    alternatives = (Alternative(option.get("count") or 1, expressions_of(option)) for option in options)
    return DeviceRequest(name, device_class, tuple(alternatives))


def templates_named_in(pod_spec: Json) -> Iterator[str]:
    """Once for each claim."""
    claims = pod_spec.get("resourceClaims") or ()
    return filter(None, (claim.get("resourceClaimTemplateName") for claim in claims))


@dataclass(frozen=True)
class ClaimTemplates:
    """Those of one namespace on the manager."""

    by_name: Mapping[str, ClaimTemplate] = field(default_factory=dict)
    unreadable: str | None = None
    """Why one that is not here may exist all the same."""

    def devices(self, pod_spec: Json, rules: ResourceRules) -> Counter[str]:
        """What one pod claims, by resource. Its containers share a claim, so they do not matter."""
        claims, devices = pod_spec.get("resourceClaims") or (), Counter[str]()
        limits.at_most(len(claims), limits.MOST_NAMED_OBJECTS, "resource claims in a pod")
        if any(claim.get("resourceClaimName") for claim in claims):
            raise InvalidObjectError(
                "a pod names a ResourceClaim, which other pods can share, so no quota can be charged for it; "
                "use resourceClaimTemplateName"
            )
        for name in templates_named_in(pod_spec):
            for device_class, count in self._counted(name, rules).most().items():
                _check_mapped(name, device_class, rules)
                devices[resource_of(device_class)] += count
        return devices

    def _counted(self, name: str, rules: ResourceRules) -> ClaimTemplate:
        limits.at_most(len(name), limits.LONGEST_NAME, "characters in the name of a ResourceClaimTemplate")
        subject = f"ResourceClaimTemplate {name}"
        if not rules.device_class_mappings:
            raise InvalidObjectError(f"{subject} cannot be charged to quota until an admin sets {_SETTING}")
        if (template := self.by_name.get(name)) is None:
            lack = f"cannot be read on the manager: {self.unreadable}" if self.unreadable else "doesn't exist"
            raise InvalidObjectError(f"{subject} {lack}")
        if template.fault:
            raise InvalidObjectError(f"{subject} cannot be charged to quota: {template.fault}")
        return template


def _check_mapped(template: str, device_class: str, rules: ResourceRules) -> None:
    if device_class in rules.device_quotas:
        return
    has_sources = any(device_class in mapping.device_class_names for mapping in rules.device_class_mappings)
    why = f"has sources in {_SETTING}, which the hub does not support" if has_sources else f"is not in {_SETTING}"
    raise InvalidObjectError(f"ResourceClaimTemplate {template} asks for DeviceClass {device_class}, which {why}")


def excess(there: ClaimTemplate, charged: ClaimTemplate) -> str | None:
    """How a worker's template could get more than the manager's, by which the job is charged."""
    if there.fault:
        return f"cannot be charged to quota: {there.fault}"
    wanted, allowed = there.most(), charged.most()
    for device_class in sorted(wanted - allowed):
        counts = f"{wanted[device_class]} of DeviceClass {device_class}, and the manager's for {allowed[device_class]}"
        return f"asks for {counts}"
    return None
