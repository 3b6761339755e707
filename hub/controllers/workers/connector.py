"""Keeping a session open to one worker, with backoff.

A change of state is committed before anything else hears of it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime

import structlog

from hub import clock
from hub.api import keys
from hub.controllers.runtime.controller import Context
from hub.controllers.workers.credentials import ClientSource, Credentials, secret_of
from hub.controllers.workers.pacer import Pacer
from hub.controllers.workers.roster import Roster
from hub.controllers.workers.session import WorkerSession
from hub.errors import (
    ClusterError,
    DatabaseError,
    KubeconfigError,
    LeaseLostError,
    MissingKubeconfigError,
    first_of,
)
from hub.kube.client import Cluster
from hub.kube.credentials.expiry import ExpiringCluster
from hub.lifecycle.transitions.kueue_adoption import Leftover
from hub.lifecycle.transitions.observation import Reachability
from hub.lifecycle.workers.connection import Connection, ConnectionReason, WorkerKind

log = structlog.get_logger()

# Nothing announces a change to a kubeconfig file.
_POLL_SECONDS = 5
_SHORTEST_SESSION_SECONDS = 5
_UNKNOWN = "credentials "


Serve = Callable[[WorkerSession], Awaitable[None]]


class WorkerConnector:
    def __init__(
        self, state: Connection, context: Context, credentials: Credentials, roster: Roster, pacer: Pacer, serve: Serve
    ) -> None:
        self.state = state
        self.session: WorkerSession | None = None
        self.poked = asyncio.Event()
        self.credential_expires_at: datetime | None = None
        """Of the credentials last read. None if they name no end, or a program renews them."""
        self.broken_sessions = 0
        self._last_heard_at: float | None = None
        self._context = context
        self._config_cache = context.replica.config_cache
        self._credentials = credentials
        self._roster = roster
        self._pacer = pacer
        self._work_with = serve
        self._forced_kind: WorkerKind | None = None
        self._serving: asyncio.Task[None] | None = None
        self._source: ClientSource | None = None
        self._cluster: Cluster | None = None
        self._connected_at = 0.0
        self._on_probation = False
        """The last session broke at once, so the next does not count until it has lasted."""
        self.is_urged = False
        """True from `look_again` until a try that began after it has ended."""

    @property
    def reach(self) -> Reachability:
        if self.session:
            return Reachability.CONNECTED
        undecided = self.state.reason in (ConnectionReason.ACTIVE, ConnectionReason.CONNECTING)
        return Reachability.CONNECTING if undecided else Reachability.UNREACHABLE

    @property
    def heard_at(self) -> float | None:
        """As its session's, or its last session's."""
        return self.session.heard_at if self.session else self._last_heard_at

    def look_again(self) -> None:
        self.is_urged = True
        self.poked.set()

    async def run(self) -> None:
        """Returns when the MultiKueueCluster is gone and its state is removed."""
        try:
            while self._config_cache.workers.named(self.state.worker):
                self.poked.clear()
                urged = self.is_urged
                await self._reconcile(urged)
                self.is_urged &= not urged
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._seconds_until_due()):
                        await self.poked.wait()
        finally:
            try:
                await self._disconnect()
            finally:
                await self._credentials.release(self.state.worker)
        await self._roster.remove(self.state.worker)

    def _seconds_until_due(self) -> float | None:
        """None if nothing can change without a poke."""
        if due := self.state.next_attempt_at:
            return min((due - clock.now()).total_seconds(), _POLL_SECONDS)
        declared = self._config_cache.workers.named(self.state.worker)
        return None if self.session and declared and secret_of(declared) else _POLL_SECONDS

    async def _reconcile(self, urged: bool) -> None:
        declared = self._config_cache.workers.named(self.state.worker)
        assert declared
        try:
            forced_kind = _kind_named(declared.meta.annotations.get(keys.WORKER_KIND))
            source = await self._credentials.read(declared)
        except KubeconfigError as error:
            self._source = self.credential_expires_at = None
            await self._disconnect()
            await self._commit(self.state.not_loaded(None, error))
            return
        fingerprint = source.fingerprint
        # The one in use may hold a credential that is still valid while its program is failing.
        is_new = self._source is None or self._source.fingerprint != fingerprint
        if self._source is None or is_new:
            self._source = source
        if self._serving and (fingerprint, forced_kind) == (self.state.fingerprint, self._forced_kind):
            if not self._serving.done():
                return
            self._serving.result()
            self._on_probation = asyncio.get_running_loop().time() - self._connected_at < _SHORTEST_SESSION_SECONDS
        await self._disconnect()
        if urged or self.state.is_due(fingerprint, clock.now()):
            self._forced_kind = forced_kind
            async with self._pacer.turn():
                await self._connect(self._source)
        elif is_new:
            await self._learn_expiry(source)

    async def _learn_expiry(self, source: ClientSource) -> None:
        """Without a call, for a term that begins in the middle of a backoff."""
        with suppress(KubeconfigError):
            unused = source.connect()
            self.credential_expires_at = unused.expires_at if isinstance(unused, ExpiringCluster) else None
            await unused.close()

    async def _connect(self, source: ClientSource) -> None:
        fingerprint = source.fingerprint
        self.credential_expires_at = None
        try:
            self._cluster = source.connect()
        except KubeconfigError as error:
            await self._commit(self.state.not_loaded(fingerprint, error))
            return
        if isinstance(self._cluster, ExpiringCluster):
            self.credential_expires_at = self._cluster.expires_at
        context, name = self._context, self.state.worker
        kinds, quotas = self._config_cache.kinds, self._config_cache.config.resources.device_quotas
        session = WorkerSession(name, self._cluster, context.origin, kinds, quotas, context.dirty_set, self._adopts)
        try:
            await session.open(self._forced_kind)
            if self._on_probation:
                await session.prove()
        except Exception as error:
            await self._disconnect()
            message = f"client cannot watch: {_describe(error)}"
            await self._commit(self.state.failed(fingerprint, message, clock.now()))
            return
        if self._is_another_cluster(session, fingerprint):
            await self._disconnect()
            await self._commit(self.state.swapped(fingerprint, clock.now()))
            return
        self._on_probation = False
        await self._commit(self.state.connected(fingerprint, session.kind, session.identity or _UNKNOWN + fingerprint))
        self.session = session
        self._roster.without_session.discard(name)
        self._connected_at = asyncio.get_running_loop().time()
        self._serving = asyncio.create_task(self._serve(session))
        self._serving.add_done_callback(lambda _: self.poked.set())
        context.dirty_set.worker_changed(name)
        context.topics.worker_changed.publish(name)

    def _adopts(self, worker: str, leftover: Leftover) -> str | None:
        """What was once adopted from Kueue stays so, also after the setting is taken out."""
        context = self._context
        attempt = leftover.attempt(worker, context.manager_jobs.objects.get(leftover.workload))
        is_known = (
            attempt in context.recovery.unknown_attempts or context.workload_cache.by_attempt(attempt) is not None
        )
        return attempt if context.replica.config.adopt_from_kueue or is_known else None

    def _is_another_cluster(self, session: WorkerSession, fingerprint: str) -> bool:
        """With no work on the old cluster, the name is free to move."""
        pinned, found = self.state.identity, session.identity or _UNKNOWN + fingerprint
        started = [w for w in self._context.workload_cache.live_on(session.name) if w.attempt and w.attempt.started_at]
        # Where an identity cannot be read, new credentials and none of the jobs are sign enough.
        return bool(started and pinned and pinned != found and not any(map(session.job_of, started)))

    async def _serve(self, session: WorkerSession) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(session.follow())
                await self._work_with(session)
        except ExceptionGroup as errors:
            if errors.subgroup((DatabaseError, LeaseLostError)):
                raise
            self.broken_sessions += 1
            log.warning("worker session broke", worker=session.name, error=_describe(errors))
        finally:
            self._last_heard_at = session.heard_at
            self._drop_session()

    def _drop_session(self) -> None:
        self.session = None
        self._roster.without_session.add(self.state.worker)

    async def _disconnect(self) -> None:
        self._drop_session()
        serving, self._serving = self._serving, None
        cluster, self._cluster = self._cluster, None
        try:
            if serving:
                serving.cancel()
                await asyncio.wait([serving])
        finally:
            if cluster:
                await cluster.close()

    async def _commit(self, state: Connection) -> None:
        if state == self.state:
            return
        await self._roster.save(state)
        old, self.state = self.state, state
        self._roster.follow(old, state)
        report = log.info if state.active else log.warning
        report("worker connection", worker=state.worker, reason=state.reason.value, message=state.message)
        self._context.dirty_set.worker_changed(state.worker)
        self._context.topics.worker_changed.publish(state.worker)


def _kind_named(annotation: str | None) -> WorkerKind | None:
    try:
        return WorkerKind(annotation) if annotation else None
    except ValueError:
        raise MissingKubeconfigError(f"the annotation {keys.WORKER_KIND} must be Plain or Queued") from None


def _describe(error: BaseException) -> str:
    error = first_of(error)
    if isinstance(error, ClusterError):
        return str(error)
    log.error("unexpected answer from a worker", exc_info=error)
    return f"the worker's answer could not be read ({type(error).__name__})"
