"""Feeds Prometheus: counters from committed changes, and gauges from the present at each scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hub import metrics
from hub.api.resources import Key
from hub.config import Config
from hub.controllers.catalog import Catalog
from hub.controllers.ledger import Ledger
from hub.controllers.submissions import Submissions
from hub.lifecycle.records import FINISHED, Outcome, State, Workload
from hub.scheduling import gauges
from hub.scheduling.gauges import Sample
from hub.scheduling.policy import Policy
from hub.scheduling.queue_status import local_queue_verdict
from hub.store.workloads import Change


class QueueMetrics(Collector):
    def __init__(self, config: Config, catalog: Catalog, submissions: Submissions, ledger: Ledger) -> None:
        self._with_resources = config.metrics.enable_cluster_queue_resources
        self._with_local_queues = config.feature_gates.local_queue_metrics
        self._catalog = catalog
        self._submissions = submissions
        self._ledger = ledger
        self._counted = Policy({}, {})
        """The queues that may have counters."""

    @contextmanager
    def exposed(self) -> Iterator[None]:
        REGISTRY.register(self)
        try:
            yield
        finally:
            REGISTRY.unregister(self)
            self.keep_only(Policy({}, {}))

    def keep_only(self, policy: Policy) -> None:
        for name in self._counted.cluster_queues.keys() - policy.cluster_queues.keys():
            metrics.forget_cluster_queue(name)
        for key in self._counted.local_queues.keys() - policy.local_queues.keys():
            metrics.forget_local_queue(*key)
        self._counted = policy

    def record(self, changes: Iterable[Change]) -> None:
        for old, new, at in changes:
            if old is None or new.cluster_queue not in self._counted.cluster_queues:
                continue
            if new.reservation and not old.reservation:
                waited = max(
                    0.0, (at - (old.stop.at if old.stop and old.stop.at else new.submitted_at)).total_seconds()
                )
                for counter in (*self._series(metrics.QUOTA_RESERVED, new), *self._series(metrics.ADMITTED, new)):
                    counter.inc()
                for histogram in (*self._series(metrics.QUOTA_WAIT, new), *self._series(metrics.ADMISSION_WAIT, new)):
                    histogram.observe(waited)
                for histogram in self._series(metrics.CHECKS_WAIT, new) if new.reservation.check else ():
                    histogram.observe(0)
            elif new.state in FINISHED and old.state not in FINISHED:
                for counter in self._series(metrics.FINISHED, new):
                    counter.inc()
            elif new.state is State.STOPPING and new.stop and new.stop.outcome is not Outcome.DELETED:
                self._record_eviction(Change(old, new, at))

    def _record_eviction(self, change: Change) -> None:
        old, new, at = change
        assert old and new.stop and new.stop.at
        reason, cause = new.stop.eviction
        if old.state is not State.STOPPING:
            for counter in self._series(metrics.EVICTED, new, reason, cause):
                counter.inc()
            if new.evictions[new.stop.cause.reason] == 1:
                metrics.EVICTED_ONCE.labels(new.cluster_queue, reason, cause, *_last_labels(new)).inc()
        elif old.reservation and not new.reservation:
            latency = metrics.EVICTION_LATENCY.labels(new.cluster_queue, reason, *metrics.ROLE.values())
            latency.observe((at - new.stop.at).total_seconds())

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
        return families.values()

    def _samples(self) -> Iterator[Sample]:
        queues, tallies = self._catalog.policy.cluster_queues, self._ledger.tallies
        finished = Counter(
            key
            for seen in self._submissions.objects
            if seen.result
            for key in (Key("", seen.cluster_queue or ""), Key(seen.meta.namespace, seen.local_queue))
        )
        for declared in self._catalog.cluster_queues:
            key, queue = declared.meta.key, queues[declared.meta.name]
            yield from gauges.cluster_queue_samples(queue, tallies.of(key), finished[key])
            if self._with_resources:
                yield from gauges.resource_samples(queue, declared.status, tallies.of(key))
        for entrance in self._catalog.local_queues if self._with_local_queues else ():
            key, active = (
                entrance.meta.key,
                local_queue_verdict(entrance, self._catalog.policy.behind(entrance.meta.key)),
            )
            yield from gauges.local_queue_samples(key, active, entrance.status, tallies.of(key), finished[key])
        parents = {cohort.meta.name: cohort.spec.parent_name for cohort in self._catalog.cohorts if cohort.spec}
        yield from gauges.tree_samples(queues, parents)


def _last_labels(workload: Workload) -> tuple[str, ...]:
    source = workload.demand.priority_class
    return (source.name if source else "", *metrics.ROLE.values())
