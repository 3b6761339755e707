"""What the scheduler's last visit to a cohort tree found, so that the next need not find it again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.model.causes import Cause
from hub.scheduling.assignment import NoFit
from hub.scheduling.cache.pending_queue import Bucket, EquivalenceClass, SortKey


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
