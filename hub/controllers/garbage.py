"""Removes from workers what carries the hub's origin but is no longer wanted by the manager.

Absence is confirmed by a fresh read of the manager, and a failed read keeps the object. Each
deletion is recorded under the lease first, so a former leader with old records deletes nothing.
"""

from datetime import UTC, datetime

import structlog

from hub.api import keys
from hub.api.meta import Meta
from hub.api.resources import WORKLOADS, Key, Resource
from hub.controllers.connections import Connections
from hub.controllers.ledger import Ledger
from hub.controllers.submissions import Submissions
from hub.controllers.work_queue import WorkQueue
from hub.controllers.worker_session import WorkerSession
from hub.errors import ClusterError
from hub.jobs.job import Job
from hub.jobs.registry import kind_of
from hub.kube.client import Cluster
from hub.lifecycle.copies import Copy
from hub.lifecycle.workload_object import WorkloadObject
from hub.store import workers as stored
from hub.store.lease import Lease

log = structlog.get_logger()


class GarbageCollector:
    def __init__(
        self,
        manager: Cluster,
        origin: str,
        submissions: Submissions,
        ledger: Ledger,
        connections: Connections,
        lease: Lease,
    ) -> None:
        self._manager = manager
        self._origin = origin
        self._submissions = submissions
        self._ledger = ledger
        self._connections = connections
        self._lease = lease
        self.queue: WorkQueue[str] = WorkQueue("garbage collection", self._collect_on, lease, 8)

    def request_all(self) -> None:
        for link in self._connections:
            self.queue.add(link.state.worker)

    async def collect(self, session: WorkerSession) -> None:
        """One pass. An object that cannot be removed is reported, and does not hold up the others."""
        owners = {copy.meta.controller.uid for copy in session.workloads if copy.meta.controller}
        for subject in (*session.workloads, *(job for jobs in session.jobs.values() for job in jobs)):
            try:
                if isinstance(subject, Copy):
                    await self._collect_workload(session, subject)
                elif subject.attempt or subject.meta.uid not in owners:
                    await self._collect_job(session, subject)
            except ClusterError as error:
                log.warning("garbage collection failed", worker=session.name, error=str(error))
                if not error.status:
                    return

    async def _collect_on(self, worker: str) -> None:
        if (session := self._connections.session(worker)) and session.accepting:
            await self.collect(session)

    async def _collect_workload(self, session: WorkerSession, copy: Copy) -> None:
        remote = copy.meta
        if self._is_tracked_copy(copy) or await self._is_wanted(remote.key, copy.attempt):
            return
        if owner := await self._controller_of(session, remote):
            await self._record(session, owner.kind.resource, owner.meta)
            await session.delete(owner)
        await self._record(session, WORKLOADS, remote)
        await session.delete_copy(copy)

    async def _controller_of(self, session: WorkerSession, remote: Meta) -> Job | None:
        """It need not carry our origin, but it must be that very object and carry no other."""
        owner, kind = remote.controller, kind_of(remote.controller)
        found = owner and kind and await session.cluster.get(kind.resource, Key(remote.namespace, owner.name))
        if not (owner and kind and found):
            return None
        job = Job.of(kind, found)
        ours = job.meta.labels.get(keys.ORIGIN, self._origin) == self._origin
        return job if ours and job.meta.uid == owner.uid and not job.meta.deleting else None

    async def _collect_job(self, session: WorkerSession, job: Job) -> None:
        key = job.prebuilt_key
        if job.meta.deleting or self._is_tracked(job):
            return
        if key is None or not await self._is_wanted(key, job.attempt):
            await self._record(session, job.kind.resource, job.meta)
            await session.delete(job)

    def _is_tracked(self, job: Job) -> bool:
        """Whether a record has it as its latest attempt, which leaves it to the dispatcher.

        The record is found by the attempt, since someone on the worker may have edited the annotations.
        """
        workload = self._ledger.by_attempt(job.attempt) if job.attempt else None
        return workload is not None and workload.job_name == job.meta.name

    def _is_tracked_copy(self, copy: Copy) -> bool:
        workload = self._ledger.by_attempt(copy.attempt) if copy.attempt else None
        return workload is not None and workload.key == copy.meta.key

    async def _is_wanted(self, key: Key, attempt: str | None) -> bool:
        def wants(seen: WorkloadObject | None) -> bool:
            if seen is None or seen.meta.deleting:
                return False
            return attempt is None or (seen.attempt == attempt and not self._has_ended(seen))

        if wants(self._submissions.objects.get(key)):
            return True
        fresh = await self._manager.get(WORKLOADS, key)
        return wants(WorkloadObject.of(fresh) if fresh else None)

    def _has_ended(self, seen: WorkloadObject) -> bool:
        job = self._submissions.job(seen.meta.key)
        return job is None or job.result is not None

    async def _record(self, session: WorkerSession, resource: Resource, orphan: Meta) -> None:
        async with self._lease.transaction() as transaction:
            await stored.record_collection(transaction, session.name, resource, orphan, datetime.now(UTC))
        log.info("collecting an orphan", worker=session.name, kind=resource.kind, name=str(orphan.key))
