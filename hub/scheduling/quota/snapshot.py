"""What one cycle decides in, with its decisions so far."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from hub.api.resources import Key
from hub.scheduling.cache.admitted import AdmittedWorkload
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.config.policy import Policy
from hub.scheduling.quota.cohorts import Charges, CohortUsage, Forest, QuotaNode

STOP_TIMEOUT = timedelta(minutes=15)
"""A workload that takes longer to stop is no longer counted on, so that it holds up nobody."""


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

    def hold(self, node: QuotaNode, charges: Charges, sign: int = 1) -> None:
        self.cohort_usage.add(node, charges, sign)
        if self.held is not self.cohort_usage:
            self.held.add(node, charges, sign)

    def remove(self, admitted_workload: AdmittedWorkload, sign: int) -> None:
        """From the usage, or with -1 puts it back."""
        self.hold(self.forest.queues[admitted_workload.cluster_queue], admitted_workload.charges, -sign)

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
