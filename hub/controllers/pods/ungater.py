"""Gives each gated pod its topology domain, and reports the places that a failed node has taken with it.

It keeps nothing that matters: which places are filled is read from the pods' node selectors.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from hub import clock
from hub.api import keys
from hub.api.resources import PODS, Key
from hub.controllers.runtime.call_budget import CallBudget
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.workers.caches.nodes import WorkerNodes
from hub.controllers.workers.manager_nodes import ManagerNodes
from hub.kube.client import Cluster
from hub.lifecycle.model.phases import AdmittedWithoutJob, Running
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.topology_pod import RankLabels, TopologyPod
from hub.scheduling.cache.worker_usage import pods_of, topology_of
from hub.scheduling.nodes.topology.ungating import ungating
from hub.turns import in_batches

_WORKLOADS_AT_ONCE = 2
_LOOK_AGAIN_SECONDS = 2


class Ungater:
    """For one cluster, for as long as its pods are watched."""

    def __init__(self, context: Context, name: str, cluster: Cluster, nodes: WorkerNodes) -> None:
        self._workload_cache = context.workload_cache
        self._manager_jobs = context.manager_jobs
        self._kinds = context.replica.config_cache.kinds
        self._dirty_set = context.dirty_set
        self._name = name
        self._cluster = cluster
        self._nodes = nodes
        budget = CallBudget(context.lease, _WORKLOADS_AT_ONCE, spare=1)
        self.queue = WorkQueue[Key]("ungating", self._ungate, budget, on_fault=context.dirty_set.fault)
        nodes.on_pod_without_node = self.queue.add
        for pod in nodes.pods:
            if pod.in_topology and pod.node is None:
                self.queue.add(pod.in_topology.workload)

    def workload_changed(self, key: Key) -> None:
        if key in self._nodes.stranded or any(pod.is_gated for pod in self._nodes.topology_pods(key)):
            self.queue.add(key)

    async def _ungate(self, key: Key) -> None:
        workload, earlier = self._workload_cache.get(key), self._nodes.stranded.pop(key, None)
        if workload is None or not (by_pod_set := self._pods_of(workload)):
            return
        selectors: list[tuple[TopologyPod, Mapping[str, str]]] = []
        for pod_set in pods_of(workload):
            pods, assignment = by_pod_set.pop(pod_set.name, []), topology_of(workload).get(pod_set.name)
            if assignment is None:
                selectors += [(pod, {}) for pod in pods if pod.is_gated]
            elif any(pod.node is None for pod in pods):
                ranks = self._rank_labels(workload, pod_set.name)
                found = ungating(pod_set, assignment, pods, ranks, self._nodes.inventory)
                selectors += [(pod, assignment.node_selector(domain)) for pod, domain in found.ungated]
                if found.stranded:
                    since = earlier[0] if earlier else clock.now()
                    self._nodes.stranded[key] = (since, found.stranded)
                    self._dirty_set.workload_changed(key)
                self.queue.add_after(key, _LOOK_AGAIN_SECONDS)  # A node can fail without any news of the pod.
        await in_batches(partial(self._patch, *each) for each in selectors)

    def _pods_of(self, workload: Workload) -> dict[str, list[TopologyPod]]:
        """By pod set, if it may run here."""
        attempt, by_pod_set = workload.live_attempt, defaultdict(list)
        may_run = isinstance(workload.phase, Running | AdmittedWithoutJob)
        if may_run and (attempt.worker if attempt else MANAGER) == self._name:
            for pod in self._nodes.topology_pods(workload.key):
                if attempt is None or attempt.is_local or pod.meta.labels.get(keys.ATTEMPT) == attempt.id:
                    by_pod_set[pod.pod_set].append(pod)
        return by_pod_set

    def _rank_labels(self, workload: Workload, pod_set: str) -> RankLabels:
        seen, kind = self._manager_jobs.object_of(workload), self._kinds.get(workload.job_kind)
        labels = dict(seen.rank_labels).get(pod_set, RankLabels()) if seen else RankLabels()
        return labels._replace(pod_index=labels.pod_index or (kind.rank_label if kind else None))

    async def _patch(self, pod: TopologyPod, node_selector: Mapping[str, str]) -> None:
        self._nodes.pods.wrote(await self._cluster.patch(PODS, pod.meta, pod.ungating(node_selector)))


class ManagerUngater(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ungater = Ungater(context, MANAGER, self._manager, context.use(ManagerNodes).nodes)
        context.loops.append(self._ungater.queue.run)
        context.topics.committed.subscribe(self._committed)

    def _committed(self, committed: Committed) -> None:
        for change in committed.changes:
            self._ungater.workload_changed(change.new.key)
