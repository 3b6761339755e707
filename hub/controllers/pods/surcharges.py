"""Charges what the pods of an attempt really request, and expects the same of later jobs on that worker.

What is expected is kept in memory, by namespace and worker. It lapses, since a job that it keeps away could
never show that the worker has changed.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hub.controllers.state.config_cache import ConfigCache
from hub.controllers.state.dirty_set import DirtySet
from hub.controllers.state.workload_cache import WorkloadCache
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Eviction, Outcome, State, Surcharge
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.attempt_pods import PodReport
from hub.lifecycle.transitions import moves
from hub.scheduling.quota import surcharges
from hub.scheduling.quota.surcharges import Added

_LAPSE_SECONDS = 900
_MOST_SIZES = 64
_JUST_STARTED = timedelta(minutes=1)


@dataclass
class _Seen:
    lapse: asyncio.TimerHandle
    by_requests: dict[Added, Added] = field(default_factory=dict)
    """What was added to pods whose templates request this much. The latest is last."""

    def expected(self, pod_set: PodSet) -> Added:
        """For a new size, a default is taken to fill only what is missing, and all else to come on top."""
        if pod_set.requests in self.by_requests:
            return self.by_requests[pod_set.requests]
        requests, added = next(reversed(self.by_requests.items()))
        then, now = dict(requests), dict(pod_set.requests)
        return tuple((resource, amount) for resource, amount in added if resource in then or resource not in now)


class Surcharges:
    def __init__(self, config_cache: ConfigCache, workload_cache: WorkloadCache, dirty_set: DirtySet) -> None:
        self._config_cache = config_cache
        self._workload_cache = workload_cache
        self._dirty_set = dirty_set
        self._seen: dict[str, dict[str, _Seen]] = defaultdict(dict)

    def expected(self, namespace: str, pod_sets: Sequence[PodSet]) -> tuple[Surcharge, ...]:
        found = []
        for worker, seen in sorted(self._seen.get(namespace, {}).items()):
            rules = self._config_cache.request_rules(namespace)
            there = tuple(surcharges.enlarged(pod_set, seen.expected(pod_set), rules) for pod_set in pod_sets)
            found += [Surcharge(worker, there)] if there != pod_sets else []
        return tuple(found)

    def charged(self, workload: Workload, pods: PodReport | None, now: datetime) -> Workload | None:
        """The next record, if its pods request something else than it is charged for."""
        old, attempt, pod_sets = workload.reservation, workload.live_attempt, workload.demand.pod_sets
        if not (pods and old and attempt and attempt.started_at) or workload.state is not State.RUNNING:
            return None
        added, config_cache = surcharges.added_to(pod_sets, pods.live), self._config_cache
        queue = config_cache.policy.cluster_queues.get(old.cluster_queue)
        if queue is None or all(added.get(each.pod_set, each.added) == each.added for each in old.assignments):
            return None
        self._learn(workload.key.namespace, attempt.worker, pod_sets, added)
        new = surcharges.recharged(old, pod_sets, added, queue, config_cache.request_rules(workload.key.namespace))
        following = moves.with_reservation(workload, new)
        # A job that has work to lose goes on, and its queue admits nothing more until it is within its quota.
        if workload.timing.readiness_changed_at and now > attempt.started_at + _JUST_STARTED:
            return following
        if (
            missing := surcharges.overdraft(
                old, new, config_cache.policy, config_cache.forest, self._workload_cache.scheduler_cache, now
            )
        ) is None:
            return following
        additions = surcharges.described(added)
        message = f"Worker {attempt.worker} adds {additions} to its pods, for which the queue lacks {missing}"
        return moves.evict(
            following, Eviction(Outcome.REFUSED, Cause(Reason.PLACEMENT_FAILED, message), passing=True), now
        )

    def _learn(self, namespace: str, worker: str, pod_sets: Sequence[PodSet], added: Mapping[str, Added]) -> None:
        lapse = asyncio.get_running_loop().call_later(_LAPSE_SECONDS, self._forget, namespace, worker)
        if earlier := self._seen[namespace].get(worker):
            earlier.lapse.cancel()
        sizes = dict(earlier.by_requests) if earlier else {}
        for pod_set in (pod_set for pod_set in pod_sets if pod_set.name in added):
            sizes.pop(pod_set.requests, None)
            sizes[pod_set.requests] = added[pod_set.name]
        self._seen[namespace][worker] = _Seen(lapse, dict(list(sizes.items())[-_MOST_SIZES:]))
        self._dirty_set.namespace_changed(namespace)

    def _forget(self, namespace: str, worker: str) -> None:
        del self._seen[namespace][worker]
        self._dirty_set.namespace_changed(namespace)
