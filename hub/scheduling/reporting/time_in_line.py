"""When a workload's time in line begins. Its age in the queue is another matter: a preempted job keeps its place."""

from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import WorkloadChange

IN_LINE = frozenset({State.PENDING, State.INADMISSIBLE, State.RESERVED})


def begins_to_wait(change: WorkloadChange) -> bool:
    """Whether its time in line counts from this change, and not from its submission or an earlier one."""
    old, new, _ = change
    if new.state not in IN_LINE or (old and old.state in IN_LINE):
        return False
    if old is None:
        return new.verdict is not None  # It has waited for its dependencies in the backlog.
    # One that a worker refused, or that only lost a reservation, has been waiting all along.
    has_run = new.ended_attempt and new.ended_attempt.started_at and not (old.eviction and old.eviction.withdrawn)
    return old.state is State.SUSPENDED or bool(has_run)
