"""What is wrong with the jobs that a viewer may list. A hold, a cap or a dependency that can still be met is not."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from hub.api.meta import readable_time
from hub.api.model import Json
from hub.install.finding import Level
from hub.lifecycle.model.causes import POD_TROUBLES, UNMET_DEPENDENCIES, Reason
from hub.lifecycle.model.records import State
from hub.server.reports.backlog_job import BacklogReason
from hub.server.reports.fleet.trouble.entries import NOTICE, Visible, entry, workloads
from hub.store.db.database import Transaction
from hub.store.queries import troubled

_MOST_NAMED = 10
_ONE_BY_ONE = (Reason.INTERNAL_ERROR, *POD_TROUBLES)
_TO_MEND = (Reason.PRIORITY_CLASS_NOT_FOUND, Reason.PRIORITY_CLASS_NOT_ALLOWED, *UNMET_DEPENDENCIES)
_OF_BUDGETS = (Reason.BUDGET_SPENT, Reason.INVALID_BUDGET)
_LISTED_ELSEWHERE = (*_ONE_BY_ONE, *_TO_MEND, *_OF_BUDGETS)
_STUCK = {
    Reason.WORKER_UNREACHABLE: "On a worker that cannot be reached",
    Reason.STOP_REFUSED: "Cannot be stopped, as their worker refuses",
    Reason.HELD_BY_BRAKE: "Held by the brake; see `hub gc --dry-run`",
    Reason.KIND_UNREADABLE: "Of a kind that the hub cannot read on the manager",
    BacklogReason.HELD: "In a backlog that was restored; see `hub backlog list`, then `hub backlog release`",
    BacklogReason.REFUSED: "In the backlog, and refused by the manager; see `hub backlog jobs --state refused`",
}


async def of_jobs(transaction: Transaction, visible: Visible) -> list[Json]:
    scope, groups = visible.scope, visible.status["workloads"]
    if scope is None:
        return []
    return [
        *_one_by_one(await troubled.with_reason(transaction, scope, _ONE_BY_ONE, _MOST_NAMED), groups),
        *_to_mend(await troubled.to_mend(transaction, scope, _TO_MEND, _MOST_NAMED)),
        *_drained(await troubled.facing_a_drain(transaction, scope), visible.now),
        *_by_reason(groups, held_in_backlog=sum(each["inBacklog"] for each in visible.held)),
    ]


def _one_by_one(jobs: Sequence[Json], groups: Sequence[Json]) -> Iterator[Json]:
    for job in jobs:
        severity = Level.ERROR if job["reason"] in (Reason.POD_STUCK, Reason.INTERNAL_ERROR) else Level.WARNING
        yield entry(severity, f"job {job['namespace']}/{job['name']}", job["message"], job)
    if (more := sum(group["count"] for group in groups if group["reason"] in _ONE_BY_ONE) - len(jobs)) > 0:
        yield entry(Level.WARNING, f"{more} more", "They have such trouble too; see `hub jobs`")


def _to_mend(alike: Sequence[Json]) -> Iterator[Json]:
    for first in alike:
        others = f" and {first['count'] - 1:,} more" if first["count"] > 1 else ""
        yield entry(Level.WARNING, f"job {first['namespace']}/{first['name']}{others}", first["message"], first)
    if alike and (more := alike[0]["of"] - len(alike)):
        yield entry(Level.WARNING, f"{more} more", "Such mistakes are listed once these are mended")


def _drained(drains: Sequence[Json], now: datetime) -> Iterator[Json]:
    for drain in drains:
        if drain["drainBy"] < now + NOTICE:
            message = f"Deadline {readable_time(drain['drainBy'])}. {drain['drainMessage']}"
            yield entry(Level.WARNING, workloads(drain["count"]), message)


def _by_reason(groups: Sequence[Json], held_in_backlog: int) -> Iterator[Json]:
    for group in groups:
        reason = group["reason"]
        if reason in _STUCK:
            yield entry(Level.WARNING, workloads(group["count"]), _STUCK[reason])
        elif group["state"] == State.INADMISSIBLE and reason not in (Reason.BACKING_OFF, *_LISTED_ELSEWHERE):
            why = "see `hub backlog list`" if reason == BacklogReason.WAITING else reason
            if (count := group["count"] - (held_in_backlog if reason == BacklogReason.WAITING else 0)) > 0:
                yield entry(Level.WARNING, workloads(count), f"Cannot get in line: {why}")
