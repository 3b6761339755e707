"""Competing for the lease, and serving a term whenever this replica holds it."""

import asyncio
import os
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import NoReturn

import structlog

from hub import clock
from hub.controllers.leader import standby
from hub.controllers.leader.preconditions import Preconditions
from hub.controllers.leader.term import Term
from hub.controllers.runtime.controller import Context, Replica
from hub.controllers.state.manager_jobs import ManagerJobs
from hub.errors import (
    ClusterError,
    ConfigError,
    DatabaseError,
    LeaseLostError,
    RewoundError,
    RivalError,
    SchemaLockedError,
    StaleCacheError,
    first_of,
)
from hub.kube.client import Cluster
from hub.store.leader.lease import DURATION, Lease

log = structlog.get_logger()

_RENEW_SECONDS = DURATION.total_seconds() / 4
_RETRY_SECONDS = 1
# For a try that holds up the release that still leads, or lists all of the manager's jobs.
_PATIENT_RETRY_SECONDS = 5
_PROBE_SECONDS = 2
_CUT_OFF_SECONDS = 15


async def lead(replica: Replica) -> NoReturn:
    manager, database, kinds = replica.manager, replica.database, replica.config_cache.kinds
    lease = Lease(database, f"{socket.gethostname()}/{os.getpid()}")
    preconditions = Preconditions(replica.config, manager, kinds, database)

    async def one_term() -> None:
        origin = await preconditions.met()
        acquired, checkpoint = await lease.acquire(), await standby.look(database)
        async with asyncio.TaskGroup() as tasks:
            manager_jobs = ManagerJobs(manager, kinds)
            tasks.create_task(manager_jobs.run())
            tasks.create_task(preconditions.keep_watch())
            tasks.create_task(_require_contact(manager))
            last_seen = {} if acquired else await standby.stand_by(lease, database, checkpoint)
            tasks.create_task(_renew(lease))
            context = Context(replica, origin, manager_jobs, lease)
            # Meanwhile the API server encodes its lists, which takes longer.
            await context.workload_cache.load(database)
            await standby.catch_up(manager_jobs, last_seen)
            await Term(context).run()

    try:
        while True:
            pause = _RETRY_SECONDS
            try:
                await _in_its_own_task(one_term())
            except* (RivalError, SchemaLockedError) as errors:
                log.error("not leading until this is out of the way", error=str(first_of(errors)))
                pause = _PATIENT_RETRY_SECONDS
            except* (ClusterError, DatabaseError, LeaseLostError, RewoundError, StaleCacheError) as errors:
                log.error("not leading; running jobs are left alone", error=str(first_of(errors)))
            except* ConfigError:
                raise
            except* Exception as errors:
                log.error("not leading after an unexpected error; running jobs are left alone", exc_info=errors)
                pause = _PATIENT_RETRY_SECONDS
            # The pool's connections may lead to a server that is no longer the primary.
            await database.close()
            await asyncio.sleep(pause)
    finally:
        # So that a standby need not wait for the lease to expire.
        with suppress(DatabaseError, TimeoutError):
            async with asyncio.timeout(_RETRY_SECONDS):
                await lease.release()


async def _in_its_own_task(work: Coroutine[object, object, None]) -> None:
    """Work that fails while it is being cancelled raises its error instead, and the caller would carry on."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        raise
    task.result()


async def _require_contact(manager: Cluster) -> NoReturn:
    """A replica that is cut off from the manager can start nothing, so it makes way for one that is not."""
    heard_at = clock.monotonic()
    while True:
        await asyncio.sleep(_PROBE_SECONDS)
        asked_at = clock.monotonic()
        try:
            await manager.call_once("GET", "/version", seconds=_CUT_OFF_SECONDS / 3)
        except ClusterError as error:
            if not error.is_throttling and asked_at > heard_at + _CUT_OFF_SECONDS:
                raise ClusterError(f"it has been cut off from the manager for {_CUT_OFF_SECONDS} s: {error}") from None
        else:
            heard_at = clock.monotonic()


async def _renew(lease: Lease) -> NoReturn:
    while True:
        await asyncio.sleep(_RENEW_SECONDS)
        await lease.renew()
