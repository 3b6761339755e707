"""An actor's reports to the cycle that a cluster did not take a step for an attempt."""

from hub.controllers.runtime.controller import Context
from hub.controllers.runtime.topics import Committed
from hub.lifecycle.transitions.observation import Rejection


class RejectionReporter:
    """It remembers what it has reported, so that the actor does not try again before the cycle has answered."""

    def __init__(self, context: Context) -> None:
        self._workload_cache = context.workload_cache
        self._dirty_set = context.dirty_set
        self._reported: dict[str, Rejection] = {}
        context.topics.committed.subscribe(self._forget_answered)

    def __contains__(self, attempt: str) -> bool:
        return attempt in self._reported

    def report(self, attempt: str, rejection: Rejection) -> None:
        """Or for what stands for an attempt until there is one: a nomination, or the reservation."""
        if self._workload_cache.is_open(attempt) and self._reported.get(attempt) != rejection:
            self._reported[attempt] = rejection
            self._dirty_set.rejected(attempt, rejection)

    def withdraw(self, attempt: str) -> None:
        """What was refused has since been done."""
        if self._reported.pop(attempt, None):
            self._dirty_set.rejected(attempt, None)

    def _forget_answered(self, committed: Committed) -> None:
        for change in committed.changes if self._reported else ():
            for attempt in change.closed_ids:
                self._reported.pop(attempt, None)
