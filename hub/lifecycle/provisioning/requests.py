"""What to ask an autoscaler for on behalf of a Workload, and what its answer means for the Workload's check."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import orjson

from hub.api import conditions, keys
from hub.api.meta import Meta, new_object, owned_by
from hub.api.model import Json
from hub.api.resources import POD_TEMPLATES, WORKLOADS, Resource
from hub.api.v1beta2.checks import ProvisioningRequestConfigSpec
from hub.api.validation.workload import meaning
from hub.jobs.pods.constraints import Constraints, PodSetInfo, for_devices
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.jobs.pods.requests import pod_requests, rounded
from hub.jobs.start import steer
from hub.lifecycle.objects.workload_object import WorkloadObject

_LONGEST_NAME = 247
_AUTOSCALER = "autoscaling.x-k8s.io"
_SCHEDULING_FIELDS = ("resources", "nodeSelector", "tolerations", "affinity", "resourceClaims")


@dataclass(frozen=True, slots=True)
class Request:
    """A ProvisioningRequest."""

    meta: Meta
    owners: Mapping[str, str]
    """UIDs by name."""
    provisioning_class: str
    parameters: Mapping[str, str]
    conditions: Sequence[Json]
    details: Mapping[str, str]

    @classmethod
    def of(cls, manifest: Json) -> Self:
        spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
        return cls(
            Meta.of(manifest),
            {owner["name"]: owner["uid"] for owner in manifest["metadata"].get("ownerReferences") or ()},
            spec.get("provisioningClassName", ""),
            spec.get("parameters") or {},
            status.get("conditions") or (),
            status.get("provisioningClassDetails") or {},
        )

    def said(self, type_: str) -> str | None:
        """The condition's message, if it is True."""
        found = conditions.find(self.conditions, type_)
        return found.get("message", "") if found and found["status"] == "True" else None


@dataclass(frozen=True, slots=True)
class Pods:
    name: str
    count: int
    template: Json


@dataclass(frozen=True)
class DesiredRequest:
    """The request that one check of one Workload needs now."""

    workload: WorkloadObject
    check: Json
    config: ProvisioningRequestConfigSpec
    flavors: Mapping[str, PodSetInfo]

    @property
    def attempt(self) -> int:
        return int(self.check.get("retryCount", 0)) + 1

    @property
    def name(self) -> str:
        return _shortened(f"{self.workload.meta.name}-{self.check['name']}-{self.attempt}")

    @property
    def parameters(self) -> dict[str, str]:
        annotations, prefix = self.workload.meta.annotations, keys.PROVISIONING_PREFIX
        own = {key.removeprefix(prefix): value for key, value in annotations.items() if key.startswith(prefix)}
        return (self.config.parameters or {}) | own

    @property
    def is_admitted(self) -> bool:
        return conditions.is_true(self.workload.status().get("conditions", ()), "Admitted")

    @property
    def reservation(self) -> str:
        """Tells this reservation from an earlier one, whose request may have had the same name."""
        status = self.workload.status()
        since = (conditions.find(status.get("conditions", ()), "QuotaReserved") or {}).get("lastTransitionTime")
        given = [
            (a.get("count"), sorted(a.get("flavors", {}).items()))
            for a in status["admission"].get("podSetAssignments", ())
        ]
        return hashlib.sha256(orjson.dumps([since, given])).hexdigest()[:16]

    def is_met_by(self, request: Request) -> bool:
        if request.meta.annotations.get(keys.RESERVATION, self.reservation) != self.reservation:
            return False
        asked = (self.name, self.config.provisioning_class_name, self.parameters)
        return (request.meta.name, request.provisioning_class, request.parameters) == asked

    def made(self, template: Meta) -> bool:
        """Whether a PodTemplate is from an earlier try at this very request."""
        owner = template.controller
        ours = owner and (
            owner.uid == self.workload.meta.uid or (owner.kind, owner.name) == ("ProvisioningRequest", self.name)
        )
        return bool(ours and template.labels.get(keys.MANAGED) == "true")

    def pod_sets(self) -> list[Pods]:
        assignments = {a["name"]: a for a in self.workload.status()["admission"].get("podSetAssignments", ())}
        merged: dict[bytes, Pods] = {}
        for spec in self.workload.pod_sets:
            assignment = assignments.get(spec.name, {})
            if (count := assignment.get("count", spec.count)) and self._is_managed(spec):
                template = self._template(spec, assignment)
                first = merged.get(group_key := self._group_key(spec.name, template), Pods(spec.name, 0, template))
                merged[group_key] = Pods(first.name, first.count + count, first.template)
        return list(merged.values())

    def templates(self) -> list[Json]:
        return [self._owned(POD_TEMPLATES, self._template_name(p), template=p.template) for p in self.pod_sets()]

    def request(self, resource: Resource) -> Json:
        pod_sets = [{"podTemplateRef": {"name": self._template_name(p)}, "count": p.count} for p in self.pod_sets()]
        spec = {"provisioningClassName": self.config.provisioning_class_name, "podSets": pod_sets}
        return self._owned(
            resource, self.name, spec=spec | ({"parameters": self.parameters} if self.parameters else {})
        )

    def verdict(self, request: Request) -> Json | None:
        """The fields of the check's next state, or None to leave it."""
        if (why := request.said("Failed")) is not None:
            return self._after_failure("failure", why)
        if (why := request.said("CapacityRevoked")) is not None:
            return {"state": "Rejected", "message": why or "The capacity was revoked"}
        if (why := request.said("BookingExpired")) is not None:
            return None if self.is_admitted else self._after_failure("booking expired", why)
        if (why := request.said("Provisioned")) is not None:
            ready = {"state": "Ready", "message": why, "podSetUpdates": self._updates(request)}
            return None if self.check["state"] == "Ready" else ready
        progress = conditions.find(request.conditions, "Provisioned") if request.said("Accepted") is not None else None
        return {"state": "Pending", "message": (progress or {}).get("message", "")}

    def _after_failure(self, what: str, why: str) -> Json:
        strategy = self.config.retry_strategy
        if self.attempt > strategy.backoff_limit_count:
            return {"state": "Rejected", "message": why}
        seconds = min(strategy.backoff_base_seconds * 2 ** min(self.attempt - 1, 32), strategy.backoff_max_seconds)
        return {"state": "Retry", "message": f"Retrying after {what}: {why}", "requeueAfterSeconds": max(0, seconds)}

    def _updates(self, request: Request) -> list[Json]:
        annotations = {
            f"{_AUTOSCALER}/consume-provisioning-request": request.meta.name,
            f"{_AUTOSCALER}/provisioning-class-name": request.provisioning_class,
        }
        selector = {
            entry.key: request.details[entry.value_from_provisioning_class_detail]
            for entry in (self.config.pod_set_updates and self.config.pod_set_updates.node_selector) or ()
            if entry.value_from_provisioning_class_detail in request.details
        }
        update: Json = {"annotations": annotations} | ({"nodeSelector": selector} if selector else {})
        return [{"name": pods.name} | update for pods in self.pod_sets()]

    def _is_managed(self, spec: PodSetSpec) -> bool:
        if not (managed := self.config.managed_resources):
            return True
        blocks = (
            (c.get("resources") or {}).get(b) or {} for c in _containers(spec.pod_spec) for b in ("requests", "limits")
        )
        return any(resource in block for block in blocks for resource in managed)

    def _template(self, spec: PodSetSpec, assignment: Json) -> Json:
        template: Json = orjson.loads(spec.template)
        for flavor in sorted(set(assignment.get("flavors", {}).values())):
            steer(template, self.flavors.get(flavor, PodSetInfo()))
        requests, own = rounded(pod_requests(template["spec"])), Constraints.of(template["spec"]).tolerations
        steer(template, for_devices(requests, own))
        for resources in (container.get("resources") or {} for container in _containers(template["spec"])):
            if limits := resources.get("limits"):
                resources["requests"] = limits | (resources.get("requests") or {})
        return template

    def _group_key(self, name: str, template: Json) -> bytes:
        """Equal for pod sets that are asked for as one."""
        spec, compared = template["spec"], object()
        match self.config.pod_set_merge_policy:
            case "IdenticalPodTemplates":
                compared = template
            case "IdenticalWorkloadSchedulingRequirements":
                compared = {field: spec.get(field) for field in _SCHEDULING_FIELDS} | {
                    group: [{"requests": (c.get("resources") or {}).get("requests")} for c in spec.get(group) or ()]
                    for group in ("containers", "initContainers")
                }
            case None:
                compared = name
        return orjson.dumps(meaning(compared), default=str, option=orjson.OPT_SORT_KEYS)

    def _template_name(self, pods: Pods) -> str:
        return _shortened(f"ppt-{self.name}-{pods.name}")

    def _owned(self, resource: Resource, name: str, **fields: object) -> Json:
        manifest = new_object(resource, name, self.workload.meta.namespace, **fields)
        manifest["metadata"] |= {
            "labels": {keys.MANAGED: "true"},
            "annotations": {keys.RESERVATION: self.reservation},
            "ownerReferences": [owned_by(WORKLOADS, self.workload.meta)],
        }
        return manifest


def _containers(pod_spec: Json) -> list[Json]:
    return [*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ())]


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    digest = hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()
    return f"{name[:_LONGEST_NAME].rstrip('.')}-{digest[:5]}"
