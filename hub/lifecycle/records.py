"""What the hub has decided about a workload, as immutable values. Postgres holds exactly these."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from hub.api.model import Json
from hub.api.resources import Key
from hub.jobs.constraints import Steering
from hub.jobs.pod_sets import PodSet


class State(StrEnum):
    PENDING = "pending"
    """In line for quota and a worker."""
    INADMISSIBLE = "inadmissible"
    """Cannot get in line until someone mends something."""
    SUSPENDED = "suspended"
    """A user stopped it."""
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

_MOVES = {
    State.PENDING: WAITING | ENDED | {State.ADMITTED},
    State.INADMISSIBLE: WAITING | ENDED | {State.ADMITTED},
    State.SUSPENDED: WAITING | ENDED | {State.ADMITTED},
    State.ADMITTED: FINISHED | {State.RUNNING, State.STOPPING},
    State.RUNNING: FINISHED | {State.STOPPING},
    State.STOPPING: WAITING | ENDED,
}


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"
    SUSPENDED = "suspended"
    EVICTED = "evicted"
    LOST = "lost"
    """Something on the worker deleted or suspended the job."""
    REFUSED = "refused"
    """The job never started there."""


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str
    message: str


_ON_WORKER = ("PlacementFailed", "RemoteJobDeleted", "EvictedOnWorker")
QUEUED = Cause("Queued", "Waiting for its turn")


@dataclass(frozen=True, slots=True)
class Stop:
    """Why an admitted workload had to give up its place."""

    outcome: Outcome
    cause: Cause
    at: datetime | None = None

    @property
    def eviction(self) -> tuple[str, str]:
        return eviction_reasons(self.cause.reason)


def eviction_reasons(reason: str) -> tuple[str, str]:
    """The reason as Kueue would give it, and the finer cause. There, trouble on a worker is a check's retry."""
    return ("AdmissionCheck", reason) if reason in _ON_WORKER else (reason, "")


@dataclass(frozen=True, slots=True)
class PriorityClass:
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class Demand:
    """What the workload asks for."""

    local_queue: str
    pod_sets: tuple[PodSet, ...] = ()
    priority: int = 0
    priority_class: PriorityClass | None = None


@dataclass(frozen=True, slots=True)
class Charge:
    flavor: str
    resource: str
    amount: int
    """For all pods of the set, in thousandths."""


@dataclass(frozen=True, slots=True)
class Assignment:
    pod_set: str
    count: int
    charges: tuple[Charge, ...]
    steering: Steering = Steering()


@dataclass(frozen=True, slots=True)
class Reservation:
    id: str
    cluster_queue: str
    assignments: tuple[Assignment, ...]
    reserved_at: datetime
    check: str | None = None
    """The MultiKueue AdmissionCheck through which the worker was chosen."""

    def charges(self) -> Iterator[Charge]:
        return (charge for assignment in self.assignments for charge in assignment.charges)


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


@dataclass(frozen=True, slots=True)
class Setback:
    """A worker that did not run the job. It is skipped until `until`, and comes last afterwards."""

    worker: str
    count: int
    message: str
    until: datetime | None


@dataclass(frozen=True, slots=True)
class Workload:
    id: str
    key: Key
    source_uid: str
    """Of the job, or of the Workload object if there is no job."""
    job_kind: str | None
    job_name: str | None
    submitter: str | None
    submitted_at: datetime
    arrival: int
    """Orders workloads that were created in the same second."""
    demand: Demand
    labels: Mapping[str, str] = field(default_factory=dict)
    state: State = State.PENDING
    cause: Cause = QUEUED
    cluster_queue: str | None = None
    reservation: Reservation | None = None
    attempt: Attempt | None = None
    """The latest, which may have ended."""
    stop: Stop | None = None
    """The latest since the last reservation."""
    setbacks: tuple[Setback, ...] = ()
    evictions: Mapping[str, int] = field(default_factory=dict)
    """How often it had to stop, by reason."""
    final_status: Json | None = None
    ended_at: datetime | None = None
    closed: bool = False
    """Ended, and nothing is left to do on any cluster."""

    @property
    def live_attempt(self) -> Attempt | None:
        return self.attempt if self.attempt and self.attempt.ended_at is None else None

    def moved(self, state: State, cause: Cause, **changes: Any) -> "Workload":
        assert state is self.state or state in _MOVES[self.state], f"{self.state} cannot become {state}"
        return replace(self, state=state, cause=cause, **changes)
