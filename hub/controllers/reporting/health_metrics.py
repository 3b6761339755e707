"""The metrics that say whether the hub is well. Those of workers are computed at each scrape, and go with them."""

import asyncio
from collections.abc import Iterable

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hub import clock, metrics
from hub.api import resources
from hub.controllers.dispatch.deletion_brake import DeletionBrake
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.lost_worker_timers import LostWorkerTimers
from hub.jobs.registry import JobKinds
from hub.kube.client import Cluster
from hub.kube.informer import watch_age
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.transitions.pods.stopping_pods import stuck_pods

_WITH_STATUS = (
    resources.WORKLOADS,
    resources.CLUSTER_QUEUES,
    resources.LOCAL_QUEUES,
    resources.COHORTS,
    resources.ADMISSION_CHECKS,
    resources.MULTIKUEUE_CLUSTERS,
    resources.RESOURCE_OFFERS,
    resources.VIRTUAL_NODES,
)


def begin(manager: Cluster, kinds: JobKinds) -> None:
    """On every replica."""
    metrics.MANAGER_WATCH_AGE.set_function(lambda: watch_age(manager))
    # Prometheus sees no increase in a series that begins at 1.
    for resource in (*_WITH_STATUS, *(kind.resource for kind in kinds)):
        metrics.REFUSED_STATUS_WRITES.labels(resource.kind)


class HealthMetrics(Controller, Collector):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._lost_workers = context.use(LostWorkerTimers)
        self._brake = context.use(DeletionBrake)
        context.topics.worker_changed.subscribe(lambda _: self._show_brake())
        context.topics.brake_changed.subscribe(lambda _: self._show_brake())

    async def run(self) -> None:
        REGISTRY.register(self)
        metrics.LEADER.set(1)
        self._show_brake()
        try:
            await asyncio.Future()
        finally:
            metrics.BRAKE_ENGAGED.set(0)
            metrics.LEADER.set(0)
            REGISTRY.unregister(self)

    def _show_brake(self) -> None:
        metrics.BRAKE_ENGAGED.set(self._brake.engaged or bool(self._lost_workers.held()))

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterable[Metric]:
        up = _family("up", "1 while the hub is connected to the worker.")
        age = _family("watch_age_seconds", "Since the stalest watch gave a sign of life.")
        expiry = _family("credential_expiry_timestamp_seconds", "When the kubeconfig's token or certificate ends.")
        broken = CounterMetricFamily(
            f"{metrics.OWN_PREFIX}worker_broken_watches", "Watches that failed or fell silent.", labels=["worker"]
        )
        for connector in self._connections:
            worker = [connector.state.worker]
            up.add_metric(worker, connector.session is not None)
            broken.add_metric(worker, connector.broken_sessions)
            if (heard_at := connector.heard_at) is not None:
                age.add_metric(worker, clock.monotonic() - heard_at)
            if connector.credential_expires_at:
                expiry.add_metric(worker, connector.credential_expires_at.timestamp())
        return up, age, broken, expiry, self._stuck_pods()

    def _stuck_pods(self) -> Metric:
        stuck = GaugeMetricFamily(
            f"{metrics.OWN_PREFIX}stuck_pod",
            "1 for a pod that holds quota and is still Terminating after its grace period.",
            labels=["worker", "namespace", "pod", "node"],
        )
        for connector in self._connections:
            for workload in self._workload_cache.live_on(connector.state.worker):
                if connector.session and workload.cause.reason is Reason.POD_STUCK:
                    for pod in stuck_pods(connector.session.pod_report(workload), clock.now()):
                        stuck.add_metric([connector.state.worker, *pod.meta.key, pod.node or ""], 1)
        return stuck


def _family(name: str, help_: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"{metrics.OWN_PREFIX}worker_{name}", help_, labels=["worker"])
