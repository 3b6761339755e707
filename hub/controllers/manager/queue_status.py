"""Keeps the status of ClusterQueues, LocalQueues and Cohorts current."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hub import clock
from hub.api import resources
from hub.api.declared import Declared
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.capacity.budgets import Budgets
from hub.controllers.runtime.call_budget import Priority
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed, ConfigChanged
from hub.kube.informer import Informer
from hub.kube.patches import replacing
from hub.scheduling.cache.queue_usage import queues_of
from hub.scheduling.quota.cohorts import CohortUsage, QuotaNode
from hub.scheduling.reporting.budget_status import with_budgets
from hub.scheduling.reporting.queue_status import (
    as_shown_locally,
    flavor_usage,
    local_queue_verdict,
    refreshed,
    share_status,
    use_status,
    with_fleet_quota,
)

# Counts change with every workload, so a busy queue is written once in this time. Conditions do not wait.
_COUNTS_SECONDS = 1


class QueueStatus(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budgets = context.use(Budgets)
        self.queue = context.work_queue("queue status write", self._write, 4)
        self.cohorts = context.work_queue("cohort status write", self._write_cohort, 1)
        context.topics.committed.subscribe(self._committed)
        context.topics.config_changed.subscribe(self._config_changed)
        context.topics.backlog_counted.subscribe(self.queue.add)
        context.topics.budgets_counted.subscribe(self.queue.add)
        # For each LocalQueue's recent usage, which decays without any change to a workload.
        context.periodic.every(
            self._config.admission_fair_sharing.usage_sampling_interval.total_seconds(), self.refresh
        )

    def _config_changed(self, change: ConfigChanged) -> None:
        if change.resource in (resources.CLUSTER_QUEUES, resources.LOCAL_QUEUES):
            self.queue.add(change.meta.key)

    def refresh(self) -> None:
        for declared in (*self._config_cache.cluster_queues, *self._config_cache.local_queues):
            self.queue.add(declared.meta.key, Priority.ROUTINE)
        for cohort in self._config_cache.cohorts:
            self.cohorts.add(cohort.meta.name, Priority.ROUTINE)

    def _committed(self, committed: Committed) -> None:
        if committed.has_new_policy:
            self.refresh()
        records = (record for old, new, _ in committed.changes for record in (old, new) if record)
        for key in dict.fromkeys(key for record in records for key in queues_of(record)):
            self.queue.add(key)
            node = self._config_cache.forest.queues.get(key.name) if not key.namespace else None
            for cohort in node.lineage[1:] if node and self._config_cache.policy.fair_strategies else ():
                self.cohorts.add(cohort.name)

    async def _write(self, key: Key) -> None:
        config_cache, queue_usage, now = (
            self._config_cache,
            self._workload_cache.usage_by_queue.of(key),
            clock.now(),
        )
        informer: Informer[Any] = config_cache.local_queues if key.namespace else config_cache.cluster_queues
        if (seen := informer.get(key)) is None:
            return
        if key.namespace:
            queue, use = (
                config_cache.policy.behind(key),
                self._workload_cache.scheduler_cache.recent_use.by_queue.get(key),
            )
            active, sharing = local_queue_verdict(seen, queue), use_status(use) if use else None
            queue_usage = as_shown_locally(queue_usage, queue)
        else:
            queue = config_cache.policy.cluster_queues[key.name]
            active, sharing = queue.active, self._share(config_cache.forest.queues[key.name])
        usage = partial(flavor_usage, queue, with_borrowed=not key.namespace)
        status: Json = refreshed(seen.status, seen.meta.generation, active, queue_usage, usage, now) | {
            "fairSharing": sharing
        }
        if not key.namespace and queue:
            status["conditions"] = with_fleet_quota(status["conditions"], queue, seen.meta.generation, now)
        budgets, counts = config_cache.policy.budgets.get(key), self._budgets.ledger.counts.get(key, ())
        status["conditions"] = with_budgets(status["conditions"], budgets, counts, seen.meta.generation, now)
        await self._show(informer, seen, status, partial(self.queue.has_waited, key))

    async def _write_cohort(self, name: str) -> None:
        seen, node = self._config_cache.cohorts.named(name), self._config_cache.forest.cohorts.get(name)
        if seen and node:
            status = seen.status | {"fairSharing": self._share(node)}
            await self._show(self._config_cache.cohorts, seen, status, partial(self.cohorts.has_waited, name))

    def _share(self, node: QuotaNode) -> Json | None:
        if not self._config_cache.policy.fair_strategies:
            return None
        return share_status(CohortUsage.of(self._workload_cache.usage_by_queue, node), node)

    async def _show(
        self, informer: Informer[Any], seen: Declared[Any], status: Json, has_waited: Callable[[float], bool]
    ) -> None:
        changes = replacing(seen.status, status)
        if changes and ("conditions" in changes or has_waited(_COUNTS_SECONDS)):
            informer.wrote(await self._manager.patch(informer.resource, seen.meta, {"status": changes}, "status"))
