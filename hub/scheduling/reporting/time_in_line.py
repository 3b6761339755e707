"""When a workload's time in line begins. Its age in the queue is another matter: a preempted job keeps its place."""

from datetime import datetime

from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import WorkloadChange

IN_LINE = frozenset({State.PENDING, State.INADMISSIBLE, State.RESERVED})


def entry_of(change: WorkloadChange) -> datetime | None:
    """When it got in line, if this change puts it there and that is later than its submission."""
    old, new, at = change
    if new.state not in IN_LINE or (old and old.state in IN_LINE):
        return None
    if old is None:
        # It may have waited for its dependencies in the backlog.
        return new.queued_at if new.verdict and new.queued_at > new.submitted_at else None
    # One that a worker refused, or that only lost a reservation, has been waiting all along.
    has_run = new.ended_attempt and new.ended_attempt.started_at and not (old.eviction and old.eviction.withdrawn)
    return at if has_run or old.state is State.SUSPENDED else None
