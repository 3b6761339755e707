"""A worker that cannot be reached, and when the work on it may be given up."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from hub.config import OnWorkerLost

_SMALLEST_FLEET = 3


class OutageState(StrEnum):
    OPEN = "open"
    HELD = "held"
    """Its time has run out, but so much of the fleet is missing that the fault is more likely the hub's."""
    LOST = "lost"
    FORGOTTEN = "forgotten"


@dataclass(frozen=True, slots=True)
class Outage:
    worker: str
    since: datetime
    seconds: float = 0
    """How long a running leader has failed to reach it."""
    state: OutageState = OutageState.OPEN
    has_lasted: bool = False
    """It is no blip, so the worker has been reported as down."""

    @property
    def is_written_off(self) -> bool:
        return self.state in (OutageState.LOST, OutageState.FORGOTTEN)

    def gives_up(self, policy: OnWorkerLost) -> bool:
        return self.state is OutageState.FORGOTTEN or (self.state is OutageState.LOST and policy == "Requeue")

    def what_next(self, policy: OnWorkerLost) -> str:
        if policy == "Wait":
            return f"Its policy is Wait, so it stays until the worker returns or `hub cluster forget {self.worker}`"
        if self.state is OutageState.HELD:
            return "Most of the fleet is unreachable, so it stays until that ends or `hub brake release`"
        return "It is given up once that has lasted for multiKueue.workerLostTimeout"


def is_mass_loss(fleet: Collection[str], outages: Collection[Outage]) -> bool:
    """Workers that were given up earlier did not vanish together with the others."""
    written_off = {outage.worker for outage in outages if outage.is_written_off}
    counted = set(fleet) - written_off
    down = counted & {outage.worker for outage in outages}
    # Forgetting a worker makes the fleet smaller, which must not let go of the others.
    engaged = any(outage.state is OutageState.HELD for outage in outages)
    return (engaged or len(counted) >= _SMALLEST_FLEET) and 2 * len(down) > len(counted)
