"""Remembering the workers that did not run a job, so that others are tried first."""

from dataclasses import replace
from datetime import datetime

from hub.lifecycle.model.records import PlacementFailure
from hub.lifecycle.workers.backoff import delay_after


def after(
    earlier: tuple[PlacementFailure, ...], worker: str, message: str, now: datetime, most_failures: int | None
) -> tuple[PlacementFailure, ...]:
    """Without `most_failures` it is the kind of failed placement, such as an eviction, that may recur for ever."""
    last = next(
        (failed_placement for failed_placement in earlier if failed_placement.worker == worker),
        PlacementFailure(worker, 0, "", None),
    )
    count, failures = last.count + 1, last.failures + (most_failures is not None)
    if most_failures is not None and failures >= most_failures:
        why = f"given up after {failures} tries, until the Workload is deactivated and activated again: {message}"
        failed_placement = PlacementFailure(worker, count, why, None, failures, final=True)
    else:
        failed_placement = PlacementFailure(worker, count, message, now + delay_after(count), failures)
    return (*(other for other in earlier if other is not last), failed_placement)


def at(failed_placements: tuple[PlacementFailure, ...], now: datetime) -> tuple[PlacementFailure, ...]:
    return tuple(replace(s, until=None) if s.until and s.until <= now else s for s in failed_placements)
