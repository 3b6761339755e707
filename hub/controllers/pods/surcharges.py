"""Expects a worker to add to a job's pods what it has added to those of earlier jobs.

What is expected is kept in memory, by namespace and worker. It lapses, since a job that it keeps away could
never show that the worker has changed.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hub.controllers.runtime.controller import Context, Controller
from hub.jobs.pods.pod_sets import PodSet
from hub.lifecycle.model.records import Surcharge
from hub.lifecycle.model.workload import Workload
from hub.scheduling.nodes.devices import without_devices
from hub.scheduling.quota import surcharges
from hub.scheduling.quota.surcharges import Added

_LAPSE_SECONDS = 900
_MOST_SIZES = 64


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


class Surcharges(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._seen: dict[str, dict[str, _Seen]] = defaultdict(dict)

    def expected(self, namespace: str, pod_sets: Sequence[PodSet]) -> tuple[Surcharge, ...]:
        found = []
        for worker, seen in sorted(self._seen.get(namespace, {}).items()):
            rules = self._config_cache.request_rules(namespace)
            there = tuple(surcharges.enlarged(pod_set, seen.expected(pod_set), rules) for pod_set in pod_sets)
            if there != pod_sets:
                found.append(Surcharge(worker, there))
        return tuple(found)

    def learn(self, workload: Workload, worker: str, added: Mapping[str, Added]) -> None:
        namespace, pod_sets = workload.key.namespace, workload.demand.pod_sets
        lapse = asyncio.get_running_loop().call_later(_LAPSE_SECONDS, self._forget, namespace, worker)
        if earlier := self._seen[namespace].get(worker):
            earlier.lapse.cancel()
        sizes = dict(earlier.by_requests) if earlier else {}
        for pod_set in (pod_set for pod_set in pod_sets if pod_set.name in added):
            sizes.pop(pod_set.requests, None)
            # More devices come from one job's template, and say nothing of the next job.
            sizes[pod_set.requests] = without_devices(added[pod_set.name])
        self._seen[namespace][worker] = _Seen(lapse, dict(list(sizes.items())[-_MOST_SIZES:]))
        self._dirty_set.namespace_changed(namespace)

    def _forget(self, namespace: str, worker: str) -> None:
        del self._seen[namespace][worker]
        if not self._seen[namespace]:
            del self._seen[namespace]
        self._dirty_set.namespace_changed(namespace)
