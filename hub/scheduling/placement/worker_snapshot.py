"""One worker, as one pass of the scheduler sees it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hub.api import quantity
from hub.api.quantity import Amounts
from hub.api.resources import Key
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.plans import Placed
from hub.scheduling.placement.ranking import Rankings
from hub.scheduling.placement.worker_queues import WorkerQueues


class Unusable(NamedTuple):
    why: str
    is_undecided: bool = False
    """The hub is still finding out, so the worker may turn out to have room."""


CONNECTING = Unusable("connecting", is_undecided=True)
READING_RUNTIME_CLASS = Unusable("the hub is reading its RuntimeClass", is_undecided=True)


class Claim(NamedTuple):
    wanted: Amounts
    placed: Sequence[Placed]
    padding: Sequence[Placed] = ()


@dataclass(slots=True)
class Lookups:
    """An effect of a pass: what it wanted to know of a worker, for the caller to find out or keep fresh."""

    references: dict[Key, bool] = field(default_factory=dict)
    """By workload, whether they were confirmed."""
    runtime_classes: dict[str, None] = field(default_factory=dict)


@dataclass(slots=True)
class WorkerSnapshot:
    capacity: FreeCapacity | WorkerQueues
    limits: WorkerLimits = field(default_factory=WorkerLimits)
    usage: Counter[str] = field(default_factory=Counter)
    """What the hub's work requests there. The pass adds to it."""
    requests: Mapping[Key, Amounts] = field(default_factory=dict)
    """The parts of `usage` from before the pass."""
    has_references: Callable[[Key], bool] = lambda key: True
    is_slow: bool = False
    runtime_class_problem: Callable[[str], Unusable | None] = lambda name: None
    nodes_seen_through: str = ""
    """The name under which its nodes are watched. A cluster can have several."""
    lookups: Lookups = field(default_factory=Lookups)
    taken: dict[Key, Amounts] = field(default_factory=dict)
    """The parts of `usage` that the pass has added."""
    preemptors: set[Key] = field(default_factory=set)
    """Those of them that wait for their victims to stop."""
    earlier_plans: dict[Key, Sequence[Placed]] = field(default_factory=dict)
    """Where the pods of those were to go, by the last pass."""
    is_steady: bool = False
    """Whatever could change its rank is announced to the `Rankings`."""
    on_change: Callable[[], None] = lambda: None
    """Hears when the pass takes something there, or gives it back."""

    def take(self, key: Key, wanted: Amounts) -> None:
        self.usage.update(wanted)
        self.taken[key] = wanted
        self.on_change()

    def claim(self, key: Key) -> Claim:
        """Marks what was taken for it as awaited by a preemptor."""
        self.preemptors.add(key)
        if not isinstance(room := self.capacity, FreeCapacity):
            return Claim(self.taken[key], ())
        placed = [each for owner, each in room.promised() if owner == key]
        if padding := [Placed(each.pod_set, each.padding) for each in placed if each.padding]:
            room.take(key, padding)
        return Claim(self.taken[key], placed, padding)

    def keep(self, key: Key, claim: Claim) -> None:
        """The same, from an earlier pass."""
        self.take(key, claim.wanted)
        self.earlier_plans[key] = claim.placed
        self.preemptors.add(key)
        if isinstance(self.capacity, FreeCapacity):
            self.capacity.take(key, [*claim.placed, *claim.padding])

    def give_back(self, key: Key) -> None:
        self.usage.subtract(self.taken.pop(key))
        self.preemptors.discard(key)
        self.on_change()
        if isinstance(self.capacity, FreeCapacity):
            self.capacity.give_back(key)

    def confirms(self, key: Key) -> bool:
        """Whether all that a job names is known to exist there."""
        is_confirmed = self.lookups.references[key] = self.has_references(key)
        return is_confirmed

    def lacks_runtime_class(self, name: str) -> Unusable | None:
        """Why there is no telling yet where pods of that class may run there."""
        self.lookups.runtime_classes[name] = None
        return self.runtime_class_problem(name)

    def beyond_offer(self, wanted: Amounts, gone: Iterable[Key]) -> str | None:
        if self.limits.offered is None:
            return None
        freed = [amounts for key in gone if (amounts := self.requests.get(key) or self.taken.get(key))]
        for resource, amount in wanted.items():
            if (limit := self.limits.limit(resource)) is None:
                continue
            if amount > limit:
                return f"it offers only {quantity.readable(resource, limit, down=True)} {resource} in all"
            if amount + self.usage[resource] - sum(each.get(resource, 0) for each in freed) > limit:
                return f"the {resource} that it offers is in use at the moment"
        return None


Fleet = Callable[[str], WorkerSnapshot | Unusable]
"""The same snapshot throughout a pass, or why the worker cannot be used."""


class FleetSnapshot:
    """A `Fleet` that takes each worker's snapshot when the pass first asks for it, and remembers how workers rank."""

    def __init__(self, take: Callable[[str], WorkerSnapshot | Unusable], rankings: Rankings) -> None:
        self._take = take
        self.taken: dict[str, WorkerSnapshot | Unusable] = {}
        self.rankings = rankings
        self.began = rankings.changes

    def __call__(self, worker: str) -> WorkerSnapshot | Unusable:
        return self.taken.get(worker) or self.taken.setdefault(worker, self._take(worker))
