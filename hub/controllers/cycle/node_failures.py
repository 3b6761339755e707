"""Has the cycle act on the places in a topology assignment that the ungater has found lost."""

from datetime import datetime

from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.manager_nodes import ManagerNodes
from hub.lifecycle.model.phases import AdmittedWithoutJob, Running
from hub.lifecycle.model.records import MANAGER
from hub.lifecycle.model.workload import Workload
from hub.scheduling.cache.worker_usage import cluster_of
from hub.scheduling.nodes.free_capacity import FreeCapacity
from hub.scheduling.nodes.topology.replacement import after_node_failure
from hub.scheduling.placement.worker_snapshot import WorkerSnapshot


class NodeFailures(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._manager_nodes = context.use(ManagerNodes)
        self._worker_snapshots = context.use(WorkerSnapshots)

    def revised(self, workload: Workload, now: datetime) -> Workload:
        if not (isinstance(workload.phase, Running | AdmittedWithoutJob) and (cluster := cluster_of(workload))):
            return workload
        watcher = self._manager_nodes if cluster == MANAGER else self._connections.session(cluster)
        if not (watcher and (report := watcher.nodes.stranded.get(workload.key))):
            return workload
        snapshot = self._worker_snapshots.fleet()(cluster)
        if not (isinstance(snapshot, WorkerSnapshot) and isinstance(snapshot.capacity, FreeCapacity)):
            return workload
        since, stranded = report
        return after_node_failure(workload, stranded, snapshot.capacity, now - since, now)
