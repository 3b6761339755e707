"""Lifts the gates of elastic jobs' pods on the manager, for as many pods as have quota.

Those pods are watched only once such a job has run there.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Self

from hub.api import keys
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.opening import open_when_possible
from hub.controllers.runtime.topics import Committed
from hub.jobs import elastic
from hub.jobs.pod_groups.member import gates_of
from hub.jobs.pods.gates import gates_without
from hub.kube.informer import Informer
from hub.lifecycle.model.phases import Running
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.transitions.resizing import told_sizes
from hub.turns import in_batches


@dataclass(frozen=True, slots=True)
class _Pod:
    meta: Meta
    attempt: str
    pod_set: str
    gates: tuple[str, ...]
    is_over: bool

    @classmethod
    def of(cls, pod: Json) -> Self:
        meta, has_ended = Meta.of(pod), (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")
        is_over = has_ended or (meta.deleting and not pod["spec"].get("nodeName"))
        return cls(meta, meta.labels[keys.ELASTIC_ATTEMPT], meta.labels.get(keys.POD_SET, ""), gates_of(pod), is_over)


class ElasticGates(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pods = Informer(
            self._manager,
            PODS,
            _Pod.of,
            self._pod_changed,
            index=lambda pod: [] if pod.is_over else [(pod.meta.namespace, pod.attempt)],
            labels=keys.ELASTIC_ATTEMPT,
        )
        self._is_needed = asyncio.Event()
        self._is_listed = False
        self._queue = context.work_queue("ungating", self._ungate, 2, spare=1, on_fault=self._dirty_set.fault)
        context.topics.committed.subscribe(self._committed)

    async def run(self) -> None:
        await self._is_needed.wait()
        await open_when_possible(self._pods, "cannot read the pods of elastic jobs on the manager")
        self._is_listed = True
        for workload in self._workload_cache.live_on(MANAGER):
            self._dirty_set.workload_changed(workload.key)
        await self._pods.follow_forever()

    def ungated(self, workload: Workload) -> Counter[str] | None:
        """By pod set, those that can run. None while they are not known."""
        pods = self._pods_of(workload)
        return Counter(pod.pod_set for pod in pods if elastic.GATE not in pod.gates) if self._is_listed else None

    def _pods_of(self, workload: Workload) -> list[_Pod]:
        attempt = workload.live_attempt
        return self._pods.lookup((workload.key.namespace, attempt.id)) if attempt else []

    def _committed(self, committed: Committed) -> None:
        for workload in map(self._workload_cache.get, committed.keys):
            if workload is None or not (workload.live_attempt and workload.live_attempt.is_local):
                continue
            if any(elastic.GATE in pod.gates for pod in self._pods_of(workload)):
                self._queue.add(workload.key)
            # By the note on its start, since it may have lost its annotation since.
            job = None if self._is_needed.is_set() else self._manager_jobs.job_of(workload)
            if job and keys.BEFORE_START in job.meta.annotations and elastic.gates_its_pods(job):
                self._is_needed.set()

    def _pod_changed(self, old: _Pod | None, new: _Pod | None) -> None:
        for pod in filter(None, (old, new)):
            self._dirty_set.attempt_changed(pod.attempt)

    async def _ungate(self, key: Key) -> None:
        workload = self._workload_cache.get(key)
        if not (workload and isinstance(workload.phase, Running)) or (ungated := self.ungated(workload)) is None:
            return
        free = Counter(told_sizes(workload))
        for each in workload.phase.reservation.assignments:
            free[each.pod_set] = min(free[each.pod_set], each.count - each.reclaimed) - ungated[each.pod_set]
        due = []
        for pod in sorted(self._pods_of(workload), key=lambda pod: (pod.meta.created_at, pod.meta.name)):
            if elastic.GATE in pod.gates and free[pod.pod_set] > 0:
                free[pod.pod_set] -= 1
                due.append(pod)
        await in_batches(partial(self._lift, pod) for pod in due)

    async def _lift(self, pod: _Pod) -> None:
        others = gates_without(pod.gates, elastic.GATE)
        self._pods.wrote(await self._manager.patch(PODS, pod.meta, {"spec": {"schedulingGates": others}}))
