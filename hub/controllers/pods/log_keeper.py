"""Stores an attempt's exit codes and the tails of its logs before its job is deleted from one worker.

The deletion waits for that, but only so long: no dead node may hold up a preemption. Pods that are still running
then, and those that fail or are deleted earlier, are left to the `LogFollower`. With log keeping off, nothing waits
and no call is made: only the exit codes of failed pods are stored, as the watch shows them.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from hub.api.resources import POD_LOGS, PODS, Key
from hub.config import KeptLogs
from hub.controllers.pods.log_follower import LogFollower
from hub.controllers.runtime.call_budget import CallBudget, Priority
from hub.controllers.runtime.work_queue import WorkQueue
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.caches.pod_tracker import key_of
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, DatabaseError, RowRefusedError
from hub.jobs.job import Job
from hub.kube.jobs.logs import Tail
from hub.kube.jobs.pods import Pods
from hub.lifecycle.objects.attempt_pods import AttemptPod
from hub.lifecycle.objects.containers import MOST_LOGS, Container
from hub.lifecycle.transitions.kueue_adoption import attempt_id
from hub.store.db.database import Database
from hub.store.leader.lease import Lease
from hub.store.rollups import containers
from hub.store.rollups.containers import Kept

log = structlog.get_logger()

WRITERS = 2
"""For all workers together, so that the lease always finds a connection to the database."""
_JOBS_AT_ONCE = 16
_LOGS_AT_ONCE = 32
_SECONDS_IF_FINISHED = 30
_SECONDS_IF_STOPPED = 10
_SECONDS_FOR_A_LOG = 10
_REMEMBER_SECONDS = 300
_SECONDS_FOR_READERS = 60


class LogKeeper:
    def __init__(
        self,
        session: WorkerSession,
        config: KeptLogs,
        workload_cache: WorkloadCache,
        database: Database,
        writers: asyncio.Semaphore,
        lease: Lease,
        *,
        has_late_readers: bool,
    ) -> None:
        self._has_late_readers = has_late_readers
        """With virtual nodes, tools such as Airflow ask for the whole of a log once they see that its job has ended."""
        self._readable_until: dict[str, float] = {}
        self._workload_cache = workload_cache
        self._follower = LogFollower(session, config, self._store)
        self._session = session
        self._config = config
        self._database = database
        self._writers = writers
        self._readers = asyncio.Semaphore(_LOGS_AT_ONCE)
        self._deadlines: dict[str, float] = {}
        self._waiting: dict[str, tuple[Job, Callable[[], None]]] = {}
        # Not in the worker's budget, since a dead node can keep a call for a log waiting for many seconds.
        self._queue = WorkQueue[str](f"keeping logs from {session.name}", self._keep, CallBudget(lease, _JOBS_AT_ONCE))

    async def run(self) -> None:
        self._session.pods.listener = self._pod_changed
        for pod in self._session.pods.deleting():
            self._pod_changed(None, pod)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follower.run())
            tasks.create_task(self._queue.run())

    def seconds_needed(self, job: Job, done: Callable[[], None]) -> float:
        """How much longer the job must stay, at most. Asking starts the work."""
        loop, attempt = asyncio.get_running_loop(), job.attempt
        if not (attempt and self._config.enable and job.released and self._session.access.may("list", PODS)):
            return 0
        if attempt not in self._deadlines and not job.meta.deleting:
            self._deadlines[attempt] = loop.time() + (_SECONDS_IF_FINISHED if job.result else _SECONDS_IF_STOPPED)
            loop.call_later(_REMEMBER_SECONDS, self._deadlines.pop, attempt, None)
            self._waiting[attempt] = (job, done)
            self._queue.add(attempt, Priority.CLEAN_UP if job.result else Priority.URGENT)
        return max(0, self._deadlines.get(attempt, 0) - loop.time()) if attempt in self._waiting else 0

    def seconds_for_readers(self, job: Job) -> float:
        """How much longer a job whose pods have all ended should stay, since not all of its logs were kept."""
        return max(0, self._readable_until.get(job.attempt or "", 0) - asyncio.get_running_loop().time())

    def _pod_changed(self, old: AttemptPod | None, new: AttemptPod | None) -> None:
        self._follower.changed(old, new)
        if new is None or not _may_vanish(new) or (old and old.meta.uid == new.meta.uid and _may_vanish(old)):
            return
        if not (self._config.enable or new.failure):
            return
        workload = self._workload_cache.by_attempt(new.attempt)
        is_kept = old and old.has_ended and new.attempt in self._deadlines
        if workload and workload.key.namespace == new.meta.namespace and not is_kept:
            self._follow(new)

    def _follow(self, pod: AttemptPod) -> asyncio.Event:
        return self._follower.follow(pod, self._session.pods.count(key_of(pod)))

    async def _keep(self, attempt: str) -> None:
        if attempt not in self._waiting:
            return  # The queue's retry after an unforeseen error. The job has not waited for it.
        job, done = self._waiting[attempt]
        try:
            watched, deadline = self._session.pods.pods(key_of(job)), self._deadlines.get(attempt, 0)
            following = [self._follow(pod) for pod in watched if pod.can_run and pod.node]
            going = {pod.meta.name for pod in watched if pod.meta.deleting and pod.node}
            staying = [c for c in (await self._pods_of(job, attempt)).containers if c.pod not in going]
            # Also those that are followed, in case this replica does not live to see their end.
            kept = await self._read(job.meta.namespace, staying, deadline)
            await self._store(attempt, kept)
            is_incomplete = any(each.container.has_log and each.remark for each in kept)
            if self._has_late_readers and is_incomplete and all(pod.has_ended for pod in watched):
                loop = asyncio.get_running_loop()
                self._readable_until[attempt] = loop.time() + _SECONDS_FOR_READERS
                loop.call_later(_SECONDS_FOR_READERS, self._readable_until.pop, attempt, None)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await asyncio.gather(*(opened.wait() for opened in following))
        except ClusterError as error:
            log.warning("logs were not kept", worker=self._session.name, job=str(job.meta.key), error=str(error))
        finally:
            del self._waiting[attempt]
            done()

    async def _store(self, attempt: str, kept: list[Kept]) -> None:
        if not kept:
            return
        try:
            async with self._writers, self._database.aside(_SECONDS_FOR_A_LOG) as transaction:
                await containers.keep(transaction, attempt, kept, self._config.max_bytes)
        except (DatabaseError, RowRefusedError) as error:  # A restored database may lack the attempt.
            log.warning("logs were not kept", worker=self._session.name, attempt=attempt, error=str(error))

    async def _pods_of(self, job: Job, attempt: str) -> Pods:
        session = self._session
        if job.prebuilt_key and attempt == attempt_id(session.name, job.prebuilt_key):
            return await Pods.by_owner(session.cluster, job.meta.key, job.meta.uid, session.kinds)
        return await Pods.by_label(session.cluster, job.meta.namespace, attempt)

    async def _read(self, namespace: str, listed: list[Container], deadline: float) -> list[Kept]:
        """The size is shared by a few containers, those that failed first."""
        with_log = [container for container in listed if container.has_log]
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
            tail = Tail(size)
            try:
                async with asyncio.timeout_at(deadline), self._readers:
                    await tail.read(self._session.cluster, Key(namespace, container.pod), container.name)
            except (ClusterError, TimeoutError) as error:
                is_private = isinstance(error, ClusterError) and error.names_an_address
                why = "its worker or node could not be reached" if is_private else str(error)
                return Kept(container, None, f"No log was kept: {why or 'the worker did not give it in time'}")
            return Kept(container, tail.content.decode(errors="replace"), tail.remark)

        return list(await asyncio.gather(*map(read, listed)))


def _may_vanish(pod: AttemptPod) -> bool:
    """An operator that restarts a job deletes its failed pods at once."""
    return pod.node is not None and (pod.meta.deleting or (pod.has_ended and pod.failure is not None))
