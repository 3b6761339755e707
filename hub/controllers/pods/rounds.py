"""What no watch reports about a worker's pods is looked at every few seconds."""

import asyncio
from typing import NoReturn

from hub import clock
from hub.api.resources import EVENTS, PODS
from hub.controllers.pods.leftovers import leftovers_on, remove_given_up
from hub.controllers.pods.refusals import look_for_refusals
from hub.controllers.runtime.topics import Topic
from hub.controllers.state.workload_cache import WorkloadCache
from hub.controllers.workers.session import WorkerSession

_SECONDS = 8


async def make_rounds(session: WorkerSession, workload_cache: WorkloadCache, worker_changed: Topic[str]) -> NoReturn:
    shown = None
    while True:
        session.pods.prune(session.has_job_of)
        session.nodes.prune(lambda owner: isinstance(owner, str) and workload_cache.by_attempt(owner))
        if session.access.may("list", EVENTS):
            await look_for_refusals(session, workload_cache)
        if session.access.may("delete", PODS):
            await remove_given_up(session, workload_cache, clock.now())
        if (leftovers := leftovers_on(session, clock.now())) != shown:
            shown = leftovers
            worker_changed.publish(session.name)
        await asyncio.sleep(_SECONDS)
