"""The room that preemptors have freed, kept for them from one pass to the next.

It is only in memory. A new leader finds the preemptors again, since they go first in its first cycle.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hub.api.resources import Key
from hub.scheduling.placement.worker_snapshot import Claim, Fleet, WorkerSnapshot


class Claims:
    def __init__(self) -> None:
        self._by_key: dict[Key, tuple[str, Claim]] = {}

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self._by_key))

    def add(self, key: Key, worker: str, fleet: Fleet) -> None:
        """For what the pass has just taken there."""
        if isinstance(snapshot := fleet(worker), WorkerSnapshot):
            self._by_key[key] = (worker, snapshot.claim(key))

    def keep_only(self, is_wanted: Callable[[Key], bool]) -> bool:
        """Says whether any has gone."""
        before, self._by_key = self._by_key, {key: each for key, each in self._by_key.items() if is_wanted(key)}
        return len(self._by_key) < len(before)

    def hold_in(self, fleet: Fleet) -> None:
        """At the start of a pass."""
        for key, (worker, claim) in self._by_key.items():
            if isinstance(snapshot := fleet(worker), WorkerSnapshot):
                snapshot.keep(key, claim)

    def release(self, key: Key, fleet: Fleet) -> None:
        """During a pass, as the workload is about to take its room or do without."""
        if (found := self._by_key.pop(key, None)) and isinstance(snapshot := fleet(found[0]), WorkerSnapshot):
            snapshot.give_back(key)

    @contextmanager
    def open_to(self, key: Key, fleet: Fleet) -> Iterator[None]:
        """While that workload is judged, its own room is free and the others' is not."""
        found = self._by_key.get(key)
        self.release(key, fleet)
        yield
        if found:
            self._by_key[key] = found
            if isinstance(snapshot := fleet(found[0]), WorkerSnapshot):
                snapshot.keep(key, found[1])
