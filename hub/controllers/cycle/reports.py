"""What actors and operators have reported about attempts, kept for as long as those are open."""

from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.controllers.state.dirty_set import Dirty
from hub.lifecycle.transitions.observation import Rejection


class AttemptReports(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.rejections: dict[str, Rejection] = {}
        """By attempt, nomination or reservation."""
        self.forgotten: set[str] = set()
        """Attempts whose stop an operator has given up waiting for."""
        context.topics.committed.subscribe(self._drop_closed)

    def take(self, dirty: Dirty) -> None:
        for attempt, rejection in dirty.rejections.items():
            if rejection and self._workload_cache.is_open(attempt):
                self.rejections[attempt] = rejection
            else:
                self.rejections.pop(attempt, None)
        self.forgotten.update(filter(self._workload_cache.is_open, dirty.forgotten))

    def _drop_closed(self, committed: Committed) -> None:
        for change in committed.changes if self.rejections or self.forgotten else ():
            for attempt in change.closed_ids:
                self.rejections.pop(attempt, None)
                self.forgotten.discard(attempt)
