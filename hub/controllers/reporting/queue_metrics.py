"""Feeds Prometheus: counters from committed changes, and gauges from the present at each scrape."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import prometheus_client
from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hub import clock, metrics
from hub.api.resources import MULTIKUEUE_CLUSTERS, Key
from hub.controllers.capacity.budgets import Budgets
from hub.controllers.reporting.budget_metrics import budget_families
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed, ConfigChanged
from hub.lifecycle.model.backlog import submission_of
from hub.lifecycle.model.records import FINISHED, Attempt, Outcome, State
from hub.lifecycle.model.workload import Workload, WorkloadChange
from hub.scheduling.config.policy import Policy
from hub.scheduling.reporting import gauges
from hub.scheduling.reporting.gauges import Sample
from hub.scheduling.reporting.queue_status import local_queue_verdict
from hub.scheduling.reporting.time_in_line import entry_of


class QueueMetrics(Controller, Collector):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budgets = context.use(Budgets)
        self._with_resources = self._config.metrics.enable_cluster_queue_resources
        self._with_local_queues = self._config.feature_gates.local_queue_metrics
        self._counted = Policy({}, {})
        """The queues that may have counters."""
        self._entries: dict[Key, datetime] = {}
        """When workloads got in line, if that was after their submission."""
        self._slots = context.workload_cache.scheduler_cache.slots
        self._began = clock.now()
        context.topics.committed.subscribe(self._follow_policy)
        context.topics.config_changed.subscribe(self._follow_workers)
        context.on_each_change(self._record)

    async def run(self) -> None:
        REGISTRY.register(self)
        try:
            await asyncio.Future()
        finally:
            REGISTRY.unregister(self)
            self._keep_only(Policy({}, {}))

    def _follow_policy(self, committed: Committed) -> None:
        if committed.has_new_policy:
            self._keep_only(self._workload_cache.policy)

    def _follow_workers(self, change: ConfigChanged) -> None:
        if change.resource is MULTIKUEUE_CLUSTERS and self._config_cache.workers.named(change.meta.name) is None:
            metrics.forget_worker(change.meta.name)

    def _keep_only(self, policy: Policy) -> None:
        for name in self._counted.cluster_queues.keys() - policy.cluster_queues.keys():
            metrics.forget_cluster_queue(name)
        for key in self._counted.local_queues.keys() - policy.local_queues.keys():
            metrics.forget_local_queue(*key)
        for name in self._counted.cohorts.keys() - policy.cohorts.keys():
            metrics.forget_cohort(name)
        self._counted = policy

    def _record(self, change: WorkloadChange) -> None:
        old, new, at = change
        self._follow_line(change)
        if old and old.attempt and old.attempt.started_at is None:
            self._record_start(old.attempt, new.attempt)
        if old is None or new.cluster_queue not in self._counted.cluster_queues:
            return
        self._record_dispatch(change)
        if new.reservation and not old.reservation:
            self._count(metrics.QUOTA_RESERVED, new)
            self._observe(metrics.QUOTA_WAIT, new, at - self._in_line_since(new))
        if new.admitted_at and not old.admitted_at:
            self._record_admission(new, new.admitted_at)
        elif new.admitted_at and new.timing.pods_ready and old.timing.readiness_changed_at is None:
            self._observe(metrics.READY_WAIT, new, at - self._in_line_since(new))
            self._observe(metrics.START_WAIT, new, at - new.admitted_at)
        elif new.state in FINISHED and old.state not in FINISHED:
            self._count(metrics.FINISHED, new)
        elif new.state is State.STOPPING and new.eviction and new.eviction.outcome is not Outcome.DELETED:
            self._record_eviction(old, new, at)

    def _follow_line(self, change: WorkloadChange) -> None:
        old, new, at = change
        if new.ended_at:
            self._entries.pop(new.key, None)
        elif old is None and submission_of(new.id) in self._slots.caps:
            self._entries[new.key] = at
        elif entry := entry_of(change):
            self._entries[new.key] = entry
        elif old and (ran := old.ended_attempt) and ran.started_at and ran.ended_at:
            self._entries.setdefault(new.key, ran.ended_at)  # It was requeued under an earlier leader.

    def _in_line_since(self, workload: Workload) -> datetime:
        return self._entries.get(workload.key, workload.queued_at)

    def _record_start(self, old: Attempt, new: Attempt | None) -> None:
        # One from before this term may have been adopted, and have run for days.
        if new and new.started_at and new.id == old.id and not new.is_local and new.assigned_at >= self._began:
            metrics.DISPATCH_LATENCY.observe(max(0.0, (new.started_at - new.assigned_at).total_seconds()))

    def _record_dispatch(self, change: WorkloadChange) -> None:
        queue, role = change.new.cluster_queue, metrics.ROLE.values()
        for worker in change.dispatched_to:
            metrics.DISPATCHED.labels(queue, worker, *role).inc()
        if admitted_on := change.admitted_on:
            metrics.ADMITTED_ON_WORKER.labels(queue, admitted_on, *role).inc()

    def _record_admission(self, workload: Workload, at: datetime) -> None:
        assert workload.reservation
        queue = self._counted.cluster_queues[workload.reservation.cluster_queue]
        reserved_at = workload.reservation.reserved_at
        self._count(metrics.ADMITTED, workload)
        self._observe(metrics.ADMISSION_WAIT, workload, at - self._in_line_since(workload))
        if queue.checks:
            self._observe(metrics.CHECKS_WAIT, workload, at - reserved_at)
        cohort = queue.cohort
        while cohort and cohort in self._counted.cohorts:
            metrics.COHORT_ADMITTED.labels(cohort, *_last_labels(workload)).inc()
            cohort = self._counted.cohorts[cohort].parent

    def _record_eviction(self, old: Workload, new: Workload, at: datetime) -> None:
        eviction, role = new.eviction, metrics.ROLE.values()
        assert eviction and eviction.at
        if eviction.withdrawn:
            return
        reason, cause = eviction.counted_as.as_kueue_eviction()
        if old.state is not State.STOPPING:
            self._count(metrics.EVICTED, new, reason, cause)
            if new.kueue_evictions[reason, cause] == 1:
                metrics.EVICTED_ONCE.labels(new.cluster_queue, reason, cause, *_last_labels(new)).inc()
            if eviction.by:
                metrics.PREEMPTED.labels(eviction.by, eviction.cause.reason, *role).inc()
            if new.timing.pods_ready and (since := new.timing.readiness_changed_at):
                metrics.READY_UNTIL_EVICTED.labels(new.cluster_queue, reason, cause, *role).observe(
                    (at - since).total_seconds()
                )
        elif old.reservation and not new.reservation:
            metrics.EVICTION_LATENCY.labels(new.cluster_queue, reason, *role).observe(
                (at - eviction.at).total_seconds()
            )

    def _count(self, twins: metrics.PerQueue[prometheus_client.Counter], workload: Workload, *labels: str) -> None:
        for counter in self._series(twins, workload, *labels):
            counter.inc()

    def _observe(
        self, twins: metrics.PerQueue[prometheus_client.Histogram], workload: Workload, span: timedelta
    ) -> None:
        for histogram in self._series(twins, workload):
            histogram.observe(max(0.0, span.total_seconds()))

    def _series(self, twins: metrics.PerQueue[metrics.M], workload: Workload, *labels: str) -> list[metrics.M]:
        namespace, name = local_queue = Key(workload.key.namespace, workload.demand.local_queue)
        series = [twins.cluster.labels(workload.cluster_queue, *labels, *_last_labels(workload))]
        if self._with_local_queues and local_queue in self._counted.local_queues:
            series.append(twins.local.labels(name, namespace, *labels, *_last_labels(workload)))
        return series

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterable[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for scope, name, labels, value in self._samples():
            full_name = f"{metrics.PREFIX}{scope}{name}"
            if full_name not in families:
                families[full_name] = GaugeMetricFamily(full_name, gauges.HELP[name])
            families[full_name].add_sample(full_name, {**labels, **metrics.ROLE}, float(value))
        return [*families.values(), *budget_families(self._budgets.ledger, clock.now())]

    def _samples(self) -> Iterator[Sample]:
        queues, usage_by_queue = self._config_cache.policy.cluster_queues, self._workload_cache.usage_by_queue
        finished = Counter(
            key
            for seen in self._manager_jobs.objects
            if seen.result
            for key in (Key("", seen.cluster_queue or ""), Key(seen.meta.namespace, seen.local_queue))
        )
        for declared in self._config_cache.cluster_queues:
            key, queue = declared.meta.key, queues[declared.meta.name]
            yield from gauges.cluster_queue_samples(queue, usage_by_queue.of(key), finished[key])
            if self._with_resources:
                yield from gauges.resource_samples(queue, declared.status, usage_by_queue.of(key))
        for entrance in self._config_cache.local_queues if self._with_local_queues else ():
            key, target = entrance.meta.key, self._config_cache.policy.behind(entrance.meta.key)
            active = local_queue_verdict(entrance, target)
            yield from gauges.local_queue_samples(
                key, target, active, entrance.status, usage_by_queue.of(key), finished[key]
            )
        fair = bool(self._config_cache.policy.fair_strategies)
        yield from gauges.tree_samples(self._config_cache.forest, usage_by_queue, with_shares=fair)


def _last_labels(workload: Workload) -> tuple[str, ...]:
    source = workload.demand.priority_class
    return (source.name if source else "", *metrics.ROLE.values())
