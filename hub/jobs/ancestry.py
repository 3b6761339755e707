"""Jobs that descend from a queued job. They run on its quota, and so only while it runs in their cluster."""

from collections.abc import Sequence

from hub.api import keys
from hub.jobs.job import Job


def lets_children_run(job: Job) -> bool:
    """The hub unsuspends a queued job only while it is admitted."""
    return not (job.suspended or job.result or job.managed_by == keys.MULTIKUEUE)


def reason_to_suspend(ancestors: Sequence[Job]) -> str | None:
    """`ancestors` go from a job's parent to the topmost one that asks for a queue."""
    parent, top = ancestors[0], ancestors[-1]
    is_clean_up = parent.meta.deleting and parent.kind.cleans_up_with_a_job
    if lets_children_run(top) or is_clean_up or top.is_exempt:
        return None
    if top.result:
        why = "has finished"
    else:
        why = "is for a worker to run" if top.managed_by == keys.MULTIKUEUE else "is not admitted"
    return f"it would run on the quota of {top.kind.resource.kind} {top.meta.name}, which {why}"
