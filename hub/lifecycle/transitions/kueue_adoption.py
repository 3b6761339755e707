"""Marking the work that Kueue started as attempts, which the hub then adopts as it would after losing its database.

The id of such an attempt follows from the worker and the Workload. So the manager and the worker can be marked
apart and in any order, and what Kueue left on any other worker belongs to no attempt, and is collected.
"""

import uuid
from contextlib import suppress
from typing import NamedTuple, Self

import orjson

from hub.api import keys
from hub.api.meta import controller_of, key_of
from hub.api.model import Json
from hub.api.resources import Key
from hub.errors import ConfigError, InvalidObjectError, RivalError
from hub.jobs.job import Job, prebuilt_name
from hub.jobs.registry import JobKinds
from hub.jobs.start import changed_since
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.objects.workload_object import WorkloadObject

DEFAULT_ORIGIN = "multikueue"
"""Kueue's."""
UNSTAMPED = f"{keys.HUB}/unstamped"
"""An annotation in memory only, on what is read as stamped although the worker does not have it so."""


def attempt_id(worker: str, workload: Key) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{keys.MULTIKUEUE}/{worker}/{workload}"))


def origin_to_keep(kueue: Json | None, configured: str | None) -> str:
    """From Kueue's configuration, if that is at hand. Under another origin the hub would not see its jobs."""
    section = (kueue or {}).get("multiKueue")
    kept = str((section.get("origin") if isinstance(section, dict) else None) or DEFAULT_ORIGIN)
    if kueue is not None and configured not in (None, kept):
        raise ConfigError(f"multiKueue.origin is {configured!r}, but Kueue's is {kept!r}; adoption must keep Kueue's")
    return configured or kept


class Unfinished(NamedTuple):
    """A Workload on the manager, and its job if that is of a kind that the hub queues."""

    seen: WorkloadObject
    job: Job | None

    @property
    def place(self) -> str | None:
        """Where Kueue has started it. None if it waits, or is an attempt already."""
        seen, job = self
        if job is None or not seen.has_admission:
            return None
        if seen.worker:
            return None if seen.attempt else seen.worker
        runs_here = not (job.suspended or job.running_attempt or job.managed_by == keys.MULTIKUEUE)
        return MANAGER if runs_here else None

    @property
    def hindrance(self) -> str | None:
        """Why adopting it would start it a second time."""
        seen, job = self
        if job is None or self.place is None:
            return None
        if job.workload_key != seen.meta.key:
            return f"the hub would name its Workload {job.workload_key.name}"
        if seen.worker and job.managed_by != keys.MULTIKUEUE:
            return f"its job lacks managedBy: {keys.MULTIKUEUE}"
        return None


def job_stamp(job: Job, seen: WorkloadObject, attempt: str) -> Json:
    """For the manager's job. Its Workload still has the pod sets as they were before Kueue steered them."""
    annotations: Json = {keys.ATTEMPT: attempt}
    submitted = {pod_set.name: (pod_set.count, orjson.loads(pod_set.template)) for pod_set in seen.pod_sets}
    with suppress(InvalidObjectError):
        annotations[keys.BEFORE_START] = changed_since(job.kind, job.manifest(), submitted)
    return {"metadata": {"annotations": annotations}}


def stamped_status(seen: WorkloadObject, multikueue_checks: set[str], attempt: str) -> Json:
    status = seen.status()
    checks = [check for check in status.get("admissionChecks", ()) if check["name"] in multikueue_checks]
    if not checks:
        raise RivalError(f"the AdmissionCheck through which Kueue sent {seen.meta.key} is gone; create it again")
    checks[0]["podSetUpdates"] = [{"name": each.name, "labels": {keys.ATTEMPT: attempt}} for each in seen.pod_sets]
    return status


def remote_stamp(attempt: str, *, is_job: bool) -> Json:
    """A job also loses its time to live, or it could be gone before the hub has its result."""
    labels = {"labels": {keys.ATTEMPT: attempt}}
    if not is_job:
        return {"metadata": labels}
    return {"metadata": labels | {"annotations": {keys.RELEASED: "true"}}, "spec": {"ttlSecondsAfterFinished": None}}


class Leftover(NamedTuple):
    """A job or a Workload that Kueue made on a worker."""

    workload: Key
    has_job: bool

    @classmethod
    def of(cls, manifest: Json, kinds: JobKinds, *, is_job: bool) -> Self | None:
        """None if it is of an attempt, or of a kind that the hub does not queue."""
        metadata, key = manifest["metadata"], key_of(manifest)
        labels, annotations = (metadata.get(field) or {} for field in ("labels", "annotations"))
        if keys.ATTEMPT in labels:
            return None
        if is_job:
            name = prebuilt_name(labels, annotations)
            return cls(Key(key.namespace, name), True) if name else None
        is_owned = bool(metadata.get("ownerReferences"))
        return None if is_owned and not kinds.of(controller_of(manifest)) else cls(key, is_owned)

    def attempt(self, worker: str, seen: WorkloadObject | None) -> str:
        """One cluster may have two names. A job that is seen under the other is the same, and must not be collected."""
        if self.has_job and seen and seen.worker and seen.attempt == attempt_id(seen.worker, self.workload):
            return attempt_id(seen.worker, self.workload)
        return attempt_id(worker, self.workload)
