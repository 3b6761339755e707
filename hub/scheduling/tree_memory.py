"""What the scheduler's last visit to a cohort tree found, so that the next need not find it again.

A tree sleeps until something gives cause to visit it again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause
from hub.scheduling.assignment import NoFit
from hub.scheduling.cache.pending_queue import Bucket, EquivalenceClass, SortKey
from hub.scheduling.cache.scheduler_cache import Changes
from hub.scheduling.quota.cohorts import Forest, QuotaNode


class Block(NamedTuple):
    """A head that holds up its ClusterQueue."""

    key: Key | None
    own: Cause
    others: Cause


@dataclass
class TreeMemory:
    refused: dict[EquivalenceClass, NoFit] = field(default_factory=dict)
    tried: dict[EquivalenceClass, SortKey] = field(default_factory=dict)
    blocks: dict[str, Block] = field(default_factory=dict)
    has_claims: bool = False
    """Something was set aside or booked for a waiting head, so the refusals hold only as long as it waits."""
    claims_room: bool = False

    @property
    def depends_on_room(self) -> bool:
        return self.has_claims or any(no_fit.for_room for no_fit in self.refused.values())

    def reconsider(self, equivalence_class: EquivalenceClass, front: SortKey) -> None:
        """One that is ahead of the refused workload may be allowed to preempt more."""
        if equivalence_class in self.refused and front < self.tried[equivalence_class]:
            del self.refused[equivalence_class]

    def keep_only(self, waiting: Sequence[Collection[Bucket]]) -> None:
        """In a tree where nothing is admitted for weeks, refusals would otherwise pile up."""
        if len(self.tried) > sum(map(len, waiting)):
            classes = {bucket.equivalence_class for buckets in waiting for bucket in buckets}
            self.refused = {each: no_fit for each, no_fit in self.refused.items() if each in classes}
            self.tried = {each: sort_key for each, sort_key in self.tried.items() if each in classes}

    def reason_for(self, key: Key, equivalence_class: EquivalenceClass) -> Cause | None:
        block, no_fit = self.blocks.get(equivalence_class.cluster_queue), self.refused.get(equivalence_class)
        if block and (block.key == key or no_fit is None):
            return block.own if block.key == key else block.others
        return no_fit.cause if no_fit else None


class Trees:
    """All cohort trees of one policy, by their roots. At first all are awake."""

    def __init__(self, forest: Forest) -> None:
        self.memory: dict[QuotaNode, TreeMemory] = defaultdict(TreeMemory)
        self.awake = {node.root for node in forest.queues.values()}
        self.deadlines: dict[QuotaNode, datetime] = {}
        self._nodes = forest.queues

    def take_over(self, earlier: "Trees", queues: Iterable[str]) -> None:
        """What is known of the trees of those ClusterQueues."""
        for name in queues:
            old, new = earlier._nodes[name].root, self._nodes[name].root
            self.memory[new] = earlier.memory[old]
            if old not in earlier.awake:
                self.awake.discard(new)
            if old in earlier.deadlines:
                self.deadlines[new] = earlier.deadlines[old]

    def roots_of(self, queues: Iterable[str]) -> set[QuotaNode]:
        """A ClusterQueue that is gone has none."""
        return {self._nodes[name].root for name in queues if name in self._nodes}

    def wake_at(self, root: QuotaNode, time: datetime) -> None:
        self.deadlines[root] = min(time, self.deadlines.get(root, time))

    def wake(self, changes: Changes, now: datetime) -> None:
        """Wakes the trees that those changes concern, and forgets the refusals that may no longer hold."""
        stale = self.roots_of(changes.holdings)
        stale.update(root for root, deadline in self.deadlines.items() if deadline <= now)
        if changes.room:
            stale.update(root for root, memory in self.memory.items() if memory.depends_on_room)
        self.awake |= stale | self.roots_of(changes.queues)
        if self.awake:
            # Trees share workers, so room that a preemptor waits for must be set aside in every cycle.
            self.awake.update(root for root, memory in self.memory.items() if memory.claims_room)
        for root in self.awake:
            if root in stale or self.memory[root].has_claims:
                self.memory[root] = TreeMemory()
                self.deadlines.pop(root, None)
        for equivalence_class, sort_key in changes.fronts:
            if node := self._nodes.get(equivalence_class.cluster_queue):
                self.memory[node.root].reconsider(equivalence_class, sort_key)
