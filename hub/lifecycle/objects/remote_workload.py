"""The copy of a Workload that a queued worker gets, and what that worker's queue says about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Self

from hub.api import conditions, keys
from hub.api.conditions import Verdict
from hub.api.crds.conversion import STORED, convert
from hub.api.meta import Meta, new_object
from hub.api.model import Json
from hub.api.preemption_messages import says_preempting
from hub.api.resources import WORKLOADS, Key
from hub.api.text import one_line
from hub.jobs.kind import JobKind
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.jobs.remote.carried_metadata import carried
from hub.lifecycle.model.records import Demand, PriorityClass

_LONGEST_MESSAGE = 400
_MANAGERS_OWN = (keys.CLASS_VALUE, keys.JOINED, keys.ADMISSION_GATED_BY)
"""The manager's Workload can still show a gate that the job has lost, and nobody would remove it from a copy."""


class RemoteCondition(NamedTuple):
    """In the words of the worker's queue."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class RemoteWorkload:
    meta: Meta
    local_queue: str
    priority: int | None
    priority_class: PriorityClass | None
    active: bool
    has_quota: bool
    admitted_at: datetime | None
    preempting: bool
    waits_for: str
    eviction: RemoteCondition | None
    ending: RemoteCondition | None
    retries_at: datetime | None
    """A check on the worker has asked for a retry, and until then it does not compete for quota."""
    sizes: Mapping[str, int]
    growth_waits_for: str
    """What a hub on the worker says of the pods that its job asks for beyond `sizes`."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        if manifest["apiVersion"] != WORKLOADS.api_version:
            manifest = convert(manifest, STORED)
        spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
        listed = status.get("conditions") or ()
        holding = {c["type"]: c for c in listed if c["status"] == "True"}
        ends = {
            type_: RemoteCondition(
                *(one_line(holding[type_].get(field), _LONGEST_MESSAGE) for field in ("reason", "message"))
            )
            for type_ in holding.keys() & {"Evicted", "Finished"}
        }
        has_quota, admitted = "QuotaReserved" in holding, holding.get("Admitted")
        message = (conditions.find(listed, "QuotaReserved") or {}).get("message", "")
        open_checks = (
            f"admission check {check['name']} is {check['state']}: {check.get('message', '')}".rstrip(": ")
            for check in status.get("admissionChecks") or ()
            if check["state"] != "Ready"
        )
        return cls(
            meta=Meta.of(manifest),
            local_queue=spec.get("queueName", ""),
            priority=spec.get("priority"),
            priority_class=PriorityClass.of(spec.get("priorityClassRef")),
            active=spec.get("active", True),
            has_quota=has_quota,
            admitted_at=_time(admitted["lastTransitionTime"]) if admitted else None,
            preempting=not has_quota and says_preempting(message),
            waits_for=one_line(next(open_checks, message) if has_quota else message, _LONGEST_MESSAGE),
            eviction=ends.get("Evicted"),
            ending=ends.get("Finished"),
            retries_at=_retry_time(status) if holding.get("Evicted", {}).get("reason") == "AdmissionCheck" else None,
            sizes={each.get("name", "main"): each.get("count", 1) for each in spec.get("podSets") or ()},
            growth_waits_for=one_line(holding.get("WaitingToGrow", {}).get("message"), _LONGEST_MESSAGE),
        )

    @property
    def attempt(self) -> str | None:
        return self.meta.labels.get(keys.ATTEMPT)

    @property
    def is_slice(self) -> bool:
        return keys.SLICE_OF in self.meta.annotations

    @property
    def original_key(self) -> Key:
        """That of the manager's Workload. Only a later slice has another."""
        return Key(self.meta.namespace, self.meta.annotations.get(keys.SLICE_OF) or self.meta.name)

    @property
    def is_admitted(self) -> bool:
        return bool(self.admitted_at and self._stands)

    @property
    def lets_its_job_run(self) -> bool:
        """A later slice takes over the quota of the running pods before it has passed its admission checks."""
        return self.is_admitted or (self.meta.key != self.original_key and self.has_quota and self._stands)

    @property
    def _stands(self) -> bool:
        return self.active and not (self.eviction or self.ending or self.meta.deleting)

    def priority_changes(self, demand: Demand) -> Json:
        """For its spec. While it has quota, only one WorkloadPriorityClass may replace another."""
        changes: Json = {} if self.priority == demand.priority else {"priority": demand.priority}
        old, new = self.priority_class, demand.priority_class
        if new and new != old and (not self.has_quota or new.may_replace(old)):
            changes["priorityClassRef"] = new.reference()
        return changes


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _retry_time(status: Json) -> datetime:
    changes = (c["lastTransitionTime"] for c in status["conditions"] if c["type"] in ("Evicted", "Requeued"))
    return max(map(_time, filter(None, (*changes, status.get("requeueState", {}).get("requeueAt")))))


def quota_returned(status: Json, eviction: RemoteCondition, now: datetime) -> Json:
    """The changes to the status of an evicted copy that a job's controller would make once no pod is left."""
    listed = status["conditions"]
    verdicts = {
        "QuotaReserved": Verdict(False, "Pending", eviction.message),
        "Requeued": Verdict(eviction.reason in ("Preempted", "NodeFailures"), eviction.reason, eviction.message),
    }
    if conditions.find(listed, "Admitted"):
        verdicts["Admitted"] = Verdict(False, "NoReservation", "The workload has no reservation")
    for type_, verdict in verdicts.items():
        listed = conditions.with_condition(listed, type_, verdict, now)
    return {"admission": None, "conditions": listed}


def workload_copy(original: Meta, demand: Demand, kind: JobKind, remote_job: Json) -> Json:
    """Its pod sets are those of the job that will follow, or the worker would find the two out of sync."""
    roles = (role._replace(template=kind.in_a_workload(role.template)) for role in kind.roles(remote_job))
    pod_sets = [PodSetSpec.of_role(role).to_json(kind.rank_label) for role in roles]
    for pod_set in pod_sets:
        if pod_set.get("minCount") == pod_set["count"]:
            del pod_set["minCount"]
        _drop_repeated_variables(pod_set["template"]["spec"])
    spec = {
        "queueName": demand.local_queue,
        "podSets": pod_sets,
        "priority": demand.priority,
        "priorityClassRef": demand.priority_class and demand.priority_class.reference(),
        "maximumExecutionTimeSeconds": demand.max_seconds,
    }
    copy = new_object(WORKLOADS, original.name, original.namespace)
    # With the job's UID, the worker would finish the copy as one whose owner is gone.
    labels = {key: value for key, value in carried(original.labels).items() if key != keys.JOB_UID}
    annotations = {key: value for key, value in carried(original.annotations).items() if key not in _MANAGERS_OWN}
    ours = {key: remote_job["metadata"]["labels"][key] for key in (keys.ORIGIN, keys.ATTEMPT)}
    copy["metadata"] |= {"labels": labels | ours, "annotations": annotations}
    return copy | {"spec": {field: value for field, value in spec.items() if value is not None}}


def _drop_repeated_variables(pod_spec: Json) -> None:
    """A Job may repeat a name, and the last value counts. Kueue's Workload may not."""
    for container in (*(pod_spec.get("initContainers") or ()), *pod_spec["containers"]):
        if variables := container.get("env"):
            container["env"] = list({v["name"]: v for v in variables}.values())
