"""What a ClusterQueue's default and maximum time limits mean for one workload."""

from dataclasses import replace
from datetime import timedelta

from hub.api import keys
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Demand
from hub.scheduling.config.policy import ClusterQueue

_LONGEST = 2**31 - 1
_OPERATOR_FIRST_SECONDS = 300
"""An operator counts a deadline from a later moment than the hub, and is to be the one that ends the job."""


def under_limits_of(queue: ClusterQueue, demand: Demand) -> tuple[Demand, Cause | None]:
    """The demand with the limit that the queue gives it, and why the queue does not take it, if so."""
    own = min(filter(None, (demand.max_seconds, demand.deadline_seconds)), default=None)
    if own is None:
        return replace(demand, queue_seconds=queue.default_time_limit) if queue.default_time_limit else demand, None
    if queue.max_time_limit and own > queue.max_time_limit:
        message = (
            f"Its time limit of {own} s is longer than the {queue.max_time_limit} s that ClusterQueue {queue.name} "
            f"allows. Lower its activeDeadlineSeconds or its label {keys.MAX_EXECUTION_TIME}"
        )
        return demand, Cause(Reason.TIME_LIMIT_TOO_LONG, message)
    # A deadline can be raised while the job runs, which must neither break the maximum nor delay a reserved start.
    ceiling = own if queue.backfills else queue.max_time_limit
    if ceiling is None or own == demand.max_seconds:
        return demand, None
    return replace(demand, queue_seconds=min(ceiling + _OPERATOR_FIRST_SECONDS, _LONGEST)), None


def held_to(demand: Demand, time_left: timedelta) -> Demand:
    """For a workload that may start because of its deadline, in any queue. It must not raise that any further."""
    if demand.deadline_seconds is None:
        return demand
    seconds = min(time_left // timedelta(seconds=1) + _OPERATOR_FIRST_SECONDS, demand.queue_seconds or _LONGEST)
    return replace(demand, queue_seconds=seconds) if seconds < _LONGEST else demand
