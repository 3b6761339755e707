"""How long a workload is expected to run: for its time limit, or else for as long as like jobs have."""

import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from hub.lifecycle.model.records import State
from hub.lifecycle.model.workload import Workload
from hub.scheduling.estimates.estimate import Basis

Size = tuple[tuple[int, tuple[tuple[str, int], ...]], ...]
"""For each pod set, its count and what one pod requests."""


class Submitter(NamedTuple):
    namespace: str
    name: str


class Likeness(NamedTuple):
    """Like jobs have the same."""

    submitter: Submitter
    local_queue: str
    size: Size


class RunTime(NamedTuple):
    whole: timedelta
    """Of one admission, from its beginning."""
    basis: Basis


def submitter_of(workload: Workload) -> Submitter:
    return Submitter(workload.key.namespace, workload.submitter or "")


def likeness_of(workload: Workload) -> Likeness:
    size = tuple((pod_set.count, pod_set.requests) for pod_set in workload.demand.pod_sets)
    return Likeness(submitter_of(workload), workload.demand.local_queue, size)


class History:
    def __init__(self, finished: Iterable[tuple[Likeness, float]] = ()) -> None:
        """From jobs that have finished, each with the seconds that it ran."""
        self._seconds: dict[Likeness, list[float]] = defaultdict(list)
        for likeness, seconds in finished:
            self._seconds[likeness].append(seconds)
        for of_like_jobs in self._seconds.values():
            of_like_jobs.sort()

    def run_time(self, workload: Workload, now: datetime) -> RunTime | None:
        """Only like jobs that ran for longer than it has so far say anything about it."""
        so_far = now - (workload.admitted_at or now)
        if workload.state is State.STOPPING:
            return RunTime(so_far, Basis.TIME_LIMITS)
        if limit := workload.time_limit:
            return RunTime(timedelta(seconds=limit), Basis.TIME_LIMITS)
        seconds = self._seconds.get(likeness_of(workload), [])
        longer = seconds[bisect_right(seconds, so_far.total_seconds()) :]
        return RunTime(timedelta(seconds=statistics.median(longer)), Basis.HISTORY) if longer else None
