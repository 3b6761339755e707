"""A job of any kind, on the manager or on a worker, as the hub sees it."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self

import orjson

from hub.api import keys
from hub.api.encoding import encode
from hub.api.extensions.annotations import HOLD, Hold
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.config import Config
from hub.errors import InvalidObjectError
from hub.jobs.kind import Activity, JobKind, Result
from hub.jobs.paths import find
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.jobs.start import Grants, conflict, take_back

_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed")


def prebuilt_name(labels: Mapping[str, str], annotations: Mapping[str, str]) -> str | None:
    return annotations.get(keys.PREBUILT_WORKLOAD) or labels.get(keys.PREBUILT_WORKLOAD)


def workload_key_of(resource: Resource, job: Meta) -> Key:
    """The one that Kueue would give."""
    identity = "\n".join((resource.kind, resource.group, job.name, job.uid))
    digest = hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()
    return Key(job.namespace, f"{f'{resource.kind.lower()}-{job.name}'[:247]}-{digest[:5]}")


@dataclass(frozen=True)
class Job:
    kind: JobKind
    meta: Meta
    suspended: bool
    managed_by: str | None
    result: Result | None
    encoded: bytes
    fault: str | None = None
    """Why only its metadata could be read."""
    deadline_seconds: int | None = None

    @classmethod
    def of(cls, kind: JobKind, manifest: Json) -> Self:
        deadline = find(manifest, kind.deadline) if kind.deadline else None
        return cls(
            kind=kind,
            meta=Meta.of(manifest),
            suspended=kind.is_suspended(manifest),
            managed_by=kind.manager_of(manifest),
            result=kind.outcomes.result(manifest.get("status") or {}),
            encoded=encode(manifest),
            deadline_seconds=deadline if type(deadline) is int else None,
        )

    def manifest(self) -> Json:
        """A fresh copy, which the caller may change."""
        manifest: Json = orjson.loads(self.encoded)
        return manifest

    @property
    def objects(self) -> tuple[Meta, ...]:
        """What it is made of in its cluster."""
        return (self.meta,)

    def as_submitted(self) -> Json:
        """A fresh copy, without what the hub changed in order to start it."""
        manifest = self.manifest()
        if keys.QUEUE_NAME in self.meta.labels:  # Without it, no webhook guards the annotation.
            take_back(self.kind, manifest)
        return manifest

    def activity(self) -> Activity:
        try:
            return self.kind.activity(self.manifest())
        except (LookupError, TypeError, AttributeError, ValueError):
            return Activity()  # Someone has made nonsense of it, which the time limits deal with.

    @property
    def has_had_pods(self) -> bool:
        activity = self.activity()
        return bool(activity.pods or activity.ready or self.kind.has_had_pods(self.status()))

    @property
    def is_exempt(self) -> bool:
        return self.kind.exemption is not None and self.kind.exemption(self.manifest()) is not None

    def sizes(self) -> dict[str, int]:
        try:
            return {role.name: role.pods for role in self.kind.roles(self.manifest())}
        except InvalidObjectError:
            return {}

    def conflict(self, grants: Grants) -> str | None:
        """Why the grants cannot be applied to its pods."""
        roles = (role for role in self.kind.roles(self.as_submitted()) if role.name in grants)
        return next(filter(None, (conflict(role.template, grants[role.name][1]) for role in roles)), None)

    def status(self) -> Json:
        return self.manifest().get("status") or {}

    def finished_at(self) -> datetime | None:
        """By its cluster's clock, if its status says so in one of the usual ways."""
        status = self.status()
        with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError):
            endings = (c for c in status.get("conditions") or () if c["type"] in _ENDINGS and c["status"] == "True")
            said = status.get("completionTime") or status.get("endTime") or [*endings][-1]["lastTransitionTime"]
            return datetime.fromisoformat(said).astimezone(UTC)
        return None

    def pod_sets(self) -> tuple[PodSetSpec, ...]:
        """Without the labels that the API server generated for this very job."""
        # Those that come from a runtime can change while the job does not.
        return self._find_pod_sets() if self.kind.runtimes else self._own_pod_sets

    def has_other_pods_than(self, recorded: tuple[PodSetSpec, ...]) -> bool:
        """Whether it was edited since its Workload was made. Kubernetes lets nobody edit the pods of a running Job."""
        try:
            ours, theirs = ([each.pod_spec for each in side] for side in (self.pod_sets(), recorded))
        except InvalidObjectError:
            return True
        return self.kind.resource.is_custom and ours != theirs

    @cached_property
    def _own_pod_sets(self) -> tuple[PodSetSpec, ...]:
        return self._find_pod_sets()

    def _find_pod_sets(self) -> tuple[PodSetSpec, ...]:
        roles = self.kind.roles(self.as_submitted())
        for role in roles:
            labels = (role.template.get("metadata") or {}).get("labels") or {}
            for label in self.kind.local_pod_labels:
                labels.pop(label, None)
        return tuple(PodSetSpec.of_role(role) for role in roles)

    @property
    def prebuilt_key(self) -> Key | None:
        """The Workload that it names, which someone else makes."""
        name = prebuilt_name(self.meta.labels, self.meta.annotations)
        return Key(self.meta.namespace, name) if name else None

    # On the manager.

    @cached_property
    def workload_key(self) -> Key:
        return self.prebuilt_key or workload_key_of(self.kind.resource, self.meta)

    def asks_for_a_queue(self, config: Config) -> bool:
        return keys.QUEUE_NAME in self.meta.labels or config.manage_jobs_without_queue_name

    @property
    def submitter(self) -> str | None:
        """No webhook guards the annotation while the job has no queue."""
        return self.meta.annotations.get(keys.SUBMITTER) if keys.QUEUE_NAME in self.meta.labels else None

    @property
    def backlog_id(self) -> str | None:
        """Only where the webhook guards it."""
        claimed = self.meta.annotations.get(keys.BACKLOG_ID)
        return claimed if claimed and keys.QUEUE_NAME in self.meta.labels and not self.is_exempt else None

    @property
    def hold(self) -> Hold:
        """A value that got past the webhook and cannot be read keeps it waiting."""
        try:
            return HOLD.of(self.meta.annotations) or Hold.NONE
        except InvalidObjectError:
            return Hold.KEEP_WAITING

    @property
    def time_to_live(self) -> timedelta | None:
        """That of a finished job which its operator leaves to the hub."""
        seconds = self.kind.time_to_live(self.manifest()) if self.managed_by == keys.MULTIKUEUE else None
        return timedelta(seconds=seconds) if type(seconds) is int and 0 <= seconds < 2**31 else None

    @property
    def shows_its_end(self) -> bool:
        return self.result is not None

    @property
    def running_attempt(self) -> str | None:
        return self.meta.annotations.get(keys.ATTEMPT)

    @property
    def suspended_by_user(self) -> bool:
        """The hub sets the annotation as it unsuspends, and drops it as it suspends, each in one write."""
        return self.suspended and self.running_attempt is not None

    # On a worker.

    @property
    def attempt(self) -> str | None:
        return self.meta.labels.get(keys.ATTEMPT)

    @property
    def original_key(self) -> Key | None:
        """That of the manager's Workload. A job that has grown names another."""
        name = self.meta.annotations.get(keys.SLICE_OF)
        return Key(self.meta.namespace, name) if name else self.prebuilt_key

    @property
    def released(self) -> bool:
        return keys.RELEASED in self.meta.annotations
