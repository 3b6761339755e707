"""One topology domain of a worker, with the candidates on its nodes, as the search for room clears it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hub.api.resources import Key
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.nodes.clearance import Clearance
from hub.scheduling.quota.preemption.victims import Victim


class Domain(NamedTuple):
    clearance: Clearance
    number: int
    occupants: dict[str, list[Key]]
    """By node, in the order of eviction."""
    on_worker: dict[Key, AdmittedWorkload]

    @property
    def lacking(self) -> int:
        return self.clearance.lacking_in(self.number)

    def step(self, node: str, taken: dict[Key, Victim]) -> list[AdmittedWorkload]:
        """Who has to leave so that the node takes one more pod."""
        keys = self.clearance.for_one_more_pod(node, [key for key in self.occupants[node] if key not in taken])
        return [self.on_worker[key] for key in keys]

    def loss(self, step: Sequence[AdmittedWorkload]) -> tuple[float, float]:
        return sum(self.clearance.size_of(each.key) for each in step), len(step)

    def candidates(self) -> Iterator[AdmittedWorkload]:
        """Its own first, and then the worker's others."""
        inside = {key for keys in self.occupants.values() for key in keys}
        yield from sorted(self.on_worker.values(), key=lambda each: each.key not in inside)
