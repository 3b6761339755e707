"""One worker, as one pass of the scheduler sees it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hub.api import quantity
from hub.api.quantity import Amounts
from hub.api.resources import Key
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.placement.worker_queues import WorkerQueues


class Unusable(NamedTuple):
    why: str
    is_undecided: bool = False
    """The hub is still finding out, so the worker may turn out to have room."""


CONNECTING = Unusable("connecting", is_undecided=True)
READING_RUNTIME_CLASS = Unusable("the hub is reading its RuntimeClass", is_undecided=True)


@dataclass(slots=True)
class WorkerSnapshot:
    capacity: FreeCapacity | WorkerQueues
    limits: WorkerLimits = field(default_factory=WorkerLimits)
    usage: Counter[str] = field(default_factory=Counter)
    """What the hub's work requests there. The pass adds to it."""
    requests: Mapping[Key, Amounts] = field(default_factory=dict)
    """The parts of `usage` from before the pass."""
    confirms: Callable[[Key], bool] = lambda key: True
    """Whether all that a job names is known to exist there. If not, asking starts the looking."""
    is_slow: bool = False
    lacks_runtime_class: Callable[[str], Unusable | None] = lambda name: None
    """Why there is no telling yet where pods of that class may run there. Asking starts the reading."""

    def beyond_offer(self, wanted: Amounts, gone: Iterable[Key]) -> str | None:
        if self.limits.offered is None:
            return None
        freed = [self.requests[key] for key in gone if key in self.requests]
        for resource, amount in wanted.items():
            if (limit := self.limits.limit(resource)) is None:
                continue
            if amount > limit:
                return f"it offers only {quantity.text(resource, limit)} {resource} in all"
            if amount + self.usage[resource] - sum(each.get(resource, 0) for each in freed) > limit:
                return f"the {resource} that it offers is in use at the moment"
        return None


Fleet = Callable[[str], WorkerSnapshot | Unusable]
"""The same snapshot throughout a pass, or why the worker cannot be used."""
