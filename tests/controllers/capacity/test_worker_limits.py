import asyncio
from unittest import mock

from hub.config import Config
from hub.controllers.capacity.worker_limits import FleetLimits
from hub.controllers.runtime.controller import Context
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Reservation, State
from hub.lifecycle.offers.worker_limits import WorkerLimits
from hub.lifecycle.transitions import moves
from tests.support.objects.values import NOW, record


def running(name):
    admitted = moves.admit(record(name), Reservation(f"reservation-{name}", "cq", (), NOW), "w1", f"attempt-{name}")
    return moves.release(admitted, admitted.attempt, NOW)


async def test_a_drain_passes_over_a_job_whose_end_is_being_committed():
    context = Context(mock.Mock(config=Config()), "origin", mock.Mock(), mock.MagicMock())
    cache, ending, other = context.workload_cache, running("ending"), running("other")
    for workload in (ending, other):
        cache.put(workload)
        cache.scheduler_cache.replace(None, workload)
    cache.scheduler_cache.replace(ending, moves.end(ending, State.SUCCEEDED, Cause(Reason.SUCCEEDED, "Done"), NOW))
    limits = context.use(FleetLimits)
    limits._by_worker["w1"] = WorkerLimits(drain_by=NOW)

    limits._evict("w1", NOW)
    assert list((await asyncio.wait_for(context.dirty_set.take(), 45)).workloads) == [other.key]
    assert (limits.eviction("attempt-ending"), limits.eviction("attempt-other").reason) == (None, Reason.WORKER_DRAINED)
