"""What deserves an operator's attention, the worst first."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from hub.api.model import Json
from hub.api.reservations import ReservationPhase
from hub.lifecycle.model.causes import POD_TROUBLES, Reason
from hub.lifecycle.model.records import State

WORKER_ALARMS = {"Braked": "error", "Leftovers": "warning"}
"""Conditions of a MultiKueueCluster."""
NAMED_BY_JOB = (Reason.INTERNAL_ERROR, *POD_TROUBLES)
"""Reasons for which the jobs are listed one by one."""
_NOTICE = timedelta(days=7)
_STUCK = {
    Reason.WORKER_UNREACHABLE: "on a worker that cannot be reached",
    Reason.STOP_REFUSED: "cannot be stopped, as their worker refuses",
    Reason.HELD_BY_BRAKE: "held by the brake; see `hub gc --dry-run`",
    Reason.KIND_UNREADABLE: "of a kind that the hub cannot read on the manager",
    "HeldInBacklog": "in a backlog that was restored; see `hub backlog list`, then `hub backlog release`",
    "RefusedInBacklog": "in the backlog, and refused by the manager; see `hub backlog jobs --state refused`",
}
_UNHONOURED = {ReservationPhase.AT_RISK: "At risk", ReservationPhase.REFUSED: "Refused"}
_OUTAGE_STATES = {
    "lost": " Its jobs were given up, unless their policy is Wait.",
    "forgotten": " An operator gave it up.",
}


def trouble(
    status: Json, offers: Iterable[Json], alarms: Iterable[tuple[str, Json]], jobs: Sequence[Json], now: datetime
) -> list[Json]:
    """From those parts of the status that the viewer may see. `jobs` are the first few in `NAMED_BY_JOB`."""
    found = [] if status["leading"] else [_entry("error", "hub", "No replica leads, so no job is admitted or ended")]
    found += [_entry(WORKER_ALARMS[each["type"]], f"worker {worker}", each["message"]) for worker, each in alarms]
    found += _of_jobs(jobs, status["workloads"] or ())
    for worker in status["workers"] or ():
        found += _of_worker(worker, now)
    found += [_entry("warning", f"queue {q['name']}", q["message"]) for q in status["queues"] or () if not q["active"]]
    found += [
        _entry("warning", f"offer {offer['namespace']}/{offer['name']}", "It waits for `hub offer accept` or `refuse`")
        for offer in offers
        if offer["state"] == "ManualActionRequired"
    ]
    found += [
        _entry("warning", f"reservation {each['name']}", f"{_UNHONOURED[each['phase']]}. {each['message']}")
        for each in status.get("reservations") or ()
        if each["phase"] in _UNHONOURED
    ]
    for group in status["workloads"] or ():
        subject = f"{group['count']} workload{'s' * (group['count'] != 1)}"
        if group["reason"] in _STUCK:
            found.append(_entry("warning", subject, _STUCK[group["reason"]].capitalize()))
        elif group["state"] == State.INADMISSIBLE and group["reason"] not in (
            Reason.BACKING_OFF,
            Reason.INTERNAL_ERROR,
        ):
            why = "see `hub backlog list`" if group["reason"] == "InBacklog" else group["reason"]
            found.append(_entry("warning", subject, f"Cannot get in line: {why}"))
    return sorted(found, key=lambda entry: entry["severity"])


def _of_jobs(jobs: Sequence[Json], groups: Iterable[Json]) -> Iterator[Json]:
    for job in jobs:
        severity = "error" if job["reason"] in (Reason.POD_STUCK, Reason.INTERNAL_ERROR) else "warning"
        yield _entry(severity, f"job {job['namespace']}/{job['name']}", job["message"])
    if (more := sum(group["count"] for group in groups if group["reason"] in NAMED_BY_JOB) - len(jobs)) > 0:
        yield _entry("warning", f"{more} more", "They have such trouble too; see the reason in report.workloads")


def _of_worker(worker: Json, now: datetime) -> Iterator[Json]:
    subject, expires_at = f"worker {worker['name']}", worker["credentialExpiresAt"]
    if not worker["active"]:
        yield _entry(
            "error", subject, f"{worker['reason']}: {worker['message']}.{_OUTAGE_STATES.get(worker['fate'], '')}"
        )
    if expires_at and expires_at < now + _NOTICE:
        verb = "expires" if expires_at > now else "expired"
        yield _entry("warning", subject, f"Its credential {verb} at {expires_at:%Y-%m-%d %H:%M} UTC")
    if worker["closed"]:
        yield _entry("warning", subject, f"It gets no new jobs, since {worker['closed']}")


def _entry(severity: str, subject: str, message: str) -> Json:
    return {"severity": severity, "subject": subject, "message": message}
