"""Finds out what a job is that says it comes from the backlog, and that this leader did not expect."""

from collections.abc import Collection

import structlog

from hub.controllers.backlog.expectations import CreateExpectations
from hub.controllers.runtime.controller import Context
from hub.jobs.job import Job
from hub.lifecycle.model.backlog import GroupState
from hub.store.backlog import feeding

log = structlog.get_logger()


class UnexpectedJobs:
    def __init__(self, context: Context, expectations: CreateExpectations) -> None:
        self._manager = context.replica.manager
        self._workload_cache = context.workload_cache
        self._dirty_set = context.dirty_set
        self._lease = context.lease
        self._expectations = expectations
        self._strays: dict[str, Job] = {}
        """By UID: jobs that were cancelled, or are second copies."""
        self._deletions = context.work_queue("deleting a stray job", self._delete, 4)

    async def resolve(self, jobs: Collection[Job]) -> None:
        ids = {job.backlog_id or "" for job in jobs}
        async with self._lease.transaction() as transaction:
            rows, uids = await feeding.expectations(transaction, ids), await feeding.recorded(transaction, ids)
        for job in jobs:
            job_id = job.backlog_id or ""
            expectation, state = rows.get(job_id, (None, None))
            if expectation and (expectation.job_kind, expectation.key) != (job.kind.name, job.meta.key):
                expectation = state = None
            needs_no_record = job.result or self._workload_cache.get(job.workload_key)
            is_known = needs_no_record or uids.get(job_id) == job.meta.uid
            if not is_known and (job_id in uids or state is GroupState.CANCELLED):
                self._strays[job.meta.uid] = self._expectations.doubtful.pop(job.meta.uid, job)
                self._deletions.add(job.meta.uid)
                continue
            if expectation and expectation.group_key.on_hold and not is_known:
                continue  # It has landed after its hold. It stays in doubt, without a workload, until that is lifted.
            if expectation and is_known:
                self._expectations.spent.add(job_id)
            if expectation and not is_known:
                self._expectations.issue(expectation)
                if not self._expectations.of(job):
                    continue  # An earlier copy has the expectation. This one is asked about again once that is settled.
            elif not needs_no_record:
                self._expectations.clear(job)
            self._expectations.doubtful.pop(job.meta.uid, None)
            self._dirty_set.workload_changed(job.workload_key)

    async def settle(self) -> None:
        if doubtful := list(self._expectations.doubtful.values()):
            await self.resolve(doubtful)

    async def _delete(self, uid: str) -> None:
        if job := self._strays.get(uid):
            log.warning("deleting a job that was created too late, or twice", job=str(job.meta.key))
            await self._manager.delete(job.kind.resource, job.meta)
            self._strays.pop(uid, None)
