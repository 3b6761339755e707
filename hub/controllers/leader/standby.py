"""Waiting for the lease, with the manager's jobs and Workloads at hand."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import structlog

from hub.controllers.state.manager_jobs import ManagerJobs
from hub.errors import StaleCacheError
from hub.store.db.database import Database
from hub.store.leader.lease import Lease
from hub.store.leader.watch_checkpoint import WatchCheckpoint, load_checkpoint

log = structlog.get_logger()

_POLL_SECONDS = 0.25
_CATCH_UP_SECONDS = 1


async def stand_by(lease: Lease, database: Database, checkpoint: WatchCheckpoint) -> Mapping[str, int]:
    """Returns once it holds the lease, with what the last leader had seen.

    `checkpoint` is from before the caches were listed.
    """
    log.info("standing by: another replica holds the lease")
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        async with database.transaction() as transaction:
            is_free = await lease.is_free(transaction)
            checkpoint = _after(checkpoint, await load_checkpoint(transaction))
        if is_free and await lease.acquire():
            return _after(checkpoint, await look(database)).versions


def _after(earlier: WatchCheckpoint, checkpoint: WatchCheckpoint) -> WatchCheckpoint:
    if not checkpoint.continues(earlier):
        raise StaleCacheError("the database was restarted or restored")
    return checkpoint


async def catch_up(manager_jobs: ManagerJobs, versions: Mapping[str, int]) -> None:
    await manager_jobs.opened.wait()
    with suppress(TimeoutError):
        async with asyncio.timeout(_CATCH_UP_SECONDS):
            while not manager_jobs.has_seen(versions):  # noqa: ASYNC110 - once a term, and mostly not at all.
                await asyncio.sleep(0.01)
            return
    raise StaleCacheError("its watches on the manager are behind the last leader's, so it lists afresh")


async def look(database: Database) -> WatchCheckpoint:
    async with database.transaction() as transaction:
        return await load_checkpoint(transaction)
