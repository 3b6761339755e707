"""Finds out what a job is that says it comes from the backlog, and for which this leader has issued no ticket."""

from collections.abc import Collection

import structlog

from hub.controllers.backlog.expectations import Tickets
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.state.dirty_set import Inbox
from hub.controllers.state.workload_cache import Ledger
from hub.jobs.job import Job
from hub.kube.client import Cluster
from hub.lifecycle.model.backlog import LotState
from hub.store.backlog import feeding
from hub.store.leader.lease import Lease

log = structlog.get_logger()


class Doubts:
    def __init__(self, manager: Cluster, tickets: Tickets, ledger: Ledger, inbox: Inbox, lease: Lease) -> None:
        self._manager = manager
        self._tickets = tickets
        self._ledger = ledger
        self._inbox = inbox
        self._lease = lease
        self._strays: dict[str, Job] = {}
        """By UID: jobs that were cancelled, or are second copies."""
        self.strays: WorkQueue[str] = WorkQueue("deleting a stray job", self._delete, lease, 4)

    async def resolve(self, jobs: Collection[Job]) -> None:
        ids = {job.backlog_id or "" for job in jobs}
        async with self._lease.transaction() as transaction:
            rows, uids = await feeding.tickets(transaction, ids), await feeding.recorded(transaction, ids)
        for job in jobs:
            job_id = job.backlog_id or ""
            ticket, state = rows.get(job_id, (None, None))
            if ticket and (ticket.job_kind, ticket.key) != (job.kind.name, job.meta.key):
                ticket = state = None
            is_known = job.result or self._ledger.get(job.workload_key) or uids.get(job_id) == job.meta.uid
            if not is_known and (job_id in uids or state is LotState.CANCELLED):
                self._strays[job.meta.uid] = self._tickets.doubtful.pop(job.meta.uid, job)
                self.strays.add(job.meta.uid)
                continue
            if ticket and is_known:
                self._tickets.spent.add(job_id)
            if ticket and not is_known:
                self._tickets.issue(ticket)
                if not self._tickets.of(job):
                    continue  # An earlier copy has the ticket. This one is asked about again once that is settled.
            elif not (job.result or self._ledger.get(job.workload_key)):
                self._tickets.clear(job)
            self._tickets.doubtful.pop(job.meta.uid, None)
            self._inbox.workload_changed(job.workload_key)

    async def settle(self) -> None:
        if doubtful := list(self._tickets.doubtful.values()):
            await self.resolve(doubtful)

    async def _delete(self, uid: str) -> None:
        if job := self._strays.get(uid):
            log.warning("deleting a job that was created too late, or twice", job=str(job.meta.key))
            await self._manager.delete(job.kind.resource, job.meta)
            self._strays.pop(uid, None)
