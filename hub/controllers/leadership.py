"""Competing for the lease, and serving a term whenever this replica holds it."""

import asyncio
import os
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import NoReturn

import structlog

from hub.api.resources import KUBE_SYSTEM, NAMESPACES
from hub.config import Config
from hub.controllers import health_metrics, standby
from hub.controllers.backlog.creation import Vetting
from hub.controllers.catalog import Catalog
from hub.controllers.submissions import Submissions
from hub.controllers.term import Term
from hub.errors import ClusterError, DatabaseError, LeaseLostError, RewoundError, StaleCacheError, first_of
from hub.kube.client import Cluster
from hub.store.database import Database
from hub.store.lease import DURATION, Lease
from hub.store.migrate import migrate
from hub.store.settings import claim_origin

log = structlog.get_logger()

_RENEW_SECONDS = DURATION.total_seconds() / 4
_RETRY_SECONDS = 1


async def lead(config: Config, manager: Cluster, catalog: Catalog, database: Database, vet: Vetting) -> NoReturn:
    origin = config.multi_kueue.origin
    lease = Lease(database, f"{socket.gethostname()}/{os.getpid()}")
    health_metrics.begin(manager, catalog.kinds)

    async def one_term() -> None:
        nonlocal origin
        origin = origin or await _default_origin(manager)
        await migrate(database)
        async with database.transaction() as transaction:
            await claim_origin(transaction, origin)
        acquired, sight = await lease.acquire(), await standby.look(database)
        async with asyncio.TaskGroup() as tasks:
            submissions = Submissions(manager, catalog.kinds)
            tasks.create_task(submissions.run())
            last_seen = {} if acquired else await standby.stand_by(lease, database, sight)
            tasks.create_task(_renew(lease))
            await standby.catch_up(submissions, last_seen)
            await Term(config, origin, manager, catalog, submissions, database, lease, vet).run()

    try:
        while True:
            try:
                await _in_its_own_task(one_term())
            except* (ClusterError, DatabaseError, LeaseLostError, RewoundError, StaleCacheError) as errors:
                log.error("not leading; running jobs are left alone", error=str(first_of(errors)))
            # The pool's connections may lead to a server that is no longer the primary.
            await database.close()
            await asyncio.sleep(_RETRY_SECONDS)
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


async def _default_origin(manager: Cluster) -> str:
    """Unique to the manager, and the same after the database is lost."""
    kube_system = await manager.call("GET", NAMESPACES.path(*KUBE_SYSTEM))
    return f"hub-{kube_system['metadata']['uid']}"


async def _renew(lease: Lease) -> NoReturn:
    while True:
        await asyncio.sleep(_RENEW_SECONDS)
        await lease.renew()
