"""Deletes a job some time after the hub has deactivated its workload, if the configuration asks for that."""

from datetime import datetime

from hub import clock
from hub.api import keys
from hub.api.resources import Key
from hub.controllers.manager.events import Events
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.runtime.topics import Committed
from hub.jobs.job import Job
from hub.lifecycle.model.records import State
from hub.lifecycle.status.notices import Notice

_DELETED = Notice(False, "Deleted", "The job was deactivated for longer than afterDeactivatedByKueue allows")


class DeactivatedJobs(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._events = context.use(Events)
        self._retention = self._config.object_retention_policies.workloads.after_deactivated_by_kueue
        self.queue = context.work_queue("deleting a deactivated job", self._expire, 2)
        if self._retention is not None:
            context.topics.committed.subscribe(self._committed)

    def _committed(self, committed: Committed) -> None:
        for key in filter(self._deactivated, committed.keys):
            self.queue.add(key)

    def _deactivated(self, key: Key) -> tuple[Job, datetime] | None:
        """A job that has stopped, and since when it is deactivated."""
        workload = self._workload_cache.get(key)
        eviction = workload.automatic_deactivation if workload and workload.state is State.SUSPENDED else None
        if not (workload and eviction and eviction.at):
            return None
        job, seen = self._manager_jobs.job_of(workload), self._manager_jobs.object_of(workload)
        # A manager's copy is for that manager to delete, once it has read the reason.
        if job is None or job.meta.deleting or keys.ORIGIN in job.meta.labels or seen is None or seen.active:
            return None
        return job, eviction.at

    async def _expire(self, key: Key) -> None:
        if self._retention is None or (found := self._deactivated(key)) is None:
            return
        job, since = found
        if (seconds := (since + self._retention - clock.now()).total_seconds()) > 0:
            self.queue.add_after(key, seconds)
        else:
            for part in job.objects:
                await self._manager.delete(job.kind.resource, part)
                self._events.tell(job.kind.resource, part, _DELETED)
