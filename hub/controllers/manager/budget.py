"""The budget of calls that all writes for jobs on the manager share."""

from hub.api.resources import Key
from hub.controllers.runtime.call_budget import CallBudget, Priority
from hub.controllers.runtime.controller import Context, Controller

_PLACES = 24
_SPARE_PLACES = 8


class ManagerBudget(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.calls = CallBudget(context.lease, _PLACES, spare=_SPARE_PLACES)

    async def run(self) -> None:
        await self.calls.run()

    def priority_of(self, key: Key) -> Priority:
        workload = self._workload_cache.get(key)
        return Priority.ROUTINE if workload is None or workload.is_only_waiting else Priority.URGENT
