"""Stores an attempt's exit codes and the tails of its logs before its job is deleted from one worker.

The deletion waits for that, but only so long: no dead node may hold up a preemption.
"""

import asyncio
from collections.abc import Callable

import structlog

from hub.api.resources import POD_LOGS, PODS
from hub.config import KeptLogs
from hub.controllers.work_queue import WorkQueue
from hub.controllers.worker_session import WorkerSession
from hub.errors import ClusterError, DatabaseError
from hub.jobs.job import Job
from hub.kube.pods import Pods
from hub.lifecycle.containers import Container
from hub.lifecycle.kueue_adoption import attempt_id
from hub.store import containers
from hub.store.containers import Kept
from hub.store.database import Database
from hub.store.lease import Lease

log = structlog.get_logger()

MOST_LOGS = 8
WRITERS = 2
"""For all workers together, so that the lease always finds a connection to the database."""
_JOBS_AT_ONCE = 16
_LOGS_AT_ONCE = 32
_SECONDS_IF_FINISHED = 30
_SECONDS_IF_STOPPED = 3
_SECONDS_FOR_A_LOG = 10
_REMEMBER_SECONDS = 300


class LogKeeper:
    def __init__(
        self, session: WorkerSession, config: KeptLogs, database: Database, writers: asyncio.Semaphore, lease: Lease
    ) -> None:
        self._session = session
        self._config = config
        self._database = database
        self._writers = writers
        self._readers = asyncio.Semaphore(_LOGS_AT_ONCE)
        self._deadlines: dict[str, float] = {}
        self._waiting: dict[str, tuple[Job, Callable[[], None]]] = {}
        self.queue: WorkQueue[str] = WorkQueue(f"keeping logs from {session.name}", self._keep, lease, _JOBS_AT_ONCE)

    def seconds_needed(self, job: Job, done: Callable[[], None]) -> float:
        """How much longer the job must stay, at most. Asking starts the work."""
        loop, attempt = asyncio.get_running_loop(), job.attempt
        if not (attempt and self._config.enable and job.released and self._session.access.may("list", PODS)):
            return 0
        if attempt not in self._deadlines and not job.meta.deleting:
            self._deadlines[attempt] = loop.time() + (_SECONDS_IF_FINISHED if job.result else _SECONDS_IF_STOPPED)
            loop.call_later(_REMEMBER_SECONDS, self._deadlines.pop, attempt, None)
            self._waiting[attempt] = (job, done)
            self.queue.add(attempt, urgent=job.result is None)
        return max(0, self._deadlines.get(attempt, 0) - loop.time()) if attempt in self._waiting else 0

    async def _keep(self, attempt: str) -> None:
        if attempt not in self._waiting:
            return  # The queue's retry after an unforeseen error. The job has not waited for it.
        job, done = self._waiting[attempt]
        try:
            pods = await self._pods_of(job, attempt)
            if kept := await self._read(pods, self._deadlines.get(attempt, 0)):
                async with self._writers, self._database.aside(_SECONDS_FOR_A_LOG) as transaction:
                    await containers.keep(transaction, attempt, kept)
        except (ClusterError, DatabaseError) as error:
            log.warning("logs were not kept", worker=self._session.name, job=str(job.meta.key), error=str(error))
        finally:
            del self._waiting[attempt]
            done()

    async def _pods_of(self, job: Job, attempt: str) -> Pods:
        session = self._session
        if job.prebuilt_key and attempt == attempt_id(session.name, job.prebuilt_key):
            return await Pods.by_owner(session.cluster, job.meta.key, job.meta.uid, session.kinds)
        return await Pods.by_label(session.cluster, job.meta.namespace, attempt)

    async def _read(self, pods: Pods, deadline: float) -> list[Kept]:
        """The size is shared by a few containers, those that failed first."""
        with_log = [container for container in pods.containers if container.has_log]
        chosen = sorted(with_log, key=lambda container: (not container.is_troubled, container.is_init))[:MOST_LOGS]
        size = self._config.max_bytes // max(1, len(chosen))
        deadline = min(deadline, asyncio.get_running_loop().time() + _SECONDS_FOR_A_LOG)

        async def read(container: Container) -> Kept:
            if not container.has_log:
                return Kept(container, None, container.message)
            if container not in chosen:
                return Kept(container, None, f"No log was kept: only those of {MOST_LOGS} containers are")
            if not size or not self._session.access.may("get", POD_LOGS):
                why = "the hub may not read logs on the worker" if size else "history.logs.maxBytes leaves no room"
                return Kept(container, None, f"No log was kept: {why}")
            try:
                async with asyncio.timeout_at(deadline), self._readers:
                    tail, is_whole = await pods.tail(container, size)
            except (ClusterError, TimeoutError) as error:
                # An address is not a tenant's to see.
                why = "its worker or node could not be reached" if "://" in str(error) else str(error)
                return Kept(container, None, f"No log was kept: {why or 'the worker did not give it in time'}")
            return Kept(
                container, tail.decode(errors="replace"), "" if is_whole else "Only the end of the log was kept"
            )

        return list(await asyncio.gather(*map(read, pods.containers)))
