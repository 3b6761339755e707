"""Which jobs of the backlog are near enough to admission to be created.

The simple rule: create a job once fewer than `window` workloads are ahead of it. But a job far back may be
the only one that fits, or may preempt. So each stream of like jobs also has a scout in the line, and more
of them while its jobs are being admitted. Gates keep the order, however small the window is.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hub.api.resources import Key
from hub.lifecycle.model.backlog import Likeness, Lot
from hub.lifecycle.model.records import WAITING, State, Workload
from hub.scheduling.cache.pending_queue import Gate, Line, Place, place_of

MOST_STREAMS = 50
"""For each LocalQueue. Those further back have no scout until they have moved up."""
_SMALLEST_SHARE = 10
_TIME_TO_START = timedelta(seconds=30)
_PACE_SPAN = timedelta(seconds=2)
# It sorts after every real key, so that a job which has been created does not wait at its own gate.
_NOBODY = Key("~", "")


@dataclass
class _Stream:
    """The workloads that have come from like lots, until they run."""

    waiting: dict[Key, Place] = field(default_factory=dict)
    stalled: set[Key] = field(default_factory=set)
    """Out of the line, or in it with another priority. They say nothing about whether the next would fit."""
    starting: dict[Key, datetime] = field(default_factory=dict)
    admitted_at: deque[datetime] = field(default_factory=deque)

    def ahead_of(self, place: Place) -> frozenset[Key]:
        return frozenset(key for key, own in self.waiting.items() if own < place)

    def pace(self, now: datetime) -> int:
        while self.admitted_at and self.admitted_at[0] < now - _PACE_SPAN:
            self.admitted_at.popleft()
        return len(self.admitted_at)


def _place(lot: Lot) -> Place:
    return Place(-lot.likeness.priority, lot.submitted_at, lot.first, _NOBODY)


class Feed:
    def __init__(self, window: int) -> None:
        self._window = window
        self._fronts: list[Lot] = []
        self._streams: dict[Likeness, _Stream] = defaultdict(_Stream)
        self._stream_of: dict[Key, Likeness] = {}

    def arrange(self, lots: Iterable[Lot]) -> None:
        """Takes all lots whose jobs can be created now."""
        fronts: dict[Likeness, Lot] = {}
        streams = Counter[Key]()
        for lot in sorted(lots, key=_place):
            if lot.likeness not in fronts and streams[lot.likeness.entrance] < MOST_STREAMS:
                fronts[lot.likeness] = lot
                streams[lot.likeness.entrance] += 1
        self._fronts = list(fronts.values())
        for likeness in self._streams.keys() - fronts.keys() - set(self._stream_of.values()):
            del self._streams[likeness]

    def follow(self, workload: Workload, now: datetime, came_from: Likeness | None = None) -> bool:
        """Takes in a committed record, and says whether it is of a stream."""
        key = workload.key
        if (likeness := self._stream_of.pop(key, came_from)) is None:
            return False
        stream = self._streams[likeness]
        if stream.waiting.pop(key, None) and workload.reservation:
            stream.admitted_at.append(now)
        since = stream.starting.pop(key, now)
        stream.stalled.discard(key)
        if workload.state is State.PENDING and workload.demand.priority == likeness.priority:
            stream.waiting[key] = place_of(workload)
        elif workload.state in WAITING:
            stream.stalled.add(key)
        elif workload.is_starting:
            stream.starting[key] = since
        if workload.state in (*WAITING, State.RESERVED, State.ADMITTED):
            self._stream_of[key] = likeness
        return True

    def is_stalled(self, likeness: Likeness) -> bool:
        """More jobs would only join those that need someone's attention."""
        return likeness in self._streams and len(self._streams[likeness].stalled) >= max(self._window, _SMALLEST_SHARE)

    def due(self, line: Line, under_way: Mapping[Likeness, int], now: datetime) -> Iterator[tuple[Lot, int]]:
        """How many jobs to create from each lot, the most urgent first."""
        sharers = Counter(lot.cluster_queue for lot in self._fronts)
        for lot in self._fronts:
            assert lot.cluster_queue
            stream = self._streams[lot.likeness]
            waiting = len(stream.ahead_of(_place(lot)))
            share = max(min(self._window, _SMALLEST_SHARE), self._window // sharers[lot.cluster_queue])
            near = self._window - line.ahead_of(lot.cluster_queue, _place(lot))
            scouts = 1 + stream.pace(now) - waiting
            room = share - waiting - sum(now < since + _TIME_TO_START for since in stream.starting.values())
            if (count := min(max(near, scouts), room) - under_way.get(lot.likeness, 0)) > 0:
                yield lot, count

    def gates(self, without: Container[int] = ()) -> dict[str, list[Gate]]:
        """`without` names lots that are not worth waiting for."""
        gates = defaultdict(list)
        for lot in (lot for lot in self._fronts if lot.id not in without):
            assert lot.cluster_queue
            scouts = self._streams[lot.likeness].ahead_of(_place(lot))
            gates[lot.cluster_queue].append(Gate(_place(lot), lot.likeness.entrance, scouts))
        return dict(gates)
