"""Stores the exit codes of jobs that failed on the manager itself, so that they outlive the job's pods.

The leader does not watch the manager's pods, and those do not say of which attempt they are. So it lists a namespace's
pods after a failure, once for all the jobs that have failed there meanwhile.
"""

from collections import defaultdict

import structlog

from hub.api.model import Json
from hub.api.resources import PODS, Key
from hub.controllers.runtime.controller import Context, Controller
from hub.errors import DatabaseError, RowRefusedError
from hub.jobs.kinds.pod import POD
from hub.kube.jobs.pods import Pods, started_members
from hub.lifecycle.model.records import MANAGER, State
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.objects.pod_faults import missed_its_deadline
from hub.pacing import Pace
from hub.store.rollups import containers
from hub.store.rollups.containers import FailedAttempt, Kept

log = structlog.get_logger()

_GATHERING_SECONDS = 0.2
_STATEMENT_SECONDS = 10
_NO_LOG = "No log was kept: the job ran on the manager, and its pod has been deleted"


class ManagerExitCodes(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._failed: dict[str, list[FailedAttempt]] = defaultdict(list)
        """By namespace."""
        self._late: set[str] = set()
        """The attempts among those that missed their deadline."""
        self._queue = context.work_queue("keeping exit codes", self._keep_all, 2)
        context.on_each_change(self._changed)

    async def load(self) -> None:
        async with self._database.aside(_STATEMENT_SECONDS) as transaction:
            for failed in await containers.recent_failures_without_any(transaction, MANAGER):
                self._add(failed)

    def _changed(self, change: WorkloadChange) -> None:
        old, new, _ = change
        attempt = old.live_attempt if old and new.state is State.FAILED else None
        if attempt and attempt.worker == MANAGER and new.job_kind and new.job_name:
            self._add(FailedAttempt(attempt.id, *new.key, new.job_kind, new.job_name, new.source_uid))

    def _add(self, failed: FailedAttempt) -> None:
        job = self._manager_jobs.job(Key(failed.namespace, failed.workload_name))
        if job and job.meta.uid == failed.job_uid and missed_its_deadline(job):
            self._late.add(failed.id)
        self._failed[failed.namespace].append(failed)
        self._queue.add_after(failed.namespace, _GATHERING_SECONDS)

    async def _keep_all(self, namespace: str) -> None:
        waiting, pace = self._failed[namespace], Pace()
        # One that fails while the list is read may not show as failed in it, and has a turn of its own.
        due = len(waiting)
        listed = await self._manager.listed(PODS, namespace) if due else []
        for _ in range(due):
            await self._keep(waiting[0], listed)
            self._late.discard(waiting.pop(0).id)
            await pace.keep()
        if not waiting:
            del self._failed[namespace]

    async def _keep(self, failed: FailedAttempt, listed: list[Json]) -> None:
        if failed.job_kind == POD.name:
            members = await started_members(self._manager, Key(failed.namespace, failed.workload_name), failed.id)
            pods = Pods(self._manager, failed.namespace, members)
        else:
            job = Key(failed.namespace, failed.job_name)
            pods = await Pods.owned_among(listed, self._manager, job, failed.job_uid, self._manager_jobs.kinds)
        try:
            async with self._database.aside(_STATEMENT_SECONDS) as transaction:
                if failed.id in self._late:
                    await containers.keep_missed_deadline(transaction, failed.id)
                if kept := [Kept(container, None, _NO_LOG) for container in pods.containers]:
                    await containers.keep(transaction, failed.id, kept, 0)
        except (DatabaseError, RowRefusedError) as error:
            log.warning("exit codes were not kept", attempt=failed.id, error=str(error))
