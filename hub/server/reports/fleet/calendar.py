"""The Reservations and maintenance windows that have not ended, the earliest first."""

from collections.abc import Iterable
from datetime import datetime

from hub.api import conditions
from hub.api.declared import Declared
from hub.api.extensions.reservations import CONDITION, ReservationSpec
from hub.api.meta import Meta
from hub.api.model import Json
from hub.scheduling.config.reservations import maintenance_of


def reservations(objects: Iterable[Declared[ReservationSpec]], now: datetime) -> list[Json]:
    found = (_entry(each, each.spec) for each in objects if each.spec)
    coming = (entry for entry in found if entry["end"] is None or now < entry["end"])
    return sorted(coming, key=lambda entry: (entry["start"] or now, entry["name"]))


def _entry(reservation: Declared[ReservationSpec], spec: ReservationSpec) -> Json:
    """An invalid one has no times. The phase is null until the hub has judged the spec as it is now."""
    start: datetime | None
    end: datetime | None
    try:
        start, end = spec.period
    except ValueError:
        start = end = None
    status = reservation.status if reservation.status.get("observedGeneration") == reservation.meta.generation else {}
    verdict = conditions.find(status.get("conditions") or (), CONDITION) or {}
    return {
        "name": reservation.meta.name,
        "clusterQueue": spec.cluster_queue,
        "flavor": spec.flavor,
        "resources": {resource: str(amount) for resource, amount in spec.resources.items()},
        "start": start,
        "end": end,
        "phase": status.get("phase"),
        "reason": verdict.get("reason"),
        "message": verdict.get("message"),
    }


def maintenance(workers: Iterable[Meta], now: datetime) -> list[Json]:
    by_worker = maintenance_of(workers, now)
    found = sorted((window.start, name, window.end) for name, windows in by_worker.items() for window in windows)
    return [{"worker": name, "start": start, "end": end, "inProgress": start <= now} for start, name, end in found]
