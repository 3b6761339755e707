"""A workload's record: what the hub has decided about it. It is immutable, and Postgres holds it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from hub.api.model import Json
from hub.api.resources import Key
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import QUEUED, Cause, Reason
from hub.lifecycle.model.phases import (
    Admitted,
    Ended,
    HoldsQuota,
    Phase,
    Requeuing,
    Running,
    Searching,
    Stopping,
    Waiting,
)
from hub.lifecycle.model.records import (
    Attempt,
    Demand,
    Eviction,
    Growth,
    Nomination,
    Outcome,
    PlacementFailure,
    Reservation,
    ReservedStart,
    Search,
    State,
    Surcharge,
    Timing,
)
from hub.lifecycle.model.verdict import Verdict

_WITH_ATTEMPT = (Admitted, Running, Stopping)
_WITH_EVICTION = (Waiting, Stopping, Requeuing, Ended)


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
    queued_at: datetime
    """Its age in the queue: the submission, or an eviction that sends it to the back."""
    arrival: int
    """Orders workloads that were created in the same second."""
    demand: Demand
    labels: Mapping[str, str] = field(default_factory=dict)
    phase: Phase = Waiting()
    cause: Cause = QUEUED
    cluster_queue: str | None = None
    ended_attempt: Attempt | None = None
    """The latest attempt, once it has ended and until there is another."""
    failed_placements: tuple[PlacementFailure, ...] = ()
    obstacles: tuple[tuple[str, str], ...] = ()
    """Workers that lack something which it names. They are found again after a restart, and so not stored."""
    surcharges: tuple[Surcharge, ...] = ()
    """What workers are expected to add to its pods. Like the obstacles, they are not stored."""
    finished_pods: tuple[tuple[str, int], ...] = ()
    """While it waits, by pod set: pods that will not run again. They are read from its job, and not stored either."""
    evictions: Mapping[Reason, int] = field(default_factory=dict)
    """How often it had to stop."""
    timing: Timing = Timing()
    verdict: Verdict | None = None

    # What follows reads the phase, for code to which only one of its parts matters.

    @property
    def state(self) -> State:
        return self.phase.state

    @property
    def reservation(self) -> Reservation | None:
        return self.phase.reservation if isinstance(self.phase, HoldsQuota) else None

    @property
    def reserved_start(self) -> ReservedStart | None:
        return self.phase.reserved_start if isinstance(self.phase, Waiting) else None

    @property
    def growth(self) -> Growth | None:
        return self.phase.growth if isinstance(self.phase, Running) else None

    @property
    def search(self) -> Search | None:
        return self.phase.search if isinstance(self.phase, Searching) else None

    @property
    def live_attempt(self) -> Attempt | None:
        return self.phase.attempt if isinstance(self.phase, _WITH_ATTEMPT) else None

    @property
    def attempt(self) -> Attempt | None:
        """The latest, which may have ended."""
        return self.live_attempt or self.ended_attempt

    @property
    def eviction(self) -> Eviction | None:
        """The latest since the last reservation."""
        return self.phase.eviction if isinstance(self.phase, _WITH_EVICTION) else None

    @property
    def ended_at(self) -> datetime | None:
        return self.phase.at if isinstance(self.phase, Ended) else None

    @property
    def final_status(self) -> Json | None:
        return self.phase.final_status if isinstance(self.phase, Ended) else None

    @property
    def closed(self) -> bool:
        return isinstance(self.phase, Ended) and self.phase.closed

    @property
    def is_starting(self) -> bool:
        """Only the hub's own calls stand between it and its start."""
        return isinstance(self.phase, Admitted) and self.cause.reason is Reason.ADMITTED

    @property
    def may_be_created(self) -> bool:
        """The reconciler is to create its job in a form that starts it."""
        return isinstance(self.phase, Running) and self.phase.attempt.awaits_create

    @property
    def is_only_waiting(self) -> bool:
        """It has had no quota yet, so no start and no stop depends on a write for it."""
        return isinstance(self.phase, Waiting) and self.phase.eviction is None

    @property
    def admitted_at(self) -> datetime | None:
        return self.reservation.admitted_at if self.reservation else None

    @property
    def time_limit(self) -> int | None:
        """The seconds that its present or next admission can last."""
        demand = self.demand
        left = demand.max_seconds and max(1, math.ceil(demand.max_seconds - self.timing.ran_seconds))
        return min(filter(None, (left, demand.deadline_seconds, demand.queue_seconds)), default=None)

    @property
    def nominations(self) -> tuple[Nomination, ...]:
        return self.search.nominations if self.search else ()

    @property
    def awaited_on(self) -> frozenset[str]:
        """The workers on which it may start at any moment."""
        tentative_worker = self.search.tentative_worker if self.search else None
        return frozenset(filter(None, (tentative_worker, *(nomination.worker for nomination in self.nominations))))

    @property
    def open_ids(self) -> set[str]:
        """Those for which an actor may have a step to take: its live attempt, its nominations and its reservation."""
        return {each.id for each in (self.live_attempt, self.reservation, *self.nominations) if each}

    @property
    def automatic_deactivation(self) -> Eviction | None:
        """Its eviction, if that was a deactivation which no user asked for and none has undone."""
        eviction = self.eviction
        stands = eviction and eviction.cause.reason.is_automatic_deactivation and not eviction.reactivated
        return eviction if stands else None

    @property
    def pod_sets_to_run(self) -> tuple[PodSet, ...]:
        """What it needs quota for."""
        if not self.finished_pods:
            return self.demand.pod_sets
        finished = dict(self.finished_pods)
        left = ((each, max(0, each.count - finished.get(each.name, 0))) for each in self.demand.pod_sets)
        return tuple(replace(each, count=n, min_count=each.min_count and min(each.min_count, n)) for each, n in left)

    @property
    def kueue_evictions(self) -> Counter[tuple[str, str]]:
        """By Kueue's reason and underlying cause."""
        counts = Counter[tuple[str, str]]()
        for reason, count in self.evictions.items():
            counts[reason.as_kueue_eviction()] += count
        return counts

    @property
    def sendings(self) -> tuple[Attempt | Nomination, ...]:
        """All by which a worker may have something of it."""
        return (self.attempt, *self.nominations) if self.attempt else self.nominations


class WorkloadChange(NamedTuple):
    old: Workload | None
    new: Workload
    at: datetime

    @property
    def is_transition(self) -> bool:
        """A message that changes only in its numbers is not history."""
        old, new = self.old, self.new
        return old is None or (old.state, old.cause.reason) != (new.state, new.cause.reason)

    @property
    def closed_ids(self) -> set[str]:
        return self.old.open_ids - self.new.open_ids if self.old else set()

    @property
    def dispatched_to(self) -> list[str]:
        """The workers that are newly sent something: a nomination, or an attempt that had none."""
        known = self.old.open_ids if self.old else set()
        sent: tuple[Attempt | Nomination, ...] = (
            *self.new.nominations,
            *filter(None, [self.new.live_attempt if self.admitted_on else None]),
        )
        return [each.worker for each in sent if each.id not in known]

    @property
    def admitted_on(self) -> str | None:
        """The worker of a new attempt. One that is adopted is running already, and does not count."""
        phase, had_attempt = self.new.phase, self.old and self.old.live_attempt
        if had_attempt or not isinstance(phase, Admitted) or phase.attempt.is_local:
            return None
        return phase.attempt.worker

    @property
    def is_preemption(self) -> bool:
        old, eviction = self.old, self.new.eviction
        return bool(old and eviction and eviction.outcome is Outcome.PREEMPTED and old.reservation and not old.eviction)
