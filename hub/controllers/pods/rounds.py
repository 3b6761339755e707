"""What no watch reports about a worker's pods is looked at every few seconds."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

from hub.api.resources import EVENTS, PODS
from hub.controllers.pods.leftovers import leftovers_on, remove_given_up
from hub.controllers.pods.refusals import look_for_refusals
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.session import WorkerSession

_SECONDS = 8


async def make_rounds(
    session: WorkerSession, workload_cache: WorkloadCache, show_workers: Callable[[], None]
) -> NoReturn:
    shown = None
    while True:
        session.pods.prune(session.has_job_of)
        if session.access.may("list", EVENTS):
            await look_for_refusals(session, workload_cache)
        if session.access.may("delete", PODS):
            await remove_given_up(session, workload_cache, datetime.now(UTC))
        if (leftovers := leftovers_on(session, datetime.now(UTC))) != shown:
            shown = leftovers
            show_workers()
        await asyncio.sleep(_SECONDS)
