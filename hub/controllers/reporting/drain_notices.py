"""Tells the jobs on a worker that is to be drained of the deadline, with an Event that `kubectl describe` shows."""

from datetime import datetime, timedelta

from hub import clock
from hub.api.meta import timestamp
from hub.controllers.reporting.fleet_report import FleetReport
from hub.controllers.runtime.controller import Context, Controller
from hub.lifecycle.model.phases import Running
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.status.notices import Notice

# The manager keeps an Event for an hour by default, so an earlier one would be gone by the deadline.
_NOTICE = timedelta(hours=1)


class DrainNotices(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fleet_report = context.use(FleetReport)
        self._told: set[tuple[str, datetime]] = set()
        """Each workload's id, with the deadline."""

    async def tell_of_drains(self) -> None:
        now, concerned = clock.now(), set()
        for worker in self._config_cache.workers:
            deadline, why = self._fleet_report.drain(worker.meta.name)
            if deadline is None or not now < deadline <= now + _NOTICE:
                continue
            for workload in self._workload_cache.live_on(worker.meta.name):
                if _may_run_at(workload, deadline):
                    concerned.add((workload.id, deadline))
                    if (workload.id, deadline) not in self._told:
                        notice = Notice(True, "WorkerDraining", f"Deadline {timestamp(deadline)}. {why}")
                        self._topics.notice.publish((workload, notice))
        self._told = concerned


def _may_run_at(workload: Workload, time: datetime) -> bool:
    started_at = workload.phase.attempt.started_at if isinstance(workload.phase, Running) else None
    limit = workload.time_limit
    return started_at is not None and (limit is None or started_at + timedelta(seconds=limit) > time)
