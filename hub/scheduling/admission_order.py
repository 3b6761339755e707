"""Whose turn it is: within one ClusterQueue, and among the heads of many."""

import heapq
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from hub.api.resources import Key
from hub.scheduling.assignment import NoFit
from hub.scheduling.cache.pending_queue import Bucket, EquivalenceClass, SortKey
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import ClusterQueue, Slot
from hub.scheduling.quota.cohorts import Charges, CohortUsage, DominantShare, QuotaNode


class Cursor(ABC):
    """Walks one ClusterQueue's pending workloads during a cycle."""

    def __init__(self, queue: ClusterQueue, scheduler_cache: SchedulerCache) -> None:
        self.queue = queue
        self.is_gated = False
        """It is the turn of a job that is still in the backlog."""
        self._recent_use = scheduler_cache.recent_use
        self._admitted: dict[Key, Counter[Slot]] = defaultdict(Counter)
        self._gates = scheduler_cache.gates.get(queue.name, ())
        self._gone: set[Key] = set()

    @abstractmethod
    def head(self, refused: Mapping[EquivalenceClass, NoFit]) -> tuple[EquivalenceClass, SortKey] | None: ...

    @abstractmethod
    def admit_head(self, charges: Charges) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def _count_admission(self, admitted: SortKey, bucket: Bucket, charges: Charges) -> None:
        self._gone.add(admitted.key)
        if self.queue.by_recent_use:
            self._admitted[bucket.local_queue].update(charges)

    def _score(self, local_queue: Key) -> float:
        return self._recent_use.score(local_queue, self._admitted.get(local_queue)) if self.queue.by_recent_use else 0

    def _has_gate_before(self, score: float, sort_key: SortKey) -> bool:
        return any(
            gate.scouts <= self._gone and (self._score(gate.local_queue), gate.sort_key) < (score, sort_key)
            for gate in self._gates
        )


class FifoCursor(Cursor):
    """By priority and age, which it gets by merging the queue's buckets."""

    def __init__(self, queue: ClusterQueue, scheduler_cache: SchedulerCache, now: datetime) -> None:
        super().__init__(queue, scheduler_cache)
        self._now = now
        self._rest = {
            bucket: iter(sort_keys) for bucket, sort_keys in scheduler_cache.pending.buckets(queue.name).items()
        }
        self._heap = [self._entry(bucket, next(sort_keys)) for bucket, sort_keys in self._rest.items()]
        heapq.heapify(self._heap)

    def head(self, refused: Mapping[EquivalenceClass, NoFit]) -> tuple[EquivalenceClass, SortKey] | None:
        """Under StrictFIFO a refused workload stays the head."""
        while self._heap:
            _, score, sort_key, bucket = self._heap[0]
            no_fit = None if self.queue.strict else refused.get(bucket.equivalence_class)
            if no_fit is None or not no_fit.holds_for(sort_key, self._now):
                self.is_gated = not bucket.equivalence_class.preempting and self._has_gate_before(score, sort_key)
                return None if self.is_gated else (bucket.equivalence_class, sort_key)
            heapq.heappop(self._heap)
            if no_fit.unless_ends_by:
                self._push_next(bucket, (each for each in self._rest[bucket] if not no_fit.holds_for(each, self._now)))
        return None

    def admit_head(self, charges: Charges) -> None:
        *_, admitted, bucket = heapq.heappop(self._heap)
        self._count_admission(admitted, bucket, charges)
        self._push_next(bucket, self._rest[bucket])
        if self.queue.by_recent_use:
            self._heap = sorted(self._entry(bucket, sort_key) for *_, sort_key, bucket in self._heap)

    def close(self) -> None:
        self._heap.clear()

    def _push_next(self, bucket: Bucket, sort_keys: Iterator[SortKey]) -> None:
        if following := next(sort_keys, None):
            heapq.heappush(self._heap, self._entry(bucket, following))

    def _entry(self, bucket: Bucket, sort_key: SortKey) -> tuple[bool, float, SortKey, Bucket]:
        """Under BestEffortFIFO, a workload that awaits its victims stays first."""
        return (
            self.queue.strict or not bucket.equivalence_class.preempting,
            self._score(bucket.local_queue),
            sort_key,
            bucket,
        )


class Contender(NamedTuple):
    """The head of one ClusterQueue. Tuples sort in the order of admission without fair sharing."""

    patient: bool
    """False once it has evicted others: what they free is for it."""
    level: int
    sort_key: SortKey
    node: QuotaNode
    charges: Charges


def by_fair_share(contenders: Sequence[Contender], cohort_usage: CohortUsage) -> Iterator[Contender]:
    """Each is chosen on the usage as it is then, after the caller has dealt with the one before."""
    left = list(contenders)
    while left:
        trees: dict[QuotaNode, list[Contender]] = defaultdict(list)
        for contender in left:
            trees[contender.node.root].append(contender)
        winners = (_winner(root, entrants, cohort_usage) for root, entrants in trees.items())
        chosen = min(winners, key=lambda contender: (contender.patient, contender.sort_key))
        left = [contender for contender in left if contender is not chosen]
        yield chosen


def _winner(node: QuotaNode, entrants: Sequence[Contender], cohort_usage: CohortUsage) -> Contender:
    if len(entrants) == 1:
        return entrants[0]

    def standing(child: QuotaNode, contender: Contender) -> tuple[bool, bool, DominantShare, SortKey]:
        cohort_usage.add(contender.node, contender.charges)
        borrows = any(cohort_usage.borrows(child, slot) for slot in contender.charges)
        share = cohort_usage.dominant_share(child)
        cohort_usage.add(contender.node, contender.charges, -1)
        return contender.patient, borrows, share, contender.sort_key

    branches = {child: [c for c in entrants if child in c.node.lineage] for child in node.children}
    finalists = [(child, _winner(child, below, cohort_usage)) for child, below in branches.items() if below]
    return min(finalists, key=lambda finalist: standing(*finalist))[1]
