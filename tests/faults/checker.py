"""Judges a chaos run by what the nodes recorded, what was submitted, and which faults there were.

It asks neither the hub nor its database, and shares no code with it.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

ATTEMPT = "federation.hub/attempt"
KILLED = 137
# Failures this close together may be one outage to a hub that is backing off between them.
_ONE_OUTAGE_SECONDS = 90
# A job that was released before its worker went away can start late, as the worker's controllers catch up.
_LATE_START_SECONDS = 45
# A hub that was down or frozen may not have seen an end that came this long before its worker went away.
_UNSEEN_END_SECONDS = 90


class Submission(NamedTuple):
    queue: str
    cpu: int
    exit: int
    policy: str
    preemptible: bool
    at: float


class Run(NamedTuple):
    job: str
    attempt: str
    worker: str
    start: float
    end: float
    exit: int | None


class Outage(NamedTuple):
    worker: str
    start: float
    end: float


@dataclass
class History:
    quotas: dict[str, int]
    lost_after: float
    submitted: dict[str, Submission] = field(default_factory=dict)
    outages: list[Outage] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    results: dict[str, str | None] = field(default_factory=dict)
    """What each Job on the manager says in the end."""
    leftovers: list[str] = field(default_factory=list)


def read_runs(sandbox, namespace):
    def entries(path):
        return map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else ())

    runs = []
    for worker in sandbox.workers:
        ends = {entry["uid"]: (entry["time"], entry["exit"]) for entry in entries(sandbox.pod_endings(worker))}
        for pod in entries(sandbox.pod_record(worker)):
            if pod["namespace"] == namespace:
                job, attempt = pod["labels"]["job-name"], pod["labels"][ATTEMPT]
                runs.append(Run(job, attempt, worker, pod["time"], *ends.get(pod["uid"], (math.inf, None))))
    return sorted(runs, key=lambda run: run.start)


def given_up_at(history, run):
    """The earliest time at which the hub was allowed to give this run up."""
    job, own = history.submitted[run.job], [outage for outage in history.outages if outage.worker == run.worker]
    times = [math.inf]
    for outage in own if job.policy == "Requeue" else ():
        began = min(other.start for other in own if outage.start - _ONE_OUTAGE_SECONDS <= other.end)
        due = max(began + history.lost_after, outage.start)
        caught = began - _UNSEEN_END_SECONDS <= run.end and run.start <= outage.end + _LATE_START_SECONDS
        if caught and max(due, job.at) <= outage.end:
            times.append(due)
    return min(times)


def violations(history):
    return [
        *_lost(history),
        *_double_runs(history),
        *_overruns(history),
        *(f"left over: {x}" for x in history.leftovers),
    ]


def by_job(history):
    runs = defaultdict(list)
    for run in history.runs:
        runs[run.job].append(run)
    return runs


def _lost(history):
    runs = by_job(history)
    for name, job in history.submitted.items():
        expected = "Failed" if job.exit else "Complete"
        if history.results.get(name) != expected:
            yield f"lost: {name} should be {expected}, and is {history.results.get(name)}"
        elif not any(run.exit == job.exit for run in runs[name]):
            yield f"lost: {name} is {expected}, but no pod of it ran to its end"


def _double_runs(history):
    for name, runs in by_job(history).items():
        for first, second in combinations(runs, 2):
            if first.attempt == second.attempt:
                yield f"double run: one attempt of {name} had two pods on {first.worker}"
                continue
            if given_up_at(history, first) <= second.start or given_up_at(history, second) <= first.start:
                continue
            if second.start < first.end:
                yield f"double run: {name} ran on {first.worker} and {second.worker} at once"
            elif not history.submitted[name].preemptible:
                yield f"double run: {name} ran again on {second.worker} after {first.worker}"


def _overruns(history):
    steps = defaultdict(list)
    for run in history.runs:
        job, end = history.submitted[run.job], min(run.end, given_up_at(history, run))
        if run.start < end:
            steps[job.queue] += [(run.start, job.cpu), (end, -job.cpu)]
    for queue, changes in steps.items():
        used = peak = 0
        for _, change in sorted(changes):
            peak = max(peak, used := used + change)
        if peak > history.quotas[queue]:
            yield f"quota overrun: {queue} ran {peak} CPUs of {history.quotas[queue]}"
