"""Judges a chaos run by what the workers recorded, what was submitted, and which faults there were.

It shares no code with the hub. Only the results of jobs from the backlog are the hub's word, since those Jobs leave
the manager. Each Pod of a group counts as a job.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

ATTEMPT = "federation.hub/attempt"
KILLED = 137
# The hub's stated limit on how long a stale job that will not go holds up its worker.
_STALE_SECONDS = 60


class Way(StrEnum):
    JOB = "Jobs"
    BACKLOG = "Jobs from the backlog"
    POD = "lone Pods"
    GROUP = "Pods in groups"


class Submission(NamedTuple):
    queue: str
    cpu: int
    exit: int
    policy: str
    preemptible: bool
    at: float = 0
    way: Way = Way.JOB
    group: str | None = None


class Run(NamedTuple):
    job: str
    attempt: str
    worker: str
    start: float
    end: float
    exit: int | None
    created: float
    """When its Job was made on the worker, rounded down to a second."""
    gone: float
    """When that Job was seen to be gone."""
    job_uid: str | None = None
    """Of that Job. A queued Pod has none."""


class Outage(NamedTuple):
    worker: str
    start: float
    end: float
    is_restart: bool = False
    """Of its API server, which the worker's own controllers notice too. Otherwise only the hub's link broke."""


@dataclass
class History:
    quotas: dict[str, int]
    lost_after: float
    submitted: dict[str, Submission] = field(default_factory=dict)
    outages: list[Outage] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    results: dict[str, str | None] = field(default_factory=dict)
    """What each job's owner is told in the end."""
    deleted: dict[str, float] = field(default_factory=dict)
    """When each Pod that its owner had to replace was first missed."""
    leftovers: list[str] = field(default_factory=list)


def read_runs(sandbox, namespace, lifetimes=None):
    """`lifetimes` has, by job and attempt, when its copy was created and gone. One that went unseen gets its pod's."""

    def entries(path):
        return map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else ())

    runs = []
    for worker in sandbox.workers:
        ends = {entry["uid"]: (entry["time"], entry["exit"]) for entry in entries(sandbox.pod_endings(worker))}
        for pod in entries(sandbox.pod_record(worker)):
            if pod["namespace"] == namespace:
                job, attempt = pod["labels"].get("job-name", pod["pod"]), pod["labels"][ATTEMPT]
                start, (end, status) = pod["time"], ends.get(pod["uid"], (math.inf, None))
                lifetime = (lifetimes or {}).get((job, attempt), (start, end))
                job_uid = pod["labels"].get("batch.kubernetes.io/controller-uid")
                runs.append(Run(job, attempt, worker, start, end, status, *lifetime, job_uid))
    return sorted(runs, key=lambda run: run.start)


def given_up_at(history, run):
    """The earliest time at which the hub was allowed to give this run up.

    Its worker must have failed, and failed still or again a timeout later, with the Job there all the while. A run
    that was sent to the worker in between shows that the hub had reached it again.
    """
    if history.submitted[run.job].policy != "Requeue":
        return math.inf
    own = [o for o in history.outages if o.worker == run.worker and run.created <= o.end and o.start <= run.gone]
    times = [math.inf]
    for first, last in combinations_with_replacement(sorted(own), 2):
        due = max(first.start + history.lost_after, last.start)
        reached = (other.worker == run.worker and first.end < other.created < last.start - 1 for other in history.runs)
        if due <= last.end and not any(reached):
            times.append(due)
    return min(times)


def repeats(history):
    """The second pods that workers made on their own.

    If an API server dies after storing a pod and before answering, the Job controller may make another.
    """
    return [
        second
        for runs in by_job(history).values()
        for first, second in combinations(runs, 2)
        if first.job_uid and first.job_uid == second.job_uid and _had_restart(history, second)
    ]


def _had_restart(history, run):
    restarts = (outage for outage in history.outages if outage.is_restart and outage.worker == run.worker)
    return any(run.created <= restart.end and restart.start <= run.start for restart in restarts)


def violations(history):
    return [
        *_lost(history),
        *_deleted_pods(history),
        *_double_runs(history),
        *_split_groups(history),
        *_overruns(history),
        *_early_work(history),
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


def _deleted_pods(history):
    """The hub deletes a Pod only to evict it. Of one that had started, `_double_runs` asks more."""
    for name, missed_at in history.deleted.items():
        job = history.submitted[name]
        had_outage = any(job.at <= outage.end and outage.start <= missed_at for outage in history.outages)
        if not (job.preemptible or (job.policy == "Requeue" and had_outage)):
            yield f"lost: Pod {name} was deleted, though nothing could evict it"


def _split_groups(history):
    """A group starts again only once all Pods of its last attempt have stopped, or are given up."""
    groups = defaultdict(list)
    for run in history.runs:
        if group := history.submitted[run.job].group:
            groups[group].append(run)
    for group, runs in groups.items():
        for first, second in combinations(runs, 2):
            is_excused = given_up_at(history, first) <= second.start or given_up_at(history, second) <= first.start
            if first.attempt != second.attempt and second.start < first.end and not is_excused:
                yield f"double run: {group} had {first.job} on {first.worker} and {second.job} on {second.worker}"


def _double_runs(history):
    by_workers = repeats(history)
    for name, runs in by_job(history).items():
        for first, second in combinations(runs, 2):
            if first.attempt == second.attempt:
                if second not in by_workers or first.job_uid != second.job_uid:
                    yield f"double run: one attempt of {name} had two pods on {first.worker}"
                continue
            if given_up_at(history, first) <= second.start or given_up_at(history, second) <= first.start:
                continue
            if second.start < first.end:
                yield f"double run: {name} ran on {first.worker} and {second.worker} at once"
            elif not _was_preemptible(history, first):
                yield f"double run: {name} ran again on {second.worker} after {first.worker}"


def _was_preemptible(history, run):
    """A job that may preempt it was waiting while it was there."""
    job = history.submitted[run.job]
    rivals = (history.submitted[other.job] for other in history.runs if other.created >= run.created)
    return job.preemptible and any(r.queue == job.queue and not r.preemptible and r.at <= run.gone for r in rivals)


def _early_work(history):
    """Once a job has been sent elsewhere, its old worker gets nothing new until the stale pod has ended."""
    for name, runs in by_job(history).items():
        for stale, moved in combinations(sorted(runs, key=lambda run: run.created), 2):
            ends = [o.end for o in history.outages if o.worker == stale.worker and o.start <= stale.end]
            until = min(stale.end, max(ends, default=-math.inf) + _STALE_SECONDS)
            for new in history.runs:
                if new.worker == stale.worker and moved.created + 1 < new.created and new.start < until:
                    yield f"early work: {new.job} started on {new.worker} while the stale {name} still ran there"


def _overruns(history):
    steps, by_workers = defaultdict(list), repeats(history)
    for run in history.runs:
        job, end = history.submitted[run.job], min(run.end, given_up_at(history, run))
        if run.start < end and run not in by_workers:
            steps[job.queue] += [(run.start, job.cpu), (end, -job.cpu)]
    for queue, changes in steps.items():
        used = peak = 0
        for _, change in sorted(changes):
            peak = max(peak, used := used + change)
        if peak > history.quotas[queue]:
            yield f"quota overrun: {queue} ran {peak} CPUs of {history.quotas[queue]}"
