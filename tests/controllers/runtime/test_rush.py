"""Tidying gives way to starts, and only to those that the hub's own calls hold up."""

import asyncio
from dataclasses import replace

from hub.controllers.runtime.rush import Rush
from hub.controllers.runtime.work_queue import WorkQueue
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Reservation
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions.moves import admit, release
from hub.store.leader.lease import Lease
from tests.support.values import NOW, pods, record


def admitted(worker):
    return [admit(record(f"j{n}", pods(1, cpu=1)), Reservation("id", "q", (), NOW), worker, "id") for n in range(30)]


def rush_of(workloads, rush=None):
    rush = rush or Rush()
    rush.counted(WorkloadChange(None, workload, NOW) for workload in workloads)
    return rush


def test_workloads_without_a_job_or_on_an_unreachable_worker_make_no_rush():
    rush = rush_of(admitted("worker"))
    assert rush.is_on
    assert not rush_of([replace(w, cause=Cause(Reason.WORKER_UNREACHABLE, "")) for w in admitted("worker")], rush).is_on
    assert not rush_of(admitted(None)).is_on


async def test_what_was_held_back_is_done_once_the_jobs_have_started(database):
    lease, starting, turns = Lease(database, "test"), admitted("worker"), asyncio.Queue()
    rush = rush_of(starting)

    async def tidy(key):
        turns.put_nowait("held back" if rush.holds_back(queue, key) else "done")

    assert await lease.acquire()
    queue = WorkQueue("tidying", tidy, lease, 1)
    running = asyncio.create_task(queue.run())
    queue.add("key")
    assert await turns.get() == "held back"
    rush_of([release(workload, workload.attempt, NOW) for workload in starting], rush)
    assert await asyncio.wait_for(turns.get(), 30) == "done"
    running.cancel()
    await asyncio.wait([running])
