"""Reservation: capacity that is kept for a ClusterQueue, from a time and for a while."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from hub.api.core import Conditions
from hub.api.extensions import periods
from hub.api.model import Int64, Model, Name, Quantity, Time

CONDITION = "Honoured"


class ReservationPhase(StrEnum):
    SCHEDULED = "Scheduled"
    AT_RISK = "AtRisk"
    ACTIVE = "Active"
    ENDED = "Ended"
    REFUSED = "Refused"


GRANTED = (ReservationPhase.SCHEDULED, ReservationPhase.AT_RISK, ReservationPhase.ACTIVE)


class ReservationSpec(Model):
    """What is kept, for whom and when."""

    cluster_queue: Name
    """The ClusterQueue whose workloads may use it."""
    flavor: Name
    """One of that queue's ResourceFlavors."""
    resources: Annotated[dict[str, Quantity], Field(min_length=1, max_length=64)]
    """How much of each resource, such as nvidia.com/gpu. What the queue itself uses counts against it."""
    start: Time
    """When it begins, such as 2027-01-31T18:00:00Z."""
    duration: Annotated[str, Field(max_length=64)]
    """How long it lasts, such as 90m, 12h or 2d."""

    @property
    def period(self) -> periods.Period:
        """Raises ValueError for what validation refuses."""
        start = periods.start_of(self.start)
        return periods.Period(start, start + periods.length_of(self.duration))


class ReservationStatus(Model):
    """Whether the hub can honour it."""

    phase: Literal["Scheduled", "AtRisk", "Active", "Ended", "Refused"] | None = None
    """Scheduled before its window and Active in it, unless it is AtRisk. One that is Refused keeps nothing."""
    conditions: Conditions | None = None
    """Honoured gives the reason for the phase."""
    observed_generation: Int64 | None = None
    """The metadata.generation that the phase is about."""


class Reservation(Model):
    """Keeps quota, and nodes on the workers, for one ClusterQueue during a window of time."""

    spec: ReservationSpec
    status: ReservationStatus | None = None
