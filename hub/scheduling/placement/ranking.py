"""The order in which workers are tried for a job.

The simple way is to rank every worker for every job. But like jobs rank them alike, and between two jobs few workers
change. So an order is remembered from pass to pass, and only the workers that have changed since are ranked again.
It is only an order: whether a job may go to a worker, and fits there, is always judged on the pass's own snapshot.
"""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from cachetools import LRUCache

from hub.scheduling.placement.worker_queues import AdmitLikelihood

_REMEMBERED = 32


class Rank(NamedTuple):
    """Lower is better, in the order of the fields."""

    likelihood: AdmitLikelihood
    last_resort: bool
    preference: int
    widening: int
    """By how many levels of the topology the pods would be further apart than they prefer."""
    is_new_to_it: bool
    """A job that runs again may find its images and its checkpoints where it ran before."""
    cost: float
    """The place in the list, or the price, if the strategy goes by one of them."""
    scales_up: bool
    slack: int
    """How many more such pods their topology domain could take."""
    load: float


class Ranking:
    """Of a list of workers, for like jobs. Among equals the earlier in the list is first."""

    def __init__(self, workers: Sequence[str]) -> None:
        self.workers = workers
        self.places = {worker: place for place, worker in enumerate(workers)}
        self.as_of: int | None = None
        """It has taken in the changes up to this one."""
        self.unsteady: set[str] = set()
        """Workers that can change unannounced."""
        self._ranks: dict[str, Sequence[Rank]] = {}
        self._sorted: list[tuple[Rank, int]] = []

    def __iter__(self) -> Iterator[tuple[Rank, str]]:
        return ((rank, self.workers[place]) for rank, place in self._sorted)

    def put(self, worker: str, ranks: Sequence[Rank], *, is_steady: bool) -> None:
        """A worker that could add nodes has a second rank for that, and one that is ruled out has none."""
        place = self.places[worker]
        for rank in self._ranks.get(worker, ()):
            del self._sorted[bisect_left(self._sorted, (rank, place))]
        for rank in ranks:
            insort(self._sorted, (rank, place))
        self._ranks[worker] = ranks
        (self.unsteady.discard if is_steady else self.unsteady.add)(worker)


class Rankings:
    """Those of one term, and the changes that outdate them."""

    def __init__(self) -> None:
        self.changes = 0
        self._last_changes: OrderedDict[str, int] = OrderedDict()
        """The number of each worker's last change, the latest last."""
        self._by_likeness = LRUCache[Hashable, Ranking](_REMEMBERED)

    def worker_changed(self, worker: str) -> None:
        self.changes += 1
        self._last_changes[worker] = self.changes
        self._last_changes.move_to_end(worker)

    def of(self, likeness: Hashable, workers: Sequence[str]) -> Ranking:
        ranking = self._by_likeness.get(key := (likeness, len(workers)))
        if ranking is None or (ranking.workers is not workers and ranking.workers != workers):
            ranking = self._by_likeness[key] = Ranking(workers)
        return ranking

    def outdated_in(self, ranking: Ranking, pass_began: int) -> Sequence[str]:
        """In the order of the list. Passes can overlap, and each sees what it has taken itself and no other has."""
        if ranking.as_of is None:
            return ranking.workers
        since = min(ranking.as_of, pass_began)
        changed = takewhile(lambda worker: self._last_changes[worker] > since, reversed(self._last_changes))
        listed = (worker for worker in changed if worker in ranking.places)
        return sorted(ranking.unsteady.union(listed), key=ranking.places.__getitem__)
