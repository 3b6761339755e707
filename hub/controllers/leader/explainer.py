"""The leader's part of `hub explain`, which needs what only it has in memory."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime

import structlog

from hub.api.model import Json
from hub.api.resources import Key
from hub.controllers.cycle.worker_snapshots import Sites
from hub.controllers.state.config_cache import Catalog
from hub.controllers.state.workload_cache import Ledger
from hub.controllers.workers.connections import Connections
from hub.lifecycle.model.records import WAITING, State, Workload
from hub.scheduling.config.routing import is_open_to
from hub.scheduling.quota.snapshot import Scene
from hub.scheduling.reporting import diagnosis

log = structlog.get_logger()

QUESTION = "explain"
# Any user can ask, and scheduling stands still meanwhile.
_SECONDS_FOR_ALL = 0.05


class Diagnoses:
    def __init__(self, catalog: Catalog, ledger: Ledger, sites: Sites, connections: Connections) -> None:
        self._catalog = catalog
        self._ledger = ledger
        self._sites = sites
        self._connections = connections

    def of_all(self, subjects: Iterable[str]) -> dict[str, Json]:
        answers: dict[str, Json] = {subject: {"refusal": "the leader is busy"} for subject in subjects}
        deadline = time.monotonic() + _SECONDS_FOR_ALL
        for subject in answers:
            try:
                answers[subject] = self._of(Key(*subject.split("/")))
            except Exception:
                log.exception("cannot explain a workload", workload=subject)
                answers[subject] = {"refusal": "the leader could not work it out; see its log"}
            if time.monotonic() > deadline:
                break
        return answers

    def _of(self, key: Key) -> Json:
        workload, policy, forest = self._ledger.latest(key), self._catalog.policy, self._catalog.forest
        queue = policy.cluster_queues.get(workload.cluster_queue or "") if workload else None
        if not (workload and queue and workload.demand.pod_sets and workload.state in {*WAITING, State.RESERVED}):
            return {"quota": [], "workers": []}
        if not is_open_to(queue, self._catalog.namespace_labels(key.namespace)):
            return {"line": None, "quota": [], "workers": []}  # Anyone can point a LocalQueue at another team's queue.
        scene = Scene(policy, forest, self._ledger.board, [forest.queues[queue.name].root], datetime.now(UTC))
        objections = diagnosis.objections(scene, self._sites.fleet(), queue, workload)
        return {
            "quota": [] if workload.reservation else list(diagnosis.quota_for(scene, queue, workload)),
            "workers": [{"name": name} | self._verdict(workload, name, why) for name, why in objections.items()],
        }

    def _verdict(self, workload: Workload, worker: str, objection: str | None) -> Json:
        session = self._connections.session(worker)
        if session and worker in workload.awaited_on and session.queued:
            copy = session.workloads.get(workload.key)
            return {
                "fits": True,
                "message": f"it waits in the worker's queue: {copy.waits_for if copy else ''}".rstrip(": "),
            }
        if session and worker in workload.awaited_on:
            return {"fits": True, "message": "room is kept for it while the hub looks there for what it names"}
        if objection:
            return {"fits": False, "message": objection}
        has_queue, is_seen = bool(session and session.queued), bool(session and session.sees_room)
        unseen = "its own queue would be asked" if has_queue else "it would be tried; the hub cannot see its nodes"
        return {"fits": True, "message": "it has room" if is_seen else unseen}
