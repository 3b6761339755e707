"""The clocks of an admitted workload: its maximum execution time, and the waits for its pods."""

import math
from dataclasses import replace
from datetime import datetime, timedelta

from hub.config import WaitForPodsReady
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import WAITING, Demand, Eviction, Outcome, State, Timing
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.observation import Observation, Reachability
from hub.lifecycle.transitions.pods import foreign_owner, starting_pods, stopping_pods

OUT_OF_TIME = Cause(Reason.OUT_OF_TIME, "It exceeded its maximum execution time")
_OUT_OF_TRIES = Cause(Reason.OUT_OF_TRIES, "Its pods were not ready in time, too many times")


def wakes_at(workload: Workload, seen: Observation, now: datetime) -> datetime | None:
    """When the record may change although nothing else has.

    A deadline that has passed was met, or is put off until its worker can be seen. It must not hide a later one.
    """
    times: list[datetime | None]
    if workload.state in WAITING or workload.search:
        own = workload.search.review_at if workload.search else workload.timing.requeue_at
        times = [own, *(failed_placement.until for failed_placement in workload.failed_placements)]
    elif workload.state is State.STOPPING and workload.live_attempt:
        times = list(stopping_pods.deadlines(workload, seen))
    elif workload.state is State.STOPPING:
        times = list(foreign_owner.deadlines(workload.eviction, seen)) if workload.eviction else []
    else:
        of_pods = starting_pods.deadlines(workload, seen.remote, seen.limits.unscheduled_timeout)
        times = [_time_limit(workload), _ready_limit(workload, seen.wait_for_pods_ready), *of_pods]
    return min((time for time in times if time and time > now), default=None)


def overdue(
    workload: Workload, wait_for_pods_ready: WaitForPodsReady | None, now: datetime
) -> tuple[Eviction, Timing] | None:
    """`wait_for_pods_ready` is None also while the pods cannot be seen, since unknown is not unready."""
    timing = workload.timing
    if (limit := _time_limit(workload)) and limit <= now:
        return Eviction(Outcome.EVICTED, _out_of_time(workload.demand)), timing
    if not (wait_for_pods_ready and (limit := _ready_limit(workload, wait_for_pods_ready)) and limit <= now):
        return None
    strategy, count = wait_for_pods_ready.requeuing_strategy, timing.timeouts + 1
    if strategy.backoff_limit_count is not None and count > strategy.backoff_limit_count:
        return Eviction(Outcome.EVICTED, _OUT_OF_TRIES), timing
    seconds = min(strategy.backoff_base_seconds * 2 ** min(count - 1, 32), strategy.backoff_max_seconds)
    cause = Cause(Reason.PODS_READY_TIMEOUT, f"Its pods were not ready in time; it queues again after {seconds} s")
    eviction = Eviction(Outcome.EVICTED, cause, in_recovery=timing.readiness_changed_at is not None)
    return eviction, replace(timing, timeouts=count, requeue_at=now + timedelta(seconds=seconds))


def with_reachability(timing: Timing, reach: Reachability, now: datetime) -> Timing:
    """Pauses the wait for its pods while their worker cannot be reached."""
    if reach is Reachability.UNREACHABLE and not (timing.pods_ready or timing.unseen_since):
        return replace(timing, unseen_since=now)
    if reach is Reachability.CONNECTED and timing.unseen_since:
        unseen = timing.unseen_seconds + (now - timing.unseen_since).total_seconds()
        return replace(timing, unseen_since=None, unseen_seconds=unseen)
    return timing


def after_stop(workload: Workload, now: datetime) -> Timing:
    """With this admission's time added. A deactivation for running too long starts the count again."""
    timing, since = workload.timing, workload.admitted_at
    ended = workload.eviction.at if workload.eviction and workload.eviction.at else now
    ran = timing.ran_seconds + (ended - since).total_seconds() if since else timing.ran_seconds
    out_of_time = workload.eviction and workload.eviction.cause.reason is Reason.OUT_OF_TIME
    return Timing(
        0 if out_of_time else ran,
        timeouts=timing.timeouts,
        requeue_at=timing.requeue_at,
        deactivation=timing.deactivation,
    )


def _out_of_time(demand: Demand) -> Cause:
    if demand.max_seconds or not demand.queue_seconds:
        return OUT_OF_TIME
    return Cause(Reason.OUT_OF_TIME, f"It exceeded the time limit of {demand.queue_seconds} s that it has in its queue")


def _time_limit(workload: Workload) -> datetime | None:
    demand, since = workload.demand, workload.admitted_at
    if not (since and (demand.max_seconds or demand.queue_seconds)):
        return None
    left = demand.max_seconds - workload.timing.ran_seconds if demand.max_seconds else math.inf
    return since + timedelta(seconds=min(left, demand.queue_seconds or math.inf))


def _ready_limit(workload: Workload, wait_for_pods_ready: WaitForPodsReady | None) -> datetime | None:
    timing = workload.timing
    if wait_for_pods_ready is None or workload.admitted_at is None or timing.pods_ready:
        return None
    unseen = timedelta(seconds=timing.unseen_seconds)
    if timing.readiness_changed_at is None:
        return (timing.last_made_at or workload.admitted_at) + wait_for_pods_ready.timeout + unseen
    recovery = (
        wait_for_pods_ready.timeout
        if wait_for_pods_ready.recovery_timeout is None
        else wait_for_pods_ready.recovery_timeout
    )
    return timing.readiness_changed_at + recovery + unseen if recovery else None
