"""Counters and histograms, under Kueue's names and with its labels, so that its dashboards and alerts work.

The gauges of queues and workers are not here: they are computed at each scrape, so none can go stale.
"""

import platform
import sys
from collections.abc import Sequence
from typing import Generic, TypeVar

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

PREFIX = "kueue_"
OWN_PREFIX = "federation_hub_"
ROLE = {"replica_role": "leader"}
"""Only the leader reports on queues, so a sum over replicas counts nothing twice."""

M = TypeVar("M", Counter, Histogram)

_BY_CLASS = ("priority_class",)
_BY_CAUSE = ("reason", "underlying_cause", *_BY_CLASS)
_PER_QUEUE: list["PerQueue[Counter] | PerQueue[Histogram]"] = []


def _waits(count: int = 14) -> list[float]:
    return [1, *(2.5 * 2**power for power in range(count - 1))]


class PerQueue(Generic[M]):
    """A metric by ClusterQueue, and its twin by LocalQueue."""

    def __init__(self, type_: type[M], name: str, help_: str, labels: Sequence[str], buckets: int = 14) -> None:
        def define(prefix: str, queue: tuple[str, ...], size: int) -> M:
            options = {"buckets": _waits(size)} if issubclass(type_, Histogram) else {}
            return type_(f"{PREFIX}{prefix}{name}", help_, (*queue, *labels, *ROLE), **options)  # type: ignore[arg-type]

        self.cluster: M = define("", ("cluster_queue",), buckets)
        self.local: M = define("local_queue_", ("name", "namespace"), 14)
        _PER_QUEUE.append(self)


QUOTA_RESERVED = PerQueue(Counter, "quota_reserved_workloads_total", "Workloads that got quota.", _BY_CLASS)
ADMITTED = PerQueue(Counter, "admitted_workloads_total", "Workloads that were admitted.", _BY_CLASS)
FINISHED = PerQueue(Counter, "finished_workloads_total", "Workloads that succeeded or failed.", _BY_CLASS)
EVICTED = PerQueue(Counter, "evicted_workloads_total", "Evictions.", _BY_CAUSE)
QUOTA_WAIT = PerQueue(Histogram, "quota_reserved_wait_time_seconds", "From queueing to quota.", _BY_CLASS)
ADMISSION_WAIT = PerQueue(Histogram, "admission_wait_time_seconds", "From queueing to admission.", _BY_CLASS, 16)
CHECKS_WAIT = PerQueue(Histogram, "admission_checks_wait_time_seconds", "From quota to admission.", _BY_CLASS)
READY_WAIT = PerQueue(Histogram, "ready_wait_time_seconds", "From queueing until the pods are ready.", _BY_CLASS)
START_WAIT = PerQueue(Histogram, "admitted_until_ready_wait_time_seconds", "From admission until they are.", _BY_CLASS)

PREEMPTED = Counter(f"{PREFIX}preempted_workloads_total", "Preemptions.", ("preempting_cluster_queue", "reason", *ROLE))
COHORT_ADMITTED = Counter(
    f"{PREFIX}cohort_subtree_admitted_workloads_total", "Admissions below a cohort.", ("cohort", *_BY_CLASS, *ROLE)
)
READY_UNTIL_EVICTED = Histogram(
    f"{PREFIX}pods_ready_to_evicted_time_seconds",
    "How long the pods had been ready at an eviction.",
    ("cluster_queue", "reason", "underlying_cause", *ROLE),
    buckets=_waits(),
)
EVICTED_ONCE = Counter(
    f"{PREFIX}evicted_workloads_once_total",
    "Workloads evicted, each counted once for a reason.",
    ("cluster_queue", *_BY_CAUSE, *ROLE),
)
EVICTION_LATENCY = Histogram(
    f"{PREFIX}workload_eviction_latency_seconds",
    "From an eviction until the quota is free.",
    ("cluster_queue", "reason", *ROLE),
    buckets=_waits(),
)
ADMISSION_ATTEMPTS = Counter(f"{PREFIX}admission_attempts_total", "Scheduling cycles.", ("result", *ROLE))
ADMISSION_ATTEMPT_DURATION = Histogram(
    f"{PREFIX}admission_attempt_duration_seconds", "The length of a scheduling cycle.", ("result", *ROLE)
)
_BY_WORKER = ("cluster_queue", "cluster", *ROLE)
DISPATCHED = Counter("multikueue_workloads_dispatched_total", "Workloads and jobs sent to a worker.", _BY_WORKER)
ADMITTED_ON_WORKER = Counter("multikueue_workloads_admitted_total", "Admissions on a worker.", _BY_WORKER)
_BUILD_INFO = Gauge(
    f"{PREFIX}build_info",
    "Always 1. The labels give the hub's release and its Python.",
    ("git_version", "git_commit", "build_date", "go_version", "compiler", "platform"),
)

AUDIT_REPAIRS = Counter(f"{OWN_PREFIX}audit_repairs", "Differences in quota use that the audit repaired.", ("place",))
BRAKE_ENGAGED = Gauge(f"{OWN_PREFIX}brake_engaged", "1 while the brake holds back deletions or evictions.")
LEADER = Gauge(f"{OWN_PREFIX}leader", "1 while this replica leads.")
MANAGER_WATCH_AGE = Gauge(f"{OWN_PREFIX}manager_watch_age_seconds", "Since the stalest watch gave a sign of life.")
MANAGER_BROKEN_WATCHES = Counter(f"{OWN_PREFIX}manager_broken_watches", "Watches that failed or fell silent.")
REFUSED_STATUS_WRITES = Counter(f"{OWN_PREFIX}refused_status_writes", "Refused by the manager.", ("kind",))
NOTIFICATION_TRIES = Counter(f"{OWN_PREFIX}notification_tries", "Requests to a receiver.", ("receiver", "result"))
NOTIFICATIONS_PENDING = Gauge(f"{OWN_PREFIX}notifications_pending", "In the outbox.", ("receiver",))
NOTIFICATION_DELAY = Gauge(f"{OWN_PREFIX}notification_delay_seconds", "The age of the oldest of those.", ("receiver",))
DISPATCH_LATENCY = Histogram(
    f"{OWN_PREFIX}dispatch_latency_seconds",
    "From the choice of a worker until the job may start there.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)


def report_build(release: str) -> None:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    _BUILD_INFO.labels(f"v{release}", "", "", "", python, f"{sys.platform}/{platform.machine()}").set(1)


def forget_worker(name: str) -> None:
    for metric in (DISPATCHED, ADMITTED_ON_WORKER):
        metric.remove_by_labels({"cluster": name})


def forget_cluster_queue(name: str) -> None:
    single = (EVICTED_ONCE, EVICTION_LATENCY, READY_UNTIL_EVICTED, DISPATCHED, ADMITTED_ON_WORKER)
    for metric in (*single, *(twins.cluster for twins in _PER_QUEUE)):
        metric.remove_by_labels({"cluster_queue": name})
    PREEMPTED.remove_by_labels({"preempting_cluster_queue": name})


def forget_cohort(name: str) -> None:
    COHORT_ADMITTED.remove_by_labels({"cohort": name})


def forget_local_queue(namespace: str, name: str) -> None:
    for twins in _PER_QUEUE:
        twins.local.remove_by_labels({"namespace": namespace, "name": name})
