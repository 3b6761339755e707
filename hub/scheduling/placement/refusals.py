"""What the workers have against a job. Each worker's verdict is that of the flavor in which it comes nearest."""

from collections.abc import Mapping, Sequence
from itertools import islice

from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import MANAGER
from hub.scheduling.placement.worker_filter import WorkerFilter

_WORKERS_NAMED = 8


def why_not(worker: str, by_flavor: Sequence[WorkerFilter]) -> str | None:
    """Given that no plain worker has room. None for a queued worker that could be asked."""
    verdicts = [each.why_not(worker) for each in by_flavor]
    return None if None in verdicts else min(filter(None, verdicts), key=lambda verdict: verdict.distance).text


def reasons(by_flavor: Sequence[WorkerFilter], first: Mapping[str, str]) -> str:
    """For a few workers. Those that the job itself rules out come last."""
    named = by_flavor[0].affinity.names
    workers = sorted(by_flavor[0].workers, key=lambda w: (w not in first, bool(named) and w not in named))
    every = (f"{worker}: {why}" for worker in workers if (why := first.get(worker) or why_not(worker, by_flavor)))
    listed = list(islice(every, _WORKERS_NAMED))
    if len(listed) == _WORKERS_NAMED < len(workers):
        listed.append(f"and {len(workers) - _WORKERS_NAMED} more")
    if unknown := [name for name in named if name not in by_flavor[0].check.workers][:_WORKERS_NAMED]:
        listed.append(f"not among the queue's workers: {', '.join(unknown)}")
    return "; ".join(listed)


def refusal(by_flavor: Sequence[WorkerFilter]) -> Cause:
    if MANAGER in by_flavor[0].workers:
        return Cause(Reason.NO_WORKER, f"The manager cannot take it: {why_not(MANAGER, by_flavor)}")
    return Cause(Reason.NO_WORKER, f"No worker can take it. {reasons(by_flavor, {})}")
