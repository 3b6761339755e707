"""Remembering the workers that did not run a job, so that others are tried first."""

from dataclasses import replace
from datetime import datetime

from hub.lifecycle.model.records import Setback
from hub.lifecycle.workers.backoff import delay_after


def after(
    earlier: tuple[Setback, ...], worker: str, message: str, now: datetime, most_failures: int | None
) -> tuple[Setback, ...]:
    """Without `most_failures` it is the kind of setback, such as an eviction, that may recur for ever."""
    last = next((setback for setback in earlier if setback.worker == worker), Setback(worker, 0, "", None))
    count, failures = last.count + 1, last.failures + (most_failures is not None)
    if most_failures is not None and failures >= most_failures:
        why = f"given up after {failures} tries, until the Workload is deactivated and activated again: {message}"
        setback = Setback(worker, count, why, None, failures, final=True)
    else:
        setback = Setback(worker, count, message, now + delay_after(count), failures)
    return (*(other for other in earlier if other is not last), setback)


def at(setbacks: tuple[Setback, ...], now: datetime) -> tuple[Setback, ...]:
    return tuple(replace(s, until=None) if s.until and s.until <= now else s for s in setbacks)
