"""One pod of an attempt, and all of an attempt's pods at one moment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from hub.api import conditions, keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.text import one_line
from hub.jobs.pods.requests import pod_requests, rounded
from hub.lifecycle.objects.containers import Container, containers_of, deleted_at
from hub.lifecycle.objects.pod_faults import Failure, Stall, failure_of, stall_of


@dataclass(frozen=True, slots=True)
class AttemptPod:
    meta: Meta
    attempt: str
    node: str | None
    has_ended: bool
    requests: tuple[tuple[str, int], ...]
    scheduled_at: datetime | None
    obstacle: str
    """What the scheduler says of it."""
    deleted_at: datetime | None
    grace_seconds: int
    containers: tuple[Container, ...]
    stall: Stall | None
    failure: Failure | None
    has_claims: bool

    @classmethod
    def of(cls, manifest: Json) -> Self:
        meta, spec, status = Meta.of(manifest), manifest["spec"], manifest.get("status") or {}
        scheduled = conditions.find(status.get("conditions") or (), "PodScheduled") or {}
        scheduled_at = scheduled.get("lastTransitionTime") if spec.get("nodeName") else None
        own_grace = spec.get("terminationGracePeriodSeconds", 0)
        return cls(
            meta=meta,
            attempt=meta.labels[keys.ATTEMPT],
            node=one_line(spec.get("nodeName")) or None,
            has_ended=status.get("phase") in ("Succeeded", "Failed"),
            requests=rounded(pod_requests(spec)),
            scheduled_at=datetime.fromisoformat(scheduled_at) if scheduled_at else None,
            obstacle=one_line(scheduled.get("message")),
            deleted_at=deleted_at(manifest),
            grace_seconds=min(manifest["metadata"].get("deletionGracePeriodSeconds", own_grace), 2**31),
            containers=tuple(containers_of(manifest)),
            stall=stall_of(manifest),
            failure=failure_of(manifest),
            has_claims=bool(spec.get("resourceClaims")),
        )

    @property
    def can_run(self) -> bool:
        """No pod that is being deleted is given a node."""
        return not self.has_ended and not (self.meta.deleting and self.node is None)


@dataclass(frozen=True, slots=True)
class PodReport:
    quiet_since: datetime
    """When a pod last appeared, got a node or ended, or the job's deletion began. By the hub's clock."""
    live: tuple[AttemptPod, ...] = ()
    """Those that can run."""
    leftovers: tuple[AttemptPod, ...] = ()
    """They cannot run, and are being deleted."""
    made: int = 0
    """How many there are, ended ones included."""
    failure: Failure | None = None
    refusal: str | None = None
    """What the worker says of the pods that it does not let the job make."""

    def live_by_pod_set(self, pod_sets: Sequence[str]) -> Counter[str]:
        only = pod_sets[0] if len(pod_sets) == 1 else None
        return Counter(only or pod.meta.labels.get(keys.POD_SET, "") for pod in self.live)
