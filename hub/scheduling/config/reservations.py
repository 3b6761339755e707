"""Resolves Reservations, and the maintenance windows of workers. What has ended is left out."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime

from hub.api import quantity
from hub.api.conditions import Verdict
from hub.api.declared import Declared
from hub.api.extensions import annotations, periods
from hub.api.extensions.reservations import GRANTED, ReservationSpec
from hub.api.meta import Meta
from hub.api.validation import reservation as validation
from hub.errors import InvalidObjectError
from hub.scheduling.config.policy import AdvanceReservation, ClusterQueue, Window

MOST_RESERVATIONS = 200


def reservations_of(
    objects: Iterable[Declared[ReservationSpec]], queues: Mapping[str, ClusterQueue], now: datetime | None
) -> tuple[tuple[AdvanceReservation, ...], dict[str, Verdict]]:
    """Those that name quota which exists, the oldest first, and why each of the others is refused."""
    found: list[AdvanceReservation] = []
    refusals: dict[str, Verdict] = {}
    # An age is in whole seconds. Within one, whichever was granted came first.
    for declared in sorted(objects, key=lambda each: (each.meta.created_at, not _was_granted(each), each.meta.name)):
        try:
            reservation = _reservation(declared)
        except InvalidObjectError as error:
            refusals[declared.meta.name] = Verdict(False, "Invalid", str(error))
            continue
        if now and reservation.window.end <= now:
            continue
        if refusal := _missing(reservation, queues.get(reservation.cluster_queue)):
            refusals[reservation.name] = refusal
        elif len(found) == MOST_RESERVATIONS:
            why = f"{MOST_RESERVATIONS} older Reservations have not ended, which is the limit"
            refusals[reservation.name] = Verdict(False, "TooManyReservations", why)
        else:
            found.append(reservation)
    return tuple(found), refusals


def _was_granted(declared: Declared[ReservationSpec]) -> bool:
    status = declared.status
    return status.get("phase") in GRANTED and status.get("observedGeneration") == declared.meta.generation


def _reservation(declared: Declared[ReservationSpec]) -> AdvanceReservation:
    spec = declared.spec
    if spec is None or (problem := next(validation.reservation({"spec": spec.to_json()}), None)):
        raise InvalidObjectError(str(problem) if spec else declared.problem)
    return AdvanceReservation(
        declared.meta.name,
        spec.cluster_queue,
        spec.flavor,
        dict(sorted(quantity.amounts(spec.resources).items())),
        Window(*spec.period),
        _was_granted(declared),
    )


def _missing(reservation: AdvanceReservation, queue: ClusterQueue | None) -> Verdict | None:
    subject, flavor = f"ClusterQueue {reservation.cluster_queue}", reservation.flavor
    if queue is None:
        return Verdict(False, "ClusterQueueNotFound", f"There is no {subject}")
    if not queue.quotas:
        why = "" if queue.active.holds else f". {queue.active.message}"
        return Verdict(False, "FlavorNotFound", f"{subject} has no quota{why}")
    if flavor not in queue.flavor_names:
        known = ", ".join(sorted(queue.flavor_names))
        return Verdict(False, "FlavorNotFound", f"{subject} has no flavor {flavor}; it has {known}")
    covered = [resource for name, resource in queue.quotas if name == flavor]
    if lacking := [resource for resource in reservation.amounts if resource not in covered]:
        why = f"{subject} has no quota for {', '.join(lacking)} in flavor {flavor}, only for {', '.join(covered)}"
        return Verdict(False, "ResourceNotFound", why)
    return None


def maintenance_of(workers: Iterable[Meta], now: datetime | None) -> dict[str, tuple[Window, ...]]:
    """Each worker's windows are in order, and do not touch."""
    found = {}
    for worker in sorted(workers, key=lambda meta: meta.name):
        with suppress(InvalidObjectError):  # That closes the worker altogether.
            listed = periods.merged(annotations.MAINTENANCE.of(worker.annotations) or ())
            if windows := tuple(Window(*each) for each in listed if now is None or now < each.end):
                found[worker.name] = windows
    return found
