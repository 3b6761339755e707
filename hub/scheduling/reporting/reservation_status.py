"""The status of a Reservation."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from hub.api import conditions
from hub.api.conditions import Verdict
from hub.api.declared import Declared
from hub.api.extensions.periods import Period
from hub.api.extensions.reservations import CONDITION, ReservationPhase, ReservationSpec
from hub.api.meta import timestamp
from hub.api.model import Json
from hub.scheduling.config.policy import AdvanceReservation, Policy


class Standing(NamedTuple):
    phase: ReservationPhase
    verdict: Verdict


def of_granted(
    reservation: AdvanceReservation, policy: Policy, risk: Callable[[], str | None], now: datetime
) -> Standing:
    window = reservation.window
    if shortfall := policy.reservation_faults.get(reservation.name):
        return Standing(ReservationPhase.AT_RISK, shortfall)
    if found := risk():
        return Standing(ReservationPhase.AT_RISK, Verdict(False, "CapacityInDoubt", found))
    phase = ReservationPhase.SCHEDULED if now < window.start else ReservationPhase.ACTIVE
    kept = f"It is kept for ClusterQueue {reservation.cluster_queue} {Period(window.start, window.end)}"
    return Standing(phase, Verdict(True, phase.value, kept))


def of_left_out(seen: Declared[ReservationSpec], policy: Policy) -> Standing | None:
    """For one that is not in the policy. None if it was refused to its end, which its status goes on saying."""
    if refusal := policy.reservation_faults.get(seen.meta.name):
        return Standing(ReservationPhase.REFUSED, refusal)
    shown = (seen.status.get("phase"), seen.status.get("observedGeneration"))
    if seen.spec is None or shown == (ReservationPhase.REFUSED, seen.meta.generation):
        return None
    return Standing(ReservationPhase.ENDED, Verdict(False, "Ended", f"It ended at {timestamp(seen.spec.period.end)}"))


def status_of(seen: Declared[ReservationSpec], standing: Standing, now: datetime) -> Json:
    generation, listed = seen.meta.generation, seen.status.get("conditions") or []
    return {
        "phase": standing.phase.value,
        "conditions": conditions.with_condition(listed, CONDITION, standing.verdict, now, generation),
        "observedGeneration": generation,
    }
