"""A Workload object on a cluster, as the hub sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import orjson

from hub.api import conditions, keys, quantity
from hub.api.encoding import encode
from hub.api.meta import Meta, other_owners
from hub.api.model import Json
from hub.api.resources import PODS
from hub.api.text import one_line
from hub.api.validation.workload import without_topology
from hub.jobs.kind import Activity, JobKind, Result
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.jobs.registry import JobKinds
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import AssignedPodSet, PriorityClass, Reservation
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.topology_pod import RankLabels


def attempt_in(check: Json) -> str | None:
    """The attempt's id is a label that the MultiKueue check adds to the pods, so it needs no new field."""
    attempts = (update.get("labels", {}).get(keys.ATTEMPT) for update in check.get("podSetUpdates", ()))
    return next(filter(None, attempts), None)


def has_failed(check: Json) -> bool:
    return check.get("state") in ("Retry", "Rejected")


def admission_of(reservation: Reservation) -> Json:
    assignments = [_assignment(assignment) for assignment in reservation.assignments]
    return {"clusterQueue": reservation.cluster_queue, "podSetAssignments": assignments}


def _assignment(assignment: AssignedPodSet) -> Json:
    return {
        "name": assignment.pod_set,
        "count": assignment.count,
        "flavors": {charge.resource: charge.flavor for charge in assignment.charges},
        "resourceUsage": {c.resource: quantity.text(c.resource, c.amount) for c in assignment.charges},
    }


def _kind_of_job(meta: Meta, kinds: JobKinds) -> JobKind | None:
    """The Workload of a group has some of its Pods as owners, and none as its controller."""
    owner = meta.controller
    is_for_pods = (owner.api_version, owner.kind) == ("v1", PODS.kind) if owner else keys.GROUP_UID in meta.annotations
    return kinds.get(PODS.kind) if is_for_pods else kinds.of(owner)


@dataclass(frozen=True, slots=True)
class Evicted:
    """The condition of that name, while it is True."""

    reason: str
    message: str
    at: datetime
    is_acknowledged: bool
    """Requeued is False. The hub writes that with each eviction of its own, and with one that it has taken over."""

    @classmethod
    def of(cls, listed: Sequence[Json]) -> "Evicted | None":
        found = conditions.find(listed, "Evicted")
        if found is None or found["status"] != "True":
            return None
        requeued, at = conditions.find(listed, "Requeued"), datetime.fromisoformat(found["lastTransitionTime"])
        return cls(found["reason"], found["message"], at, requeued is not None and requeued["status"] == "False")


@dataclass(frozen=True, slots=True)
class WorkloadObject:
    meta: Meta
    job_kind: str | None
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
    checks: tuple[str, ...]
    has_verdicts: bool
    """Another controller's check is not Pending."""
    has_failed_check: bool
    nominated: tuple[str, ...]
    deactivation: Cause | None
    """Another controller asks for it to be deactivated."""
    evicted: Evicted | None
    result: Result | None
    other_owners: tuple[Json, ...]
    encoded_status: bytes
    fault: str | None = None
    """Why only its metadata could be read."""
    rank_labels: tuple[tuple[str, RankLabels], ...] = ()
    """By pod set."""

    @classmethod
    def of(cls, manifest: Json, kinds: JobKinds) -> Self:
        meta = Meta.of(manifest)
        kind = _kind_of_job(meta, kinds)
        spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
        finished = conditions.find(status.get("conditions", ()), "Finished")
        checks = status.get("admissionChecks", ())
        target = conditions.find(status.get("conditions", ()), "DeactivationTarget")
        return cls(
            meta=meta,
            job_kind=kind.name if kind else None,
            local_queue=spec.get("queueName", ""),
            priority=spec.get("priority"),
            priority_class=PriorityClass.of(spec.get("priorityClassRef")),
            active=spec.get("active", True),
            pod_sets=tuple(map(PodSetSpec.of_workload, spec.get("podSets", ()))),
            max_seconds=spec.get("maximumExecutionTimeSeconds"),
            has_admission="admission" in status,
            cluster_queue=status.get("admission", {}).get("clusterQueue"),
            worker=status.get("clusterName"),
            attempt=next(filter(None, map(attempt_in, checks)), None),
            checks=tuple(check.get("name", "") for check in checks),
            has_verdicts=any(check.get("state") != "Pending" and not attempt_in(check) for check in checks),
            has_failed_check=any(map(has_failed, checks)),
            nominated=tuple(status.get("nominatedClusterNames") or ()),
            deactivation=(
                Cause(Reason.deactivated_due_to(target["reason"]), target["message"])
                if target and target["status"] == "True"
                else None
            ),
            evicted=Evicted.of(status.get("conditions", ())),
            result=(
                Result(finished["reason"] == "Succeeded", finished["message"])
                if finished and finished["status"] == "True"
                else None
            ),
            other_owners=other_owners(manifest),
            encoded_status=encode(status),
            rank_labels=tuple(
                (each["name"], RankLabels.of(each["topologyRequest"]))
                for each in spec.get("podSets", ())
                if "topologyRequest" in each
            ),
        )

    def status(self) -> Json:
        status: Json = orjson.loads(self.encoded_status)
        return status

    @property
    def job_uid(self) -> str | None:
        """None for a Workload that is not for a job of a kind that the hub knows."""
        owner = self.meta.controller
        if owner is None and self.job_kind:
            return self.meta.annotations[keys.GROUP_UID]
        if owner is None:
            # Deleting a job with --cascade=orphan removes the owner and leaves the label, which anyone may also set.
            was_a_jobs = self.held or keys.JOINED in self.meta.annotations
            return self.meta.labels.get(keys.JOB_UID) if was_a_jobs else None
        return owner.uid if self.job_kind else None

    @property
    def source_uid(self) -> str:
        return self.job_uid or self.meta.uid

    def shows(self, workload: Workload) -> bool:
        """Whether its admission is the workload's present reservation, and not an earlier one."""
        reservation, attempt = workload.reservation, workload.live_attempt
        if not (self.has_admission and reservation):
            return False
        if not workload.job_kind:
            return True  # It may be someone else's, in their spelling. An earlier one is always cleared first.
        if self.attempt:
            return attempt is not None and attempt.id == self.attempt
        if reservation.was_resized:
            return True  # Its job was not started before this showed its admission.
        shown, wanted = self.status()["admission"], admission_of(reservation)
        return bool(shown == wanted or without_topology(shown) == without_topology(wanted))

    @property
    def has_new_eviction(self) -> bool:
        """Another controller has evicted the admission that it shows, and the hub has not answered yet."""
        return bool(self.has_admission and self.evicted and not self.evicted.is_acknowledged)

    def eviction_of(self, workload: Workload, now: datetime) -> Cause | None:
        """Another controller's eviction of the workload's present reservation, which its record lacks."""
        evicted, reservation = self.evicted, workload.reservation
        if evicted is None or reservation is None or workload.eviction:
            return None
        if self.has_admission:
            applies = self.has_new_eviction and self.shows(workload)
        else:
            # Its owner has cleared the admission already, so only the time tells this eviction from an earlier one.
            applies = not workload.job_kind and reservation.reserved_at < evicted.at <= now
        message = one_line(f"Another controller evicted it as {evicted.reason}: {evicted.message}")
        return Cause(Reason.EVICTED_ON_MANAGER, message) if applies else None

    @property
    def has_foreign_owner(self) -> bool:
        """Another project's controller runs its pods."""
        return self.job_kind is None and bool(self.meta.controller or self.other_owners)

    def counts_evictions_of(self, workload: Workload) -> bool:
        """Whether the hub has written its status since the workload's latest eviction."""
        shown = self.status().get("schedulingStats", {}).get("evictions", ())
        return bool(sum(entry["count"] for entry in shown) >= sum(workload.evictions.values()))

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
