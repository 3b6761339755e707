"""Whose turn it is: within one ClusterQueue, and among the heads of many."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from hub.api.resources import Key
from hub.scheduling.cache.pending_queue import Lane, Place, Shape
from hub.scheduling.cache.scheduler_cache import Board
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.quota.cohorts import Books, Charges, Node


class Cursor:
    """Walks one ClusterQueue's line during a cycle, by merging its lanes."""

    def __init__(self, queue: ClusterQueue, board: Board) -> None:
        self.queue = queue
        self.is_gated = False
        """It is the turn of a job that is still in the backlog."""
        self._recent_use = board.recent_use
        self._admitted: dict[Key, Counter[Slot]] = defaultdict(Counter)
        self._gates = board.gates.get(queue.name, ())
        self._gone: set[Key] = set()
        self._rest = {lane: iter(places) for lane, places in board.line.lanes(queue.name).items()}
        self._heap = [self._entry(lane, next(places)) for lane, places in self._rest.items()]
        heapq.heapify(self._heap)

    def head(self, refused: Container[Shape]) -> tuple[Shape, Place] | None:
        """Under StrictFIFO a refused workload stays the head."""
        while self._heap:
            _, score, place, lane = self._heap[0]
            if self.queue.strict or lane.shape not in refused:
                self.is_gated = not lane.shape.preempting and self._has_gate_before(score, place)
                return None if self.is_gated else (lane.shape, place)
            heapq.heappop(self._heap)
        return None

    def admit_head(self, charges: Charges) -> None:
        *_, admitted, lane = heapq.heappop(self._heap)
        self._gone.add(admitted.key)
        if following := next(self._rest[lane], None):
            heapq.heappush(self._heap, self._entry(lane, following))
        if self.queue.by_recent_use:
            self._admitted[lane.local_queue].update(charges)
            self._heap = sorted(self._entry(lane, place) for *_, place, lane in self._heap)

    def close(self) -> None:
        self._heap.clear()

    def _entry(self, lane: Lane, place: Place) -> tuple[bool, float, Place, Lane]:
        """Under BestEffortFIFO, a workload that awaits its victims stays first."""
        return self.queue.strict or not lane.shape.preempting, self._score(lane.local_queue), place, lane

    def _score(self, local_queue: Key) -> float:
        return self._recent_use.score(local_queue, self._admitted.get(local_queue)) if self.queue.by_recent_use else 0

    def _has_gate_before(self, score: float, place: Place) -> bool:
        return any(
            gate.scouts <= self._gone and (self._score(gate.local_queue), gate.place) < (score, place)
            for gate in self._gates
        )


class Contender(NamedTuple):
    """The head of one ClusterQueue. Tuples sort in the order of admission without fair sharing."""

    patient: bool
    """False once it has evicted others: what they free is for it."""
    level: int
    place: Place
    node: Node
    charges: Charges


def by_fair_share(contenders: Sequence[Contender], books: Books) -> Iterator[Contender]:
    """Each is chosen on the books as they are then, after the caller has dealt with the one before."""
    left = list(contenders)
    while left:
        trees: dict[Node, list[Contender]] = defaultdict(list)
        for contender in left:
            trees[contender.node.root].append(contender)
        winners = (_winner(root, entrants, books) for root, entrants in trees.items())
        chosen = min(winners, key=lambda contender: (contender.patient, contender.place))
        left = [contender for contender in left if contender is not chosen]
        yield chosen


def _winner(node: Node, entrants: Sequence[Contender], books: Books) -> Contender:
    if len(entrants) == 1:
        return entrants[0]

    def standing(child: Node, contender: Contender) -> tuple[bool, bool, float, Place]:
        books.add(contender.node, contender.charges)
        borrows, share = any(books.borrows(child, slot) for slot in contender.charges), books.share(child)
        books.add(contender.node, contender.charges, -1)
        return contender.patient, borrows, share, contender.place

    branches = {child: [c for c in entrants if child in c.node.lineage] for child in node.children}
    finalists = [(child, _winner(child, below, books)) for child, below in branches.items() if below]
    return min(finalists, key=lambda finalist: standing(*finalist))[1]
