"""Which jobs of the backlog are near enough to admission to be created.

The simple rule: create a job once fewer than `window` workloads are ahead of it. But a job far back may be
the only one that fits, or may preempt. So each stream of like jobs also has its first one on the manager, and
more while its jobs are being admitted. Gates keep the order, however small the window is.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hub.api.resources import Key
from hub.lifecycle.model.backlog import GroupKey, JobGroup, submission_of
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import WAITING, State
from hub.lifecycle.model.workload import Workload
from hub.scheduling.budgets.enforcement import lowered
from hub.scheduling.cache.pending_queue import Gate, PendingQueue, SortKey, sort_key_of

MOST_STREAMS = 50
"""For each LocalQueue. Those further back have no job on the manager until they have moved up."""
_SMALLEST_SHARE = 10
_TIME_TO_START = timedelta(seconds=30)
_PACE_SPAN = timedelta(seconds=2)
_STALLED = "Too many jobs like these are on the manager, and suspended, inadmissible or at another priority"
_OVER_BUDGET = (Reason.BUDGET_SPENT, Reason.INVALID_BUDGET)
_KEPT_BACK = (Reason.ON_HOLD, Reason.MAX_RUNNING)
# It sorts after every real key, so that a job which has been created does not wait at its own gate.
_NOBODY = Key("~", "")


@dataclass
class _Stream:
    """The workloads that have come from like groups, until they run."""

    waiting: dict[Key, SortKey] = field(default_factory=dict)
    stalled: dict[Key, str | None] = field(default_factory=dict)
    """Not pending, or pending with another priority. They say nothing about whether the next would fit.

    One that its owner keeps back has its submission here, since it says nothing about any other.
    """
    over_budget: dict[Key, str] = field(default_factory=dict)
    """Those of the stalled that a budget holds, with what they are told."""
    is_lowered: bool = False
    """A spent budget has lowered their priority, and will lower that of the next."""
    starting: dict[Key, datetime] = field(default_factory=dict)
    admitted_at: deque[datetime] = field(default_factory=deque)

    def sort_key(self, group: JobGroup) -> SortKey:
        """That which the next job of the group will have."""
        own = _sort_key(group)
        return own._replace(negated_priority=-lowered(group.group_key.priority)) if self.is_lowered else own

    def ahead_of(self, sort_key: SortKey) -> frozenset[Key]:
        return frozenset(key for key, own in self.waiting.items() if own < sort_key)

    def pace(self, now: datetime) -> int:
        while self.admitted_at and self.admitted_at[0] < now - _PACE_SPAN:
            self.admitted_at.popleft()
        return len(self.admitted_at)


def _sort_key(group: JobGroup) -> SortKey:
    return SortKey(-group.group_key.priority, group.queued_at, group.first, _NOBODY)


class Feed:
    def __init__(self, window: int) -> None:
        self._window = window
        self._fronts: list[JobGroup] = []
        self._streams: dict[GroupKey, _Stream] = defaultdict(_Stream)
        self._stream_of: dict[Key, GroupKey] = {}

    def arrange(self, groups: Iterable[JobGroup]) -> None:
        """Takes all groups whose jobs can be created now."""
        fronts: dict[GroupKey, JobGroup] = {}
        streams = Counter[Key]()
        for group in sorted(groups, key=_sort_key):
            if group.group_key not in fronts and streams[group.group_key.entrance] < MOST_STREAMS:
                fronts[group.group_key] = group
                streams[group.group_key.entrance] += 1
        self._fronts = list(fronts.values())
        for group_key in self._streams.keys() - fronts.keys() - set(self._stream_of.values()):
            del self._streams[group_key]

    def follow(self, workload: Workload, now: datetime, came_from: GroupKey | None = None) -> bool:
        """Takes in a committed record, and says whether it is of a stream."""
        key = workload.key
        if (group_key := self._stream_of.pop(key, came_from)) is None:
            return False
        stream = self._streams[group_key]
        if stream.waiting.pop(key, None) and workload.reservation:
            stream.admitted_at.append(now)
        since = stream.starting.pop(key, now)
        stream.stalled.pop(key, None)
        stream.over_budget.pop(key, None)
        if workload.state is State.PENDING and workload.demand.own_priority == group_key.priority:
            stream.waiting[key] = sort_key_of(workload)
            stream.is_lowered = workload.demand.lowered_from is not None
        elif workload.state in WAITING:
            stream.stalled[key] = submission_of(workload.id) if workload.cause.reason in _KEPT_BACK else None
            if workload.cause.reason in _OVER_BUDGET and workload.demand.local_queue == group_key.local_queue:
                stream.over_budget[key] = workload.cause.message
        elif workload.is_starting:
            stream.starting[key] = since
        if workload.state in (*WAITING, State.RESERVED, State.ADMITTED):
            self._stream_of[key] = group_key
        return True

    def stall(self, group_key: GroupKey, submission: str) -> str:
        """Why more jobs would only join those that cannot start. It is empty if they might."""
        if (stream := self._streams.get(group_key)) is None:
            return ""
        if stream.over_budget:
            return next(iter(stream.over_budget.values()))
        stalled, most = stream.stalled, max(self._window, _SMALLEST_SHARE)
        is_stalled = len(stalled) >= most and sum(each in (None, submission) for each in stalled.values()) >= most
        return _STALLED if is_stalled else ""

    def due(
        self, pending: PendingQueue, under_way: Mapping[GroupKey, int], now: datetime
    ) -> Iterator[tuple[JobGroup, int]]:
        """How many jobs to create from each group, the most urgent first."""
        sharers = Counter(group.cluster_queue for group in self._fronts)
        for group in self._fronts:
            assert group.cluster_queue
            stream = self._streams[group.group_key]
            waiting = len(stream.ahead_of(sort_key := stream.sort_key(group)))
            share = max(min(self._window, _SMALLEST_SHARE), self._window // sharers[group.cluster_queue])
            near = self._window - pending.ahead_of(group.cluster_queue, sort_key)
            scouts = 1 + stream.pace(now) - waiting
            room = share - waiting - sum(now < since + _TIME_TO_START for since in stream.starting.values())
            if (count := min(max(near, scouts), room) - under_way.get(group.group_key, 0)) > 0:
                yield group, count

    def gates(self, without: Container[int] = ()) -> dict[str, list[Gate]]:
        """`without` names groups that are not worth waiting for."""
        gates = defaultdict(list)
        for group in (group for group in self._fronts if group.id not in without):
            assert group.cluster_queue
            stream = self._streams[group.group_key]
            sort_key = stream.sort_key(group)
            gates[group.cluster_queue].append(Gate(sort_key, group.group_key.entrance, stream.ahead_of(sort_key)))
        return dict(gates)
