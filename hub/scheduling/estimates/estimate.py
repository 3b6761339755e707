"""An estimated start, and what it rests on."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from hub.api.resources import Key

_LEAST_SHIFT = timedelta(seconds=5)
_SHARE_OF_WAIT = 0.01


class Basis(StrEnum):
    """What a forecast can find. The view `report.workloads` adds those that follow from a record alone."""

    # With a time.
    TIME_LIMITS = "TimeLimits"
    HISTORY = "History"

    # Without one.
    NO_TIME_LIMIT = "NoTimeLimit"
    BEYOND_A_YEAR = "BeyondAYear"
    NEVER_FITS = "NeverFits"
    BLOCKED = "Blocked"
    OTHER_WORK = "OtherWork"
    WORKER_QUEUE = "WorkerQueue"
    BACKLOG_AHEAD = "BacklogAhead"
    IN_BACKLOG = "InBacklog"


_SENTENCES = {
    Basis.TIME_LIMITS: "It rests on the time limits of the jobs ahead of it",
    Basis.HISTORY: "It rests on how long like jobs have run, for those ahead of it that have no time limit",
    Basis.NO_TIME_LIMIT: "Jobs ahead of it have no time limit, and no like job tells how long they will run",
    Basis.BEYOND_A_YEAR: "It is not expected to start within a year",
    Basis.NEVER_FITS: "It would not fit even if nothing else ran, with the quota and workers that its queue has now",
    Basis.BLOCKED: "Its queue is StrictFIFO, and a job ahead of it would not fit even if nothing else ran",
    Basis.OTHER_WORK: "It would still not fit once the hub's other jobs have ended: something else holds what it needs",
    Basis.WORKER_QUEUE: "A worker's own queue decides when it starts",
    Basis.BACKLOG_AHEAD: "Jobs in the backlog are ahead of it, and the hub forecasts only those that it has created",
    Basis.IN_BACKLOG: "It is in the backlog, and gets an estimate once it is created",
}


class Caveat(StrEnum):
    """What a time leaves out."""

    ENDLESS_JOBS = "Jobs of unknown length are taken to run on, so it may start earlier"
    ARRIVALS = "In a Backfill queue, jobs that arrive later often go first"
    BACKLOG = "Jobs in the backlog are not counted, so it may start later"
    CHECKS = "The wait for its admission checks comes on top"


@dataclass(frozen=True, slots=True)
class Estimate:
    """Its sentence is made of fixed words, so it tells one tenant nothing of another's jobs."""

    basis: Basis
    start: datetime | None = None
    caveats: tuple[Caveat, ...] = ()

    @property
    def message(self) -> str:
        return ". ".join((_SENTENCES[self.basis], *self.caveats))

    def is_close_to(self, other: "Estimate", now: datetime) -> bool:
        """Whether the two differ by so little that one may stand for the other."""
        if not (self.start and other.start) or (self.basis, self.caveats) != (other.basis, other.caveats):
            return self == other
        return abs(self.start - other.start) <= max(_LEAST_SHIFT, (self.start - now) * _SHARE_OF_WAIT)


@dataclass
class Estimates:
    """What one forecast has found."""

    by_key: dict[Key, Estimate] = field(default_factory=dict)
    truncated: set[str] = field(default_factory=set)
    """The ClusterQueues with pending workloads that it did not get to."""
