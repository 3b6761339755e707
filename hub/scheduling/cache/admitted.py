"""The workloads that hold quota, as preemption sees them: by ClusterQueue and worker, in the order of eviction."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from sortedcontainers import SortedList

from hub.api.resources import Key
from hub.scheduling.cache.pending_queue import SortKey
from hub.scheduling.config.policy import Slot

_EPOCH = datetime.fromtimestamp(0, UTC)


class EvictionOrder(NamedTuple):
    has_started: bool
    """False only for what the present cycle has admitted."""
    priority: int
    earliness: timedelta
    """The latest to have got its quota goes first."""
    negated_arrival: int
    key: Key

    @classmethod
    def of(cls, sort_key: SortKey, reserved_at: datetime) -> "EvictionOrder":
        return cls(True, -sort_key.negated_priority, _EPOCH - reserved_at, 0, sort_key.key)


class AdmittedWorkload(NamedTuple):
    """These sort in the order of eviction."""

    order: EvictionOrder
    key: Key
    cluster_queue: str
    sort_key: SortKey
    admitted_at: datetime | None
    charges: Mapping[Slot, int]
    worker: str | None
    stopping_since: datetime | None = None
    reachable: bool = True
    """Evicting one whose worker cannot be reached, or does not end it, would free nothing."""

    @property
    def reserved_at(self) -> datetime:
        """Not for one that the present cycle has admitted."""
        return _EPOCH - self.order.earliness

    @property
    def ends_by(self) -> datetime:
        """One that is not admitted yet will end later than this."""
        end = (self.admitted_at or self.reserved_at) + timedelta(seconds=self.sort_key.time_limit)
        return min(end, self.stopping_since or end)

    @classmethod
    def just_now(
        cls, sort_key: SortKey, cluster_queue: str, charges: Mapping[Slot, int], worker: str | None
    ) -> "AdmittedWorkload":
        """Of these, the last in the queue goes first."""
        order = EvictionOrder(
            False, -sort_key.negated_priority, _EPOCH - sort_key.queued_at, -sort_key.arrival, sort_key.key
        )
        return cls(order, sort_key.key, cluster_queue, sort_key, None, charges, worker)


class AdmittedWorkloads:
    def __init__(self) -> None:
        self._by_queue: dict[str, dict[Key, AdmittedWorkload]] = defaultdict(dict)
        self._by_worker: dict[str, dict[str | None, SortedList[AdmittedWorkload]]] = defaultdict(dict)
        self._stopping: dict[str, dict[Key, AdmittedWorkload]] = defaultdict(dict)
        self._by_end: SortedList[tuple[datetime, AdmittedWorkload]] | None = None
        """Kept from the first time that it is asked for."""

    def __getitem__(self, queue: str) -> Mapping[Key, AdmittedWorkload]:
        return self._by_queue[queue]

    def values(self) -> Iterator[Mapping[Key, AdmittedWorkload]]:
        return iter(self._by_queue.values())

    def by_worker(self, queue: str) -> Mapping[str | None, SortedList[AdmittedWorkload]]:
        return self._by_worker[queue]

    def stopping(self, queue: str) -> Mapping[Key, AdmittedWorkload]:
        return self._stopping[queue]

    def ending_by(self, moment: datetime) -> Iterator[tuple[datetime, AdmittedWorkload]]:
        """Each with its end, the earliest first."""
        if self._by_end is None:
            self._by_end = SortedList((each.ends_by, each) for queue in self.values() for each in queue.values())
        return takewhile(lambda entry: entry[0] <= moment, self._by_end)

    def add(self, admitted_workload: AdmittedWorkload) -> None:
        if self._by_end is not None:
            self._by_end.add((admitted_workload.ends_by, admitted_workload))
        queue, key, worker = admitted_workload.cluster_queue, admitted_workload.key, admitted_workload.worker
        self._by_queue[queue][key] = admitted_workload
        if worker not in self._by_worker[queue]:
            self._by_worker[queue][worker] = SortedList()
        self._by_worker[queue][worker].add(admitted_workload)
        if admitted_workload.stopping_since:
            self._stopping[queue][key] = admitted_workload

    def remove(self, queue: str, key: Key) -> None:
        listed = self._by_queue[queue].pop(key)
        if self._by_end is not None:
            self._by_end.remove((listed.ends_by, listed))
        self._by_worker[queue][listed.worker].remove(listed)
        if not self._by_worker[queue][listed.worker]:
            del self._by_worker[queue][listed.worker]
        self._stopping[queue].pop(key, None)
