"""Each LocalQueue's decayed usage, by which the LocalQueues of one ClusterQueue take turns."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fractions import Fraction

from hub.api.quantity import UNIT
from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.scheduling.cache.queue_usage import UsageByQueue
from hub.scheduling.config.policy import Slot


@dataclass(frozen=True, slots=True)
class Use:
    consumed: Mapping[str, float]
    """A moving average, in units of each resource."""
    sampled_at: datetime


class RecentUse:
    def __init__(self, settings: AdmissionFairSharing) -> None:
        self.by_queue: dict[Key, Use] = {}
        self.unsaved: set[Key] = set()
        self._settings = settings
        self._weights: Mapping[Key, Fraction] = {}

    def sample(self, weights: Mapping[Key, Fraction], usage_by_queue: UsageByQueue, now: datetime) -> datetime:
        """Moves each average towards the present usage, and returns when to do so again."""
        old, self.by_queue, self._weights = self.by_queue, {}, weights
        for key in weights:
            before = old.get(key, Use({}, now))
            pull, current = self._pull(now - before.sampled_at), _by_resource(usage_by_queue.of(key).usage)
            consumed = {
                resource: (1 - pull) * before.consumed.get(resource, 0) + pull * current[resource] / UNIT
                for resource in before.consumed.keys() | current.keys()
            }
            self.by_queue[key] = Use(consumed, now)
        self.unsaved |= old.keys() | weights.keys()
        return now + self._settings.usage_sampling_interval

    def charge(self, key: Key, charges: Mapping[Slot, int]) -> None:
        """An admission counts at once, as if for one interval, or a sweep would get in whole between samples."""
        if use := self.by_queue.get(key):
            consumed = dict(use.consumed)
            for resource, amount in self._on_entry(charges).items():
                consumed[resource] = consumed.get(resource, 0) + amount
            self.by_queue[key] = replace(use, consumed=consumed)
            self.unsaved.add(key)

    def score(self, key: Key, admitted: Mapping[Slot, int] | None = None) -> float:
        """Lower goes first. `admitted` is what the queue has been given but not charged for yet."""
        use, weights = self.by_queue.get(key), self._settings.resource_weights
        parts = (use.consumed if use else {}, self._on_entry(admitted or {}))
        total = sum(weights.get(resource, 1) * amount for part in parts for resource, amount in part.items())
        weight = float(self._weights.get(key, 1))
        return total / weight if weight else float("inf")

    def _on_entry(self, charges: Mapping[Slot, int]) -> dict[str, float]:
        pull = self._pull(self._settings.usage_sampling_interval)
        return {resource: pull * amount / UNIT for resource, amount in _by_resource(charges).items()}

    def _pull(self, elapsed: timedelta) -> float:
        half_life = self._settings.usage_half_life_time
        return 1 - 0.5 ** max(0.0, elapsed / half_life) if half_life else 1


def _by_resource(charges: Mapping[Slot, int]) -> Counter[str]:
    total: Counter[str] = Counter()
    for (_, resource), amount in charges.items():
        total[resource] += amount
    return total
