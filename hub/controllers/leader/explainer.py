"""The leader's part of `hub explain`, which needs what only it has in memory."""

from collections.abc import Iterable

import structlog

from hub import clock
from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.cycle.worker_snapshots import WorkerSnapshots
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.lifecycle.model.records import MANAGER, WAITING, State
from hub.lifecycle.model.workload import Workload
from hub.scheduling.config.routing import is_open_to
from hub.scheduling.quota.snapshot import Snapshot
from hub.scheduling.reporting import diagnosis

log = structlog.get_logger()

QUESTION = "explain"
# Any user can ask, and scheduling stands still meanwhile.
_SECONDS_FOR_ALL = 0.05


class Explainer(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._worker_snapshots = context.use(WorkerSnapshots)

    def of_all(self, subjects: Iterable[str]) -> dict[str, Json]:
        answers: dict[str, Json] = {subject: {"refusal": "the leader is busy"} for subject in subjects}
        deadline = clock.monotonic() + _SECONDS_FOR_ALL
        for subject in answers:
            try:
                answers[subject] = self._of(Key(*subject.split("/")))
            except Exception:
                log.exception("cannot explain a workload", workload=subject)
                answers[subject] = {"refusal": "the leader could not work it out; see its log"}
            if clock.monotonic() > deadline:
                break
        return answers

    def _of(self, key: Key) -> Json:
        workload, policy, forest = (
            self._workload_cache.get(key),
            self._config_cache.policy,
            self._config_cache.forest,
        )
        queue = policy.cluster_queues.get(workload.cluster_queue or "") if workload else None
        if not (workload and queue and workload.demand.pod_sets and workload.state in {*WAITING, State.RESERVED}):
            return {"quota": [], "workers": []}
        if not is_open_to(queue, self._config_cache.namespace_labels(key.namespace)):
            # Anyone can point a LocalQueue at another team's queue.
            return {"line": None, "quota": [], "workers": []}
        snapshot = Snapshot(
            policy, forest, self._workload_cache.scheduler_cache, [forest.queues[queue.name].root], clock.now()
        )
        fleet = self._worker_snapshots.fleet()
        rejections = diagnosis.rejections(snapshot, fleet, queue, workload)
        self._worker_snapshots.start_lookups(fleet)
        return {
            "quota": [] if workload.reservation else list(diagnosis.quota_for(snapshot, queue, workload)),
            "workers": [{"name": name} | self._verdict(workload, name, why) for name, why in rejections.items()],
        }

    def _verdict(self, workload: Workload, worker: str, rejection: str | None) -> Json:
        session = self._connections.session(worker)
        if session and worker in workload.awaited_on and session.queued:
            remote_workload = session.workloads.get(workload.key)
            waits_for = remote_workload.waits_for if remote_workload else ""
            return {"fits": True, "message": f"it waits in the worker's queue: {waits_for}".rstrip(": ")}
        if session and worker in workload.awaited_on:
            return {"fits": True, "message": "room is kept for it while the hub looks there for what it names"}
        if rejection:
            return {"fits": False, "message": rejection}
        has_queue, is_seen = bool(session and session.queued), bool(session.sees_room if session else worker == MANAGER)
        unseen = "its own queue would be asked" if has_queue else "it would be tried; the hub cannot see its nodes"
        return {"fits": True, "message": "it has room" if is_seen else unseen}
