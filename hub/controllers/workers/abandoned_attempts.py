"""Jobs that a restored manager has brought back, while what they had started may still run.

Deleting a job ends its attempt at once, also on a worker that cannot be reached. If the job then returns with the
same UID, it waits until that worker is cleared of stale jobs, or is given up. A restore always ends the term.
"""

from hub.config import OnWorkerLost
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.lost_worker_timers import LostWorkerTimers
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.workload import Workload


class AbandonedAttempts(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._lost_workers = context.use(LostWorkerTimers)
        self._by_worker = context.recovery.abandoned
        context.topics.worker_changed.subscribe(self._worker_changed)

    def obstacle(self, workload: Workload, policy: OnWorkerLost) -> Cause | None:
        """A record that has had an attempt of its own is past this wait."""
        for worker, jobs in () if workload.attempt else self._by_worker.items():
            outage = self._lost_workers.of(worker)
            is_removed = self._config_cache.workers.named(worker) is None
            if workload.source_uid in jobs and not is_removed and not (outage and outage.gives_up(policy)):
                what_next = outage.what_next(policy) if outage else "It queues once that copy is known to be gone"
                message = f"The job was deleted and restored, and may still be running on worker {worker}. {what_next}"
                return Cause(Reason.EARLIER_ATTEMPT_MAY_RUN, message)
        return None

    def _worker_changed(self, worker: str) -> None:
        for key in self._by_worker.get(worker, {}).values():
            self._dirty_set.workload_changed(key)
        if (session := self._connections.session(worker)) and session.accepting:
            self._by_worker.pop(worker, None)
