"""What a researcher is told of a job that a budget affects, beside its message: what that means, and the ways out."""

from hub.api import keys
from hub.api.model import Json
from hub.lifecycle.model.causes import Reason

_BY_REASON: dict[str, tuple[str, ...]] = {
    Reason.BUDGET_SPENT: (
        f"It goes on by itself once that budget renews, or once an admin raises {keys.BUDGET} on that queue",
        "To run it sooner, submit it to a queue with budget left; `hub status` shows your queues and their budgets",
    ),
    Reason.INVALID_BUDGET: (
        "The job is not at fault. It goes on by itself once an admin has mended that annotation of the queue",
    ),
}
_LOWERED = (
    "A budget of its queue is spent, so it goes after other jobs, which may also preempt it",
    "It gets its own priority back once that budget renews or an admin raises it; `hub status` shows the budget",
)


def advice(job: Json) -> list[str]:
    """For a job or a group of jobs, as the reports give them. One in the backlog has its cause in `heldBy`."""
    reason, is_lowered = job.get("heldBy") or job["reason"], job.get("loweredFrom") is not None
    return [] if job.get("endedAt") else [*_BY_REASON.get(reason, ()), *(_LOWERED if is_lowered else ())]
