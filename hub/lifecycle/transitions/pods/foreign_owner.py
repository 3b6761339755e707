"""The stop of an evicted Workload whose pods another project's controller runs.

The hub cannot see those pods. By Kueue's protocol the owner stops them and then clears the admission, so the quota is
held until then. An owner that never does is given up, after as long as a lost worker.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.observation import Observation
from hub.lifecycle.transitions.pods.stopping_pods import USUAL_STOP


def hold_up(workload: Workload, eviction: Eviction, seen: Observation, now: datetime) -> Cause | None:
    """Why it keeps its quota. None once it need not."""
    if workload.job_kind or seen.demand is None:
        return None
    # A preemption can come while the admission is still being written, which would then be adopted as another's.
    is_unwritten = seen.object and not (seen.object.has_admission or seen.object.counts_evictions_of(workload))
    if is_unwritten and eviction.outcome is Outcome.PREEMPTED:
        return eviction.cause
    if workload.admitted_at is None:
        return None
    if not (seen.object and seen.object.has_foreign_owner and seen.object.has_admission):
        return None
    if (told_at := _told_at(eviction, seen)) is None:
        return eviction.cause
    limit = told_at + seen.limits.worker_lost_timeout
    if limit <= now:
        return None
    if now < told_at + USUAL_STOP:
        return eviction.cause
    return Cause(
        Reason.STOP_OVERDUE,
        "Its owner has not cleared status.admission since the eviction. "
        f"It keeps its quota until that or its deletion, or until {limit.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    )


def deadlines(eviction: Eviction, seen: Observation) -> Iterator[datetime]:
    if told_at := _told_at(eviction, seen):
        yield from (told_at + USUAL_STOP, told_at + seen.limits.worker_lost_timeout)


def _told_at(eviction: Eviction, seen: Observation) -> datetime | None:
    """The owner's time runs from when it can see the eviction, so that the hub's own downtime takes none of it."""
    shown = seen.object.evicted if seen.object else None
    return max(shown.at, eviction.at or shown.at) if shown else None
