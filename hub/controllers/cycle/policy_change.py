"""Whom a new policy concerns, so that a change to one queue costs the workloads of the others nothing.

No record depends on an amount of quota. A change to those alone, as when they follow a fleet, is only the scheduler's.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from hub.api.resources import Key
from hub.lifecycle.model.workload import Workload
from hub.scheduling.config.policy import ClusterQueue, Policy
from hub.scheduling.quota.cohorts import Forest

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True, slots=True)
class PolicyChange:
    cluster_queues: frozenset[str]
    """Those that differ in more than their amounts of quota."""
    local_queues: frozenset[Key]
    """Those that differ, or lead to one of the above."""
    untouched: frozenset[str]
    """The ClusterQueues in whose whole cohort tree nothing differs."""

    @classmethod
    def between(cls, old: Policy, new: Policy) -> Self | None:
        """None if it concerns every workload."""
        if _without_queues(old) != _without_queues(new):
            return None
        edited = _differing(old.cluster_queues, new.cluster_queues)
        queues = {
            name
            for name in edited
            if _without_quotas(old.cluster_queues.get(name)) != _without_quotas(new.cluster_queues.get(name))
        }
        entrances = _differing(old.local_queues, new.local_queues)
        entrances |= _differing(old.priority_classes, new.priority_classes)
        entrances |= {key for key, spec in new.local_queues.items() if spec.cluster_queue in queues}
        cohorts = _differing(old.cohorts, new.cohorts)
        touched = _trees_of(old, edited, cohorts) | _trees_of(new, edited, cohorts)
        if (old.reservations, old.maintenance) != (new.reservations, new.maintenance):
            touched = set(new.cluster_queues)  # They keep nodes, which any queue may share.
        return cls(frozenset(queues), frozenset(entrances), frozenset(new.cluster_queues.keys() - touched))

    @property
    def reroutes(self) -> bool:
        return bool(self.cluster_queues or self.local_queues)

    def concerns(self, workload: Workload) -> bool:
        local_queue = Key(workload.key.namespace, workload.demand.local_queue)
        return workload.cluster_queue in self.cluster_queues or local_queue in self.local_queues


def _differing(old: Mapping[K, object], new: Mapping[K, object]) -> set[K]:
    return {key for key in {*old, *new} if old.get(key) != new.get(key)}


def _without_queues(policy: Policy) -> Policy:
    return replace(
        policy,
        cluster_queues={},
        local_queues={},
        cohorts={},
        shared_by_use={},
        reservations=(),
        maintenance={},
        priority_classes={},
        budgets={},
    )


def _without_quotas(queue: ClusterQueue | None) -> ClusterQueue | None:
    return replace(queue, quotas={}) if queue else None


def _trees_of(policy: Policy, queues: set[str], cohorts: set[str]) -> set[str]:
    """The ClusterQueues that share a cohort tree with any of these."""
    forest = Forest(policy)
    nodes = (*map(forest.queues.get, queues), *map(forest.cohorts.get, cohorts))
    return {queue.name for root in {node.root for node in nodes if node} for queue in root.queues}
