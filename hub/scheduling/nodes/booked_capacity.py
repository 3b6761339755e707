"""A cluster's room for a job that stays for a while: on each node, the least that is free at any moment of its stay."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from hub.api.resources import Key
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.plans import Placed, Plan, negated, sum_of


@dataclass(slots=True)
class LaterUse:
    """How one moment differs from the beginning, on the nodes that are booked then."""

    gone: Set[Key]
    more: Plan
    """What is booked, less what has gone."""

    @classmethod
    def of(cls, room: FreeCapacity, gone: Iterable[Key], booked: Plan) -> "LaterUse":
        later = cls(set(gone), dict(booked))
        for key in later.gone:
            later.count(room.occupied_by(key), -1)
        return later

    def count(self, plan: Plan, sign: int) -> None:
        for node in plan.keys() & self.more.keys():
            self.more[node] = sum_of(self.more[node], plan[node] if sign > 0 else negated(plan[node]))


class BookedCapacity(FreeCapacity):
    """What is taken here is taken from `room`, and this is of no more use afterwards."""

    def __init__(self, room: FreeCapacity, later: Sequence[LaterUse]) -> None:
        super().__init__(room.inventory, room.scalable_nodes, room.occupied_by, room.gating)
        self.continue_from(room)
        self._room = room
        self._later = later
        self._kept: Plan = {}
        self._keep({node for moment in later for node in moment.more})

    @property
    def kept_free(self) -> Set[str]:
        return {node for node, amounts in self._kept.items() if amounts}

    def load(self, resources: Iterable[str]) -> float:
        return self._room.load(resources)

    def promised(self) -> Iterator[tuple[Key | None, Placed]]:
        return self._room.promised()

    def take(self, key: Key, placed: Sequence[Placed]) -> None:
        self._room.take(key, placed)

    def copy_without(self, workloads: Sequence[Key]) -> FreeCapacity:
        copy = BookedCapacity(self._room, [LaterUse(moment.gone, dict(moment.more)) for moment in self._later])
        for key in workloads:
            copy.vacate(key, 1)
        return copy

    def vacate(self, key: Key, sign: int) -> None:
        """To evict one that would have gone by then anyway frees nothing then."""
        super().vacate(key, sign)
        plan = self.occupied_by(key)
        for moment in self._later:
            if key in moment.gone:
                moment.count(plan, sign)
        self._keep(plan.keys() & self._kept.keys())

    def _keep(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            most: dict[str, int] = {}
            for moment in self._later:
                for resource, amount in moment.more.get(node, {}).items():
                    if amount > most.get(resource, 0):
                        most[resource] = amount
            if change := sum_of(most, negated(self._kept.get(node, {}))):
                self._occupy({node: change}, 1)
            self._kept[node] = most
