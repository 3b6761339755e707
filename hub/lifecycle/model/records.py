"""The parts of a workload's record, as immutable values.

Postgres holds these, some as JSON. An alias is the name under which a field is stored there.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from hub.api import keys
from hub.api.extensions.subscriptions import Subscription
from hub.api.model import Json
from hub.api.resources import Key
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.pods.constraints import PodSetInfo
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.pods.references import ObjectRef
from hub.jobs.start import Grants
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.topology import Levels, TopologyAssignment


class State(StrEnum):
    PENDING = "pending"
    """It waits for quota and a worker."""
    INADMISSIBLE = "inadmissible"
    """It cannot be queued until someone mends something."""
    SUSPENDED = "suspended"
    """A user stopped it."""
    RESERVED = "reserved"
    """Holds quota, and waits for its admission checks or for a worker's queue."""
    ADMITTED = "admitted"
    """Holds quota. Its attempt has not been released, so nothing can be running."""
    RUNNING = "running"
    """Its attempt may have been released."""
    STOPPING = "stopping"
    """Holds quota until its pods are gone."""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"


WAITING = frozenset({State.PENDING, State.INADMISSIBLE, State.SUSPENDED})
FINISHED = frozenset({State.SUCCEEDED, State.FAILED})
ENDED = FINISHED | {State.DELETED}


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"
    SUSPENDED = "suspended"
    EVICTED = "evicted"
    PREEMPTED = "preempted"
    LOST = "lost"
    """Something on the worker deleted or suspended the job, or the worker itself was given up."""
    REFUSED = "refused"
    """The job never started there."""


MANAGER = "(manager)"
"""The worker of an attempt that runs on the manager itself. No MultiKueueCluster can have this name."""


@dataclass(frozen=True, slots=True)
class Eviction:
    """Why an admitted workload had to give up its place."""

    outcome: Outcome
    cause: Cause
    at: datetime | None = None
    by: str | None = None
    """The ClusterQueue that preempted it."""
    requeue_at: datetime | None = None
    passing: bool = False
    """Nothing suggests that the worker would do the same again."""

    by_manager: bool = False
    """It is the manager that refused a step, and no worker."""
    withdrawn: bool = False
    """It only lost a reservation, before it was admitted. That is neither shown nor counted as an eviction."""
    in_recovery: bool = False
    """Its pods timed out after they had been ready once."""
    preemptor: Key | None = None
    reactivated: bool = False
    """It was a deactivation, which someone has undone since."""

    @property
    def counted_as(self) -> Reason:
        return Reason.PODS_RECOVERY_TIMEOUT if self.in_recovery else self.cause.reason


@dataclass(frozen=True, slots=True)
class PriorityClass:
    kind: str
    name: str

    @classmethod
    def of(cls, reference: Json | None) -> "PriorityClass | None":
        return cls(reference["kind"], reference["name"]) if reference else None

    def reference(self) -> Json:
        group = keys.KUEUE if self.kind == "WorkloadPriorityClass" else "scheduling.k8s.io"
        return {"group": group, "kind": self.kind, "name": self.name}

    def may_replace(self, other: "PriorityClass | None") -> bool:
        """On a Workload that has quota."""
        return other is not None and self.kind == other.kind == "WorkloadPriorityClass"


@dataclass(frozen=True, slots=True)
class Pin:
    """Where a job runs, which is where any more of its pods must go."""

    worker: str
    flavors: frozenset[tuple[str, str]]
    """Each with the name of a pod set that has it."""


@dataclass(frozen=True, slots=True)
class Demand:
    """What the workload asks for."""

    local_queue: str
    pod_sets: tuple[PodSet, ...] = ()
    priority: int = 0
    priority_class: PriorityClass | None = None
    max_seconds: int | None = None
    """Over all its admissions."""
    affinity: ClusterAffinity = ClusterAffinity()
    references: tuple[ObjectRef, ...] = ()
    deadline_seconds: int | None = None
    """Its `activeDeadlineSeconds`, to which its operator holds each attempt."""
    queue_seconds: int | None = None
    """How long its ClusterQueue lets one admission last. This does not change while it holds quota."""
    pin: Pin | None = None
    """Only a growth has one."""
    lowered_from: int | None = None
    """Its own priority, while a spent budget gives it a lower one."""
    subscription: Subscription | None = None
    """The notifications that its job has chosen. The job may be gone by the time that the workload ends."""

    @property
    def own_priority(self) -> int:
        return self.priority if self.lowered_from is None else self.lowered_from


@dataclass(frozen=True, slots=True)
class Charge:
    flavor: str
    resource: str
    amount: int
    """For all pods of the set, in thousandths."""


@dataclass(frozen=True, slots=True)
class ReservedStart:
    """When a pending workload will start at the latest, and what is kept for it from then on."""

    at: datetime
    charges: tuple[Charge, ...]
    worker: str | None = None
    nodes: tuple[tuple[str, tuple[tuple[str, int], ...]], ...] = ()
    """Each with what its pods would request there. Empty where the hub does not see nodes."""
    is_open_ended: bool = False
    """It follows workloads that have no time limit, so that `at` only orders it and is no time to show."""
    requests: tuple[tuple[str, int], ...] = ()
    """Of all its pods."""
    borrows: bool = False
    slipped_from: datetime | None = None
    """Its time before others' lateness moved it."""


@dataclass(frozen=True, slots=True)
class Growth:
    """The pods that a running elastic job asks for beyond its reservation. It is read from the job, and not stored."""

    pod_sets: tuple[PodSet, ...]
    since: datetime
    state: State
    """Pending or inadmissible."""
    cause: Cause
    reserved_start: ReservedStart | None = None

    @staticmethod
    def key_of(workload: Key) -> Key:
        """By which it stands in the queue. No object can have this name."""
        return Key(workload.namespace, f"{workload.name}/growth")

    @staticmethod
    def workload_of(key: Key) -> Key:
        """From the key of a growth, or of a workload."""
        return Key(key.namespace, key.name.removesuffix("/growth")) if "/" in key.name else key


@dataclass(frozen=True, slots=True)
class Shrinkage:
    count: int
    """How many pods are to stay."""
    generation: int
    """That of the job when it asked for this."""


@dataclass(frozen=True, slots=True)
class Resized:
    at: datetime


@dataclass(frozen=True, slots=True)
class AssignedPodSet:
    pod_set: str
    count: int
    charges: tuple[Charge, ...]
    pod_set_info: Annotated[PodSetInfo, Field(alias="steering")] = PodSetInfo()
    reclaimed: int = 0
    """Pods that have finished for good, whose part of the charges is free again."""
    updates: PodSetInfo = PodSetInfo()
    """What the admission checks add."""
    added: tuple[tuple[str, int], ...] = ()
    """What each pod requests on its worker beyond what its template says. The charges include it."""
    levels: Levels = ()
    """Those of its flavor's Topology."""
    topology: TopologyAssignment | None = None
    node_plan: PodSetInfo = PodSetInfo()
    """What brings its pods to the nodes that the hub has counted on."""
    shrinkage: Shrinkage | None = None
    """Until the other pods are gone, it is charged for all."""
    resized: Resized | None = None
    """The latest change of `count`."""

    def at_full_size(self, pods: int, finished: int) -> "AssignedPodSet":
        """A job is admitted again without the pods that have finished. In its reservation they count, as reclaimed."""
        if not self.count < pods <= self.count + finished:
            return self
        charges = tuple(replace(charge, amount=charge.amount * pods // (self.count or 1)) for charge in self.charges)
        return replace(self, count=pods, charges=charges, reclaimed=pods - self.count)


@dataclass(frozen=True, slots=True)
class Reservation:
    id: str
    cluster_queue: str
    assignments: tuple[AssignedPodSet, ...]
    reserved_at: datetime
    check: str | None = None
    """The MultiKueue AdmissionCheck through which the worker is chosen."""
    admitted_at: datetime | None = None

    @property
    def awaits_topology(self) -> bool:
        """Some pod set has a flavor with a Topology, and no domains yet."""
        return any(a.levels and a.topology is None and a.count > a.reclaimed for a in self.assignments)

    @property
    def was_resized(self) -> bool:
        return any(a.resized or a.shrinkage for a in self.assignments)

    def held(self) -> dict[tuple[str, str], int]:
        """By flavor and resource."""
        total: dict[tuple[str, str], int] = {}
        for a in self.assignments:
            for charge in a.charges:
                slot, freed = (charge.flavor, charge.resource), charge.amount * a.reclaimed // (a.count or 1)
                total[slot] = total.get(slot, 0) + charge.amount - freed
        return total

    def grants(self) -> Grants:
        return {a.pod_set: (a.count, a.pod_set_info + a.updates + a.node_plan) for a in self.assignments}


@dataclass(frozen=True, slots=True)
class Attempt:
    id: str
    """Random, since a counter would repeat after the database is restored."""
    number: int
    worker: str
    reservation_id: str
    assigned_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    outcome: Outcome | None = None
    message: str = ""
    queued: bool = False
    """It went through the worker's own queue. The worker's kind may have changed since."""
    awaits_create: bool = False
    """It was released without a job on the worker, and none has been seen there yet."""
    unseen_since: datetime | None = None
    """Its worker cannot be reached. If it is given up meanwhile, or its job is not found again, this stays."""

    @property
    def is_local(self) -> bool:
        return self.worker == MANAGER


@dataclass(frozen=True, slots=True)
class Nomination:
    """A queued worker that is asked to admit the workload."""

    id: str
    """It becomes the attempt's, if the worker wins."""
    worker: str
    at: datetime
    may_preempt: bool


@dataclass(frozen=True, slots=True)
class Search:
    """The search for a worker, which begins once the other admission checks are Ready."""

    since: datetime
    nominations: tuple[Nomination, ...] = ()
    turns: int = 0
    """How often the right to preempt has moved on."""
    tried: tuple[str, ...] = ()
    """The workers that have had that right, the latest last."""
    doubted: tuple[str, ...] = ()
    """Those that showed free quota and did not give it."""
    review_at: datetime | None = None
    tentative_worker: Annotated[str | None, Field(alias="aim")] = None
    """The plain worker on which room is kept for it, while the hub looks there for what it names."""


@dataclass(frozen=True, slots=True)
class PlacementFailure:
    """A worker that did not run the job. It is skipped until `until`, and comes last afterwards."""

    worker: str
    count: int
    message: str
    until: datetime | None
    failures: int = 0
    """Of `count`, those that trying again is unlikely to mend."""
    final: bool = False

    @property
    def excludes(self) -> bool:
        return self.final or self.until is not None


@dataclass(frozen=True, slots=True)
class Surcharge:
    """A worker that makes a job's pods request more than their templates do, as by a sidecar or a LimitRange."""

    worker: str
    pod_sets: tuple[PodSet, ...]
    """As they would be there."""


@dataclass(frozen=True, slots=True)
class Timing:
    ran_seconds: float = 0
    """How long its earlier admissions lasted."""
    pods_ready: bool = False
    readiness_changed_at: datetime | None = None
    """None until the pods of this admission are first ready."""
    unseen_since: datetime | None = None
    unseen_seconds: float = 0
    """How much of the wait for its pods does not count, since their worker could not be reached."""
    pods_made: int = 0
    """The most that it has had, until they are first ready. It is not counted for a job of one pod."""
    last_made_at: datetime | None = None
    timeouts: int = 0
    requeue_at: datetime | None = None
    deactivation: Cause | None = None
    """The hub has deactivated it, and the Workload object does not show that yet."""
