"""The workloads that wait, in order.

The simple form is one sorted list per ClusterQueue. Beside it, each list is split into buckets by
equivalence class: if the first workload of a class does not fit, none of the others does, so a cycle
never has to look at them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sortedcontainers import SortedKeyList, SortedList

from hub.api.resources import Key
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.pods.pod_sets import PodSet
from hub.jobs.remote.remote_job import fits_a_label
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import Pin, Surcharge
from hub.lifecycle.model.workload import Workload

NO_TIME_LIMIT = 100 * 365 * 86400
"""So a workload without one ends after all that have one, and after those that started before it."""


class SortKey(NamedTuple):
    """Sorts as the queue does."""

    negated_priority: int
    queued_at: datetime
    arrival: int
    key: Key
    time_limit: int = NO_TIME_LIMIT
    """In seconds. It has no part in this order, since no two keys are equal."""


@dataclass(frozen=True, slots=True)
class EquivalenceClass:
    """All that decides whether a workload fits, where, and whom it may preempt."""

    cluster_queue: str
    pod_sets: tuple[PodSet, ...]
    priority: int
    preempting: bool
    """It has evicted others, and waits for them to stop."""
    may_preempt: bool
    skipped: tuple[tuple[str, str], ...]
    """Workers that must not get it now, each with the reason."""
    last_resorts: frozenset[str]
    long_name: bool
    affinity: ClusterAffinity
    ran_on: str | None
    surcharges: tuple[Surcharge, ...]
    pin: Pin | None = None
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        many_valued = (self.cluster_queue, self.pod_sets, self.priority, self.skipped, self.affinity, self.ran_on)
        object.__setattr__(self, "_hash", hash(many_valued))

    def __hash__(self) -> int:
        return self._hash


class Gate(NamedTuple):
    """Keeps the place of a job in the backlog, until the job has been created and can take its turn."""

    sort_key: SortKey
    local_queue: Key
    scouts: frozenset[Key]
    """Like workloads that are ahead of it. While one of those waits, it would not fit either, and others may pass."""


class Bucket(NamedTuple):
    equivalence_class: EquivalenceClass
    local_queue: Key


def sort_key_of(workload: Workload) -> SortKey:
    time_limit = workload.time_limit or NO_TIME_LIMIT
    return SortKey(-workload.demand.priority, workload.queued_at, workload.arrival, workload.key, time_limit)


def bucket_of(workload: Workload, *, may_preempt: bool) -> Bucket:
    assert workload.cluster_queue
    equivalence_class = EquivalenceClass(
        workload.cluster_queue,
        workload.pod_sets_to_run,
        workload.demand.priority,
        workload.cause.reason is Reason.PREEMPTING,
        may_preempt,
        (
            *(
                (failed_placement.worker, failed_placement.message)
                for failed_placement in workload.failed_placements
                if failed_placement.excludes
            ),
            *workload.obstacles,
        ),
        frozenset(failed_placement.worker for failed_placement in workload.failed_placements),
        not fits_a_label(workload.key.name),
        workload.demand.affinity,
        workload.attempt.worker
        if workload.attempt and workload.attempt.started_at and not workload.attempt.is_local
        else None,
        workload.surcharges,
        workload.demand.pin,
    )
    return Bucket(equivalence_class, Key(workload.key.namespace, workload.demand.local_queue))


def _shortest_first(sort_key: SortKey) -> tuple[int, SortKey]:
    return sort_key.time_limit, sort_key


class PendingQueue:
    def __init__(self) -> None:
        self._whole: dict[str, SortedList[SortKey]] = {}
        self._buckets: dict[str, dict[Bucket, SortedList[SortKey]]] = {}
        self._by_time_limit: dict[str, dict[Bucket, SortedKeyList[SortKey, tuple[int, SortKey]]]] = {}
        """Only for the queues of which it has been asked."""

    def add(self, bucket: Bucket, sort_key: SortKey) -> bool:
        """Says whether it is the first of its bucket."""
        queue = bucket.equivalence_class.cluster_queue
        if queue not in self._whole:
            self._whole[queue], self._buckets[queue] = SortedList(), {}
        sort_keys = self._buckets[queue].get(bucket)
        if sort_keys is None:
            sort_keys = self._buckets[queue][bucket] = SortedList()
        self._whole[queue].add(sort_key)
        sort_keys.add(sort_key)
        if (by_time_limit := self._by_time_limit.get(queue)) is not None:
            by_time_limit.setdefault(bucket, SortedKeyList(key=_shortest_first)).add(sort_key)
        return sort_keys[0] == sort_key

    def remove(self, bucket: Bucket, sort_key: SortKey) -> None:
        queue = bucket.equivalence_class.cluster_queue
        self._whole[queue].remove(sort_key)
        self._buckets[queue][bucket].remove(sort_key)
        if by_time_limit := self._by_time_limit.get(queue, {}):
            by_time_limit[bucket].remove(sort_key)
        if not self._buckets[queue][bucket]:
            del self._buckets[queue][bucket]
            by_time_limit.pop(bucket, None)
        if not self._whole[queue]:
            del self._whole[queue], self._buckets[queue]
            self._by_time_limit.pop(queue, None)

    def buckets(self, queue: str) -> Mapping[Bucket, SortedList[SortKey]]:
        return self._buckets.get(queue, {})

    def by_time_limit(self, queue: str) -> Mapping[Bucket, Iterable[SortKey]]:
        """The buckets, each with its shortest first."""
        if queue not in self._by_time_limit:
            buckets = self.buckets(queue).items()
            self._by_time_limit[queue] = {bucket: SortedKeyList(jobs, key=_shortest_first) for bucket, jobs in buckets}
        return self._by_time_limit[queue]

    def sort_keys(self, queue: str) -> Iterator[SortKey]:
        return iter(self._whole.get(queue, ()))

    def ahead_of(self, queue: str, sort_key: SortKey) -> int:
        return self._whole[queue].bisect_left(sort_key) if queue in self._whole else 0
