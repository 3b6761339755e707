"""While many admitted jobs wait to start, writes that no job waits for give way to theirs.

API servers set the pace, so this is what shortens a burst. It adds nothing to the rate that can be kept up for good.
"""

from hub.api.resources import Key
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.controllers.runtime.work_queue import WorkQueue

LONGEST_DELAY_SECONDS = 60
_BEGINS_AT = 20
_ENDS_AT = 4


class Rush(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.is_on = False
        self._starting: set[Key] = set()
        self._held_back: dict[tuple[WorkQueue[Key], Key], None] = {}
        context.topics.committed.subscribe(self._count)

    def _count(self, committed: Committed) -> None:
        for change in committed.changes:
            (self._starting.add if change.new.is_starting else self._starting.discard)(change.new.key)
        self.is_on = len(self._starting) > _ENDS_AT if self.is_on else len(self._starting) >= _BEGINS_AT
        if not self.is_on:
            for queue, key in self._held_back:
                queue.add(key, urgent=False)
            self._held_back.clear()

    def holds_back(self, queue: WorkQueue[Key], key: Key) -> bool:
        """If so, the key gets another turn when the rush is over or it has waited too long."""
        if self.is_on and not queue.has_waited(key, LONGEST_DELAY_SECONDS):
            self._held_back[queue, key] = None
            return True
        self._held_back.pop((queue, key), None)
        return False
