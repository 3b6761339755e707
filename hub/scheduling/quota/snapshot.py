"""What one cycle decides in, with its decisions so far."""

import copy
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

from hub.api.resources import Key
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy, Slot
from hub.scheduling.quota.cohorts import Charges, CohortUsage, Forest, QuotaNode

STOP_TIMEOUT = timedelta(minutes=15)
"""A workload that takes longer to stop is no longer counted on, so that it holds up nobody."""


class LaterUsage(NamedTuple):
    """The usage at a later moment, with what is booked then."""

    usage: CohortUsage
    gone: Container[Key]
    floors: Mapping[QuotaNode, Charges]
    """What these queues count as using at the least."""

    def available(self, node: QuotaNode, slot: Slot) -> int:
        unused = {queue: floor.get(slot, 0) - self.usage.usage[queue][slot] for queue, floor in self.floors.items()}
        raised = [(queue, {slot: amount}) for queue, amount in unused.items() if amount > 0]
        for queue, charges in raised:
            self.usage.add(queue, charges)
        available = self.usage.available(node, slot)
        for queue, charges in raised:
            self.usage.add(queue, charges, -1)
        return available


class Snapshot:
    def __init__(
        self, policy: Policy, forest: Forest, scheduler_cache: SchedulerCache, roots: Iterable[QuotaNode], now: datetime
    ) -> None:
        self.policy = policy
        self.forest = forest
        self.scheduler_cache = scheduler_cache
        self.now = now
        self.leaving: dict[QuotaNode, dict[Key, AdmittedWorkload]] = {
            root: {
                admitted_workload.key: admitted_workload
                for node in root.queues
                for admitted_workload in scheduler_cache.admitted.stopping(node.name).values()
                if admitted_workload.stopping_since
                and admitted_workload.reachable
                and now < admitted_workload.stopping_since + STOP_TIMEOUT
            }
            for root in roots
        }
        """By root: the workloads that are stopping, or that this cycle has evicted."""
        self.just_admitted: dict[str, dict[Key, AdmittedWorkload]] = defaultdict(dict)
        """By ClusterQueue: what this cycle has admitted, and can still take back."""
        self.cohort_usage = CohortUsage.of(scheduler_cache.usage_by_queue, *self.leaving)
        self.held = self.cohort_usage
        """The usage without what is only set aside, which must not make a queue look like a borrower."""
        self.spared: Container[str] = ()
        """The ClusterQueues from which no victim is taken."""
        self._later: Sequence[LaterUsage] = ()

    def sparing(self, queues: Container[str]) -> "Snapshot":
        snapshot = copy.copy(self)
        snapshot.spared = queues
        return snapshot

    def after_evicting(self, victims: Iterable[AdmittedWorkload]) -> "Snapshot":
        """For judging one workload while those stop."""
        snapshot = copy.copy(self)
        snapshot.leaving = dict(self.leaving)
        for victim in victims:
            root = self.forest.queues[victim.cluster_queue].root
            snapshot.leaving[root] = snapshot.leaving[root] | {victim.key: victim}
        return snapshot

    def over_time(self, later: Sequence[LaterUsage], at_start: CohortUsage | None = None) -> "Snapshot":
        """For judging one workload, which must fit at those later moments too. It may start later than now."""
        snapshot = copy.copy(self)
        snapshot._later = later
        if at_start:
            snapshot.cohort_usage = snapshot.held = at_start
            snapshot.leaving = {root: {} for root in self.leaving}
        return snapshot

    def available(self, node: QuotaNode, slot: Slot) -> int:
        available = self.cohort_usage.available(node, slot)
        for moment in self._later:
            available = min(available, moment.available(node, slot))
        return available

    def hold(self, node: QuotaNode, charges: Charges, sign: int = 1) -> None:
        self.cohort_usage.add(node, charges, sign)
        if self.held is not self.cohort_usage:
            self.held.add(node, charges, sign)

    def remove(self, admitted_workload: AdmittedWorkload, sign: int) -> None:
        """From the usage, or with -1 puts it back."""
        node = self.forest.queues[admitted_workload.cluster_queue]
        self.hold(node, admitted_workload.charges, -sign)
        for moment in self._later:
            if admitted_workload.key not in moment.gone:
                moment.usage.add(node, admitted_workload.charges, -sign)

    def set_aside(self, node: QuotaNode, charges: Charges) -> None:
        if self.held is self.cohort_usage:
            self.held = self.cohort_usage.copy()
        self.cohort_usage.add(node, charges)

    @contextmanager
    def with_nothing_set_aside(self) -> Iterator[None]:
        """The caller must leave the usage as it found it."""
        with_set_aside, self.cohort_usage = self.cohort_usage, self.held
        try:
            yield
        finally:
            self.cohort_usage = with_set_aside
