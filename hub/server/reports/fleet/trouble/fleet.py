"""What deserves an operator's attention in the fleet."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from hub.api.declared import Declared
from hub.api.extensions.reservations import ReservationPhase
from hub.api.meta import readable_time
from hub.api.model import Json, Model
from hub.install.finding import Finding, Level
from hub.server.reports.fleet.trouble.entries import NOTICE, entry

_WORKER_ALARMS = {"Braked": Level.ERROR, "Leftovers": Level.WARNING}
"""Conditions of a MultiKueueCluster."""
_UNHONOURED = {ReservationPhase.AT_RISK: "At risk", ReservationPhase.REFUSED: "Refused"}
_OUTAGE_STATES = {
    "lost": " Its jobs were given up, unless their policy is Wait.",
    "forgotten": " An operator gave it up.",
}


def of_fleet(
    status: Json,
    declared: Iterable[Declared[Model]],
    errors: Iterable[tuple[str, Finding]],
    offers: Iterable[Json],
    now: datetime,
) -> Iterator[Json]:
    """From those parts of the status that the viewer may see. `declared` are the MultiKueueClusters."""
    if not status["leading"]:
        yield entry(Level.ERROR, "hub", "No replica leads, so no job is admitted or ended")
    for each in declared:
        for found in each.status.get("conditions") or ():
            if found["type"] in _WORKER_ALARMS:
                yield entry(_WORKER_ALARMS[found["type"]], f"worker {each.meta.name}", found["message"])
    for worker in status["workers"] or ():
        yield from _of_worker(worker, now)
    for name, error in errors:
        problem = error.problem[:1].upper() + error.problem[1:].rstrip(".")
        yield entry(Level.ERROR, f"worker {name}", f"{problem}. {error.advice}")
    for queue in status["queues"] or ():
        if not queue["active"]:
            yield entry(Level.WARNING, f"queue {queue['name']}", queue["message"])
    for queue in status["localQueues"] or ():
        if not queue["active"]:
            subject = f"LocalQueue {queue['namespace']}/{queue['name']}"
            yield entry(Level.WARNING, subject, f"{queue['reason']}: {queue['message']}")
    for offer in offers:
        if offer["state"] == "ManualActionRequired":
            subject = f"offer {offer['namespace']}/{offer['name']}"
            yield entry(Level.WARNING, subject, "It waits for `hub offer accept` or `refuse`")
    for reservation in status["reservations"] or ():
        if phase := _UNHONOURED.get(reservation["phase"]):
            yield entry(Level.WARNING, f"reservation {reservation['name']}", f"{phase}. {reservation['message']}")


def _of_worker(worker: Json, now: datetime) -> Iterator[Json]:
    subject, expires_at = f"worker {worker['name']}", worker["credentialExpiresAt"]
    if not worker["active"]:
        fate = _OUTAGE_STATES.get(worker["fate"], "")
        yield entry(Level.ERROR, subject, f"{worker['reason']}: {worker['message']}.{fate}")
    if worker["restrictions"]:
        yield entry(Level.ERROR, subject, f"The hub's account lacks rights there. {worker['restrictions']}")
    if expires_at and expires_at <= now:
        yield entry(Level.ERROR, subject, f"Its credential expired at {readable_time(expires_at)}")
    elif expires_at and expires_at < now + NOTICE:
        yield entry(Level.WARNING, subject, f"Its credential expires at {readable_time(expires_at)}")
    if worker["closed"]:
        yield entry(Level.WARNING, subject, f"It gets no new jobs, since {worker['closed']}")
