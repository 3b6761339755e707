"""Removes from workers what carries the hub's origin but is no longer wanted by the manager.

Absence is confirmed by a fresh read of the manager, and a failed read keeps the object. Each
deletion is recorded under the lease first, so a former leader with old records deletes nothing.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import structlog

from hub import clock
from hub.api import keys
from hub.api.meta import Meta
from hub.api.resources import WORKLOADS, Key, Resource
from hub.controllers.dispatch.deletion_brake import DeletionBrake, Suspect
from hub.controllers.runtime.controller import Context, Controller
from hub.controllers.workers.caches.pod_tracker import key_of
from hub.controllers.workers.connections import Connections
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError
from hub.jobs.job import Job
from hub.lifecycle.objects.remote_workload import RemoteWorkload
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.store.state import workers as stored
from hub.store.state.history import known_attempts

log = structlog.get_logger()

# A stale job that cannot be removed must not keep its worker idle for ever. Its pods still count against the room.
_STALE_SECONDS = 60
_RETRY_SECONDS = 2


class Orphan(NamedTuple):
    """A job, a Workload, or a Workload and its job."""

    job: Job | None
    remote_workload: RemoteWorkload | None

    @property
    def subject(self) -> tuple[str, Key]:
        if self.job:
            return self.job.kind.name, self.job.meta.key
        assert self.remote_workload
        return WORKLOADS.kind, self.remote_workload.meta.key


def _may_run(session: WorkerSession, job: Job) -> bool:
    """A job that was deleted in the background goes before its children and pods."""
    return session.may_run(job.attempt) or bool(session.pods.report(key_of(job)).live)


class GarbageCollector(Controller):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections = context.use(Connections)
        self._brake = context.use(DeletionBrake)
        self._origin = context.origin
        self._recovery = context.recovery
        self.queue = context.work_queue("garbage collection", self._collect_on, 8)
        if interval := self._config.multi_kueue.gc_interval:
            context.periodic.every(interval.total_seconds(), self.request_all)

    def request_all(self) -> None:
        for connector in self._connections:
            self.queue.add(connector.state.worker)

    async def collect(self, session: WorkerSession) -> None:
        """One pass. An object that cannot be removed is reported, and does not hold up the others."""
        try:
            async for orphan in self.orphans(session):
                if await self._may_delete(session, orphan):
                    await self._delete(session, orphan)
        except ClusterError as error:
            log.warning("garbage collection failed", worker=session.name, error=str(error))

    async def remove_stale(self, session: WorkerSession) -> None:
        """Returns once the attempts that were given up while the worker was away no longer run there."""
        suspects = [job for job in session.jobs if job.result is None and not self._is_live_or_soon(job)]
        known = await self._known(*suspects)
        stale = [job for job in suspects if job.attempt in known]
        with suppress(TimeoutError):
            async with asyncio.timeout(_STALE_SECONDS):
                left = stale
                while left := [job for job in left if not await self._delete_stale(session, job)]:  # noqa: ASYNC110
                    await asyncio.sleep(_RETRY_SECONDS)
                # Rare and short, so no event is kept for it.
                while any(_may_run(session, job) for job in stale):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    async def _delete_stale(self, session: WorkerSession, job: Job) -> bool:
        """False if it is worth another try."""
        try:
            await self._delete_job(session, job)
        except ClusterError as error:
            log.warning("garbage collection failed", worker=session.name, error=str(error))
            return error.refused
        return True

    async def orphans(self, session: WorkerSession) -> AsyncIterator[Orphan]:
        owners = {
            remote_workload.meta.controller.uid
            for remote_workload in session.workloads
            if remote_workload.meta.controller
        }
        taken = set[str]()
        for remote_workload in session.workloads:
            if not (
                self._is_tracked_remote_workload(remote_workload)
                or await self._is_wanted(remote_workload.original_key, remote_workload.attempt)
            ):
                if owner := await self._controller_of(session, remote_workload.meta):
                    taken.add(owner.meta.uid)
                yield Orphan(owner, remote_workload)
        for job in session.jobs:
            if job.meta.uid in (taken if job.attempt else owners) or job.meta.deleting or self._is_tracked(job):
                continue
            if job.original_key is None or not await self._is_wanted(job.original_key, job.attempt):
                yield Orphan(job, None)

    async def _collect_on(self, worker: str) -> None:
        if session := self._connections.session(worker):
            await self.collect(session)

    async def _may_delete(self, session: WorkerSession, orphan: Orphan) -> bool:
        """A job that was held while it ran stays held when it ends, since it has the only copy of its result."""
        job = orphan.job
        harmless = job is None or job.suspended or (job.result and not self._brake.engaged)
        if job is None or harmless or await self._known(job):
            return True
        copy = orphan.remote_workload
        key = copy.original_key if copy else job.original_key

        def remains() -> bool:
            there = session.workloads.get(copy.meta.key) if copy else session.jobs.still_has(job)
            owned = key and self._wants(self._manager_jobs.objects.get(key), job.attempt)
            return bool(self._connections.session(session.name) is session and there and not owned)

        suspect = Suspect(session.name, *orphan.subject, remains, partial(self.queue.add, session.name))
        return self._brake.allows(job.meta.uid, suspect)

    async def _delete(self, session: WorkerSession, orphan: Orphan) -> None:
        try:
            if orphan.job:
                await self._delete_job(session, orphan.job)
            if remote_workload := orphan.remote_workload:
                await self._record(session, WORKLOADS, remote_workload.meta)
                await session.delete_remote_workload(remote_workload)
        except ClusterError as error:
            if not error.status:
                raise
            log.warning("garbage collection failed", worker=session.name, error=str(error))

    async def _delete_job(self, session: WorkerSession, job: Job) -> None:
        await self._record(session, job.kind.resource, job.meta)
        await session.delete(job)

    async def _controller_of(self, session: WorkerSession, remote: Meta) -> Job | None:
        """It need not carry our origin, but it must be that very object and carry no other."""
        owner, kind = remote.controller, self._manager_jobs.kinds.of(remote.controller)
        found = owner and kind and await session.cluster.get(kind.resource, Key(remote.namespace, owner.name))
        if not (owner and kind and found):
            return None
        job = Job.of(kind, found)
        ours = job.meta.labels.get(keys.ORIGIN, self._origin) == self._origin
        return job if ours and job.meta.uid == owner.uid and not (job.meta.deleting or self._is_live(job)) else None

    async def _known(self, *jobs: Job) -> set[str]:
        """Those of their attempts that the database has."""
        if not (attempts := {job.attempt for job in jobs if job.attempt}):
            return set()
        async with self._lease.transaction() as transaction:
            return await known_attempts(transaction, attempts)

    def _is_live_or_soon(self, job: Job) -> bool:
        """Adoption takes several commits. The database knows an attempt from its commit on, before the cache does."""
        return self._is_live(job) or job.attempt in self._recovery.unknown_attempts

    def _is_live(self, job: Job) -> bool:
        workload = self._workload_cache.by_attempt(job.attempt) if job.attempt else None
        attempt = workload.live_attempt if workload and self._is_tracked(job) else None
        return attempt is not None and attempt.id == job.attempt

    def _is_tracked(self, job: Job) -> bool:
        """Whether a record has it as its latest attempt, which leaves it to the reconciler.

        The record is found by the attempt, since someone on the worker may have edited the annotations.
        """
        workload = self._workload_cache.by_attempt(job.attempt) if job.attempt else None
        return workload is not None and (workload.job_kind, workload.job_name) == (job.kind.name, job.meta.name)

    def _is_tracked_remote_workload(self, remote_workload: RemoteWorkload) -> bool:
        workload = self._workload_cache.by_attempt(remote_workload.attempt) if remote_workload.attempt else None
        return workload is not None and workload.key == remote_workload.original_key

    async def _is_wanted(self, key: Key, attempt: str | None) -> bool:
        if self._wants(self._manager_jobs.objects.get(key), attempt):
            return True
        fresh = await self._manager.get(WORKLOADS, key)
        return self._wants(WorkloadObject.of(fresh, self._manager_jobs.kinds) if fresh else None, attempt)

    def _wants(self, seen: WorkloadObject | None, attempt: str | None) -> bool:
        if seen is None or seen.meta.deleting:
            return False
        if self._manager_jobs.blind_to(seen.job_kind):
            return True
        job = self._manager_jobs.job(seen.meta.key)
        return attempt is None or (seen.attempt == attempt and job is not None and job.result is None)

    async def _record(self, session: WorkerSession, resource: Resource, orphan: Meta) -> None:
        async with self._lease.transaction() as transaction:
            await stored.record_collection(transaction, session.name, resource, orphan, clock.now())
        log.info("collecting an orphan", worker=session.name, kind=resource.kind, name=str(orphan.key))
