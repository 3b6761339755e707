"""A Workload object on a cluster, as the hub sees it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import orjson

from hub.api import conditions, keys
from hub.api.encoding import encode
from hub.api.meta import Meta
from hub.api.model import Json
from hub.jobs.kind import Activity, Result
from hub.jobs.pod_sets import PodSetSpec
from hub.jobs.registry import kind_of
from hub.lifecycle.records import PriorityClass


def attempt_in(status: Json) -> str | None:
    """The attempt's id is a label that the MultiKueue check adds to the pods, so it needs no new field."""
    attempts = (
        update.get("labels", {}).get(keys.ATTEMPT)
        for check in status.get("admissionChecks", ())
        for update in check.get("podSetUpdates", ())
    )
    return next(filter(None, attempts), None)


@dataclass(frozen=True, slots=True)
class WorkloadObject:
    meta: Meta
    local_queue: str
    priority: int | None
    priority_class: PriorityClass | None
    active: bool
    pod_sets: tuple[PodSetSpec, ...]
    max_seconds: int | None
    has_admission: bool
    cluster_queue: str | None
    worker: str | None
    attempt: str | None
    result: Result | None
    encoded_status: bytes

    @classmethod
    def of(cls, manifest: Json) -> Self:
        spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
        reference = spec.get("priorityClassRef")
        finished = conditions.find(status.get("conditions", ()), "Finished")
        return cls(
            meta=Meta.of(manifest),
            local_queue=spec.get("queueName", ""),
            priority=spec.get("priority"),
            priority_class=PriorityClass(reference["kind"], reference["name"]) if reference else None,
            active=spec.get("active", True),
            pod_sets=tuple(
                PodSetSpec.of(p["name"], p["count"], p["template"], p.get("minCount")) for p in spec.get("podSets", ())
            ),
            max_seconds=spec.get("maximumExecutionTimeSeconds"),
            has_admission="admission" in status,
            cluster_queue=status.get("admission", {}).get("clusterQueue"),
            worker=status.get("clusterName"),
            attempt=attempt_in(status),
            result=(
                Result(finished["reason"] == "Succeeded", finished["message"])
                if finished and finished["status"] == "True"
                else None
            ),
            encoded_status=encode(status),
        )

    def status(self) -> Json:
        status: Json = orjson.loads(self.encoded_status)
        return status

    @property
    def job_uid(self) -> str | None:
        """None for a Workload that is not for a job of a kind that the hub knows."""
        owner = self.meta.controller
        if owner is None:
            # Deleting a job with --cascade=orphan removes the owner and leaves the label.
            return self.meta.labels.get(keys.JOB_UID)
        return owner.uid if kind_of(owner) else None

    @property
    def source_uid(self) -> str:
        return self.job_uid or self.meta.uid

    def activity(self) -> Activity:
        """As the controller of a Workload without a job reports it."""
        status = self.status()
        reclaimable = tuple((entry["name"], entry["count"]) for entry in status.get("reclaimablePods", ()))
        return Activity(0, conditions.is_true(status.get("conditions", ()), "PodsReady"), reclaimable)

    def finished_at(self) -> datetime | None:
        finished = conditions.find(self.status().get("conditions", ()), "Finished")
        return datetime.fromisoformat(finished["lastTransitionTime"]) if finished and self.result else None

    def predates(self, class_value: int | None) -> bool:
        """Whether its WorkloadPriorityClass has been given `class_value` since the hub set the priority."""
        recorded = self.meta.annotations.get(keys.CLASS_VALUE)
        return None not in (recorded, class_value) and recorded != str(class_value)

    @property
    def held(self) -> bool:
        return keys.IN_USE in self.meta.finalizers
