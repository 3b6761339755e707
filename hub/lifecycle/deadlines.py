"""The clocks of an admitted workload: its maximum execution time, and the wait for its pods to be ready."""

from dataclasses import replace
from datetime import datetime, timedelta

from hub.config import WaitForPodsReady
from hub.lifecycle.records import WAITING, Cause, Outcome, State, Stop, Timing, Workload

PODS_READY_TIMEOUT = "PodsReadyTimeout"
_OUT_OF_TIME = Cause("DeactivatedDueToMaximumExecutionTimeExceeded", "It exceeded its maximum execution time")
_OUT_OF_TRIES = Cause("DeactivatedDueToRequeuingLimitExceeded", "Its pods were not ready in time, too many times")


def wakes_at(workload: Workload, patience: WaitForPodsReady | None) -> datetime | None:
    """When the record will change although nothing else has."""
    times: list[datetime | None] = []
    if workload.state in WAITING:
        times = [workload.timing.requeue_at, *(setback.until for setback in workload.setbacks)]
    elif workload.state is not State.STOPPING:
        times = [_time_limit(workload), _ready_limit(workload, patience)]
    return min(filter(None, times), default=None)


def overdue(workload: Workload, patience: WaitForPodsReady | None, now: datetime) -> tuple[Stop, Timing] | None:
    """`patience` is None also while the pods cannot be seen, since unknown is not unready."""
    timing = workload.timing
    if (limit := _time_limit(workload)) and limit <= now:
        return Stop(Outcome.EVICTED, _OUT_OF_TIME), replace(timing, deactivation=_OUT_OF_TIME)
    if not (patience and (limit := _ready_limit(workload, patience)) and limit <= now):
        return None
    strategy, count = patience.requeuing_strategy, timing.timeouts + 1
    if strategy.backoff_limit_count is not None and count > strategy.backoff_limit_count:
        return Stop(Outcome.EVICTED, _OUT_OF_TRIES), replace(timing, deactivation=_OUT_OF_TRIES)
    seconds = min(strategy.backoff_base_seconds * 2 ** min(count - 1, 32), strategy.backoff_max_seconds)
    cause = Cause(PODS_READY_TIMEOUT, f"Its pods were not ready in time; it queues again after {seconds} s")
    return Stop(Outcome.EVICTED, cause), replace(timing, timeouts=count, requeue_at=now + timedelta(seconds=seconds))


def after_stop(workload: Workload, now: datetime) -> Timing:
    """With this admission's time added. A deactivation for running too long starts the count again."""
    timing, reservation = workload.timing, workload.reservation
    ended = workload.stop.at if workload.stop and workload.stop.at else now
    ran = timing.ran_seconds + (ended - reservation.reserved_at).total_seconds() if reservation else timing.ran_seconds
    out_of_time = workload.stop and workload.stop.cause == _OUT_OF_TIME
    return replace(timing, ran_seconds=0 if out_of_time else ran, pods_ready=False, readiness_changed_at=None)


def _time_limit(workload: Workload) -> datetime | None:
    seconds, reservation = workload.demand.max_seconds, workload.reservation
    if not (seconds and reservation):
        return None
    return reservation.reserved_at + timedelta(seconds=seconds - workload.timing.ran_seconds)


def _ready_limit(workload: Workload, patience: WaitForPodsReady | None) -> datetime | None:
    timing = workload.timing
    if patience is None or workload.reservation is None or timing.pods_ready:
        return None
    if timing.readiness_changed_at is None:
        return workload.reservation.reserved_at + patience.timeout
    recovery = patience.timeout if patience.recovery_timeout is None else patience.recovery_timeout
    return timing.readiness_changed_at + recovery if recovery else None
