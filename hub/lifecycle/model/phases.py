"""Where a workload is in its life. Each phase has just the fields that exist in it.

    Waiting -> Reserved -> Searching -> Admitted -> Running -> Ended
       ^                                               |
       +---------------- Requeuing <- Stopping <-------+

Reserved and Searching are skipped where there is nothing to wait for. Whatever holds quota can be stopped, and
anything can end. Only `lifecycle.transitions` makes phases, apart from the store, which reads them back.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from hub.api.model import Json
from hub.lifecycle.model.records import Attempt, Eviction, Growth, Reservation, ReservedStart, Search, State


@dataclass(frozen=True, slots=True)
class Waiting:
    """It holds no quota."""

    state: State = State.PENDING
    """One of WAITING."""
    eviction: Eviction | None = None
    """What sent it back, if it has had quota before."""
    reserved_start: ReservedStart | None = None


@dataclass(frozen=True, slots=True)
class HoldsQuota:
    reservation: Reservation


@dataclass(frozen=True, slots=True)
class Reserved(HoldsQuota):
    """It waits for its admission checks."""

    state: ClassVar[State] = State.RESERVED


@dataclass(frozen=True, slots=True)
class Searching(HoldsQuota):
    """It waits for a worker."""

    search: Search
    state: ClassVar[State] = State.RESERVED


@dataclass(frozen=True, slots=True)
class AdmittedWithoutJob(HoldsQuota):
    """Someone else made the Workload. The hub runs nothing for it, unless a job joins it."""

    state: ClassVar[State] = State.ADMITTED


@dataclass(frozen=True, slots=True)
class Admitted(HoldsQuota):
    """Its attempt has not been released."""

    attempt: Attempt
    state: ClassVar[State] = State.ADMITTED


@dataclass(frozen=True, slots=True)
class Running(HoldsQuota):
    """Its attempt may have been released."""

    attempt: Attempt
    growth: Growth | None = None
    state: ClassVar[State] = State.RUNNING


@dataclass(frozen=True, slots=True)
class Stopping(HoldsQuota):
    """It keeps its quota until nothing of its attempt can run."""

    attempt: Attempt | None
    eviction: Eviction
    state: ClassVar[State] = State.STOPPING


@dataclass(frozen=True, slots=True)
class Requeuing:
    """Its quota is free. It may have to wait until its Workload object no longer shows the admission."""

    eviction: Eviction
    state: ClassVar[State] = State.STOPPING


@dataclass(frozen=True, slots=True)
class Ended:
    state: State
    """One of ENDED."""
    at: datetime
    eviction: Eviction | None = None
    final_status: Json | None = None
    """The remote job's, or that of each queued Pod."""
    closed: bool = False
    """Nothing is left to do on any cluster."""


Active = Reserved | Searching | AdmittedWithoutJob | Admitted | Running
"""It holds quota, and is not on its way out."""
Phase = Waiting | Active | Stopping | Requeuing | Ended

_BEFORE_ADMISSION = (Waiting, Reserved, Searching, AdmittedWithoutJob, Admitted, Ended)
SUCCESSORS: dict[type[Phase], tuple[type[Phase], ...]] = {
    Waiting: _BEFORE_ADMISSION,
    Reserved: (*_BEFORE_ADMISSION, Stopping, Requeuing),
    Searching: (*_BEFORE_ADMISSION, Stopping, Requeuing),
    AdmittedWithoutJob: (Searching, Admitted, Stopping, Ended),
    Admitted: (Running, Stopping, Ended),
    Running: (Stopping, Ended),
    Stopping: (Requeuing, Ended),
    Requeuing: (Waiting, Ended),
    Ended: (),
}
