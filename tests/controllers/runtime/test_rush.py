"""Tidying gives way to starts, and only to those that the hub's own calls hold up."""

import asyncio
from dataclasses import replace

from hub.controllers.runtime.rush import Rush
from hub.controllers.runtime.topics import Committed
from hub.lifecycle.model.causes import Cause, Reason
from hub.lifecycle.model.records import Reservation
from hub.lifecycle.model.workload import WorkloadChange
from hub.lifecycle.transitions.moves import admit, release
from tests.support.values import NOW, pods, record


def admitted(worker):
    return [admit(record(f"j{n}", pods(1, cpu=1)), Reservation("id", "q", (), NOW), worker, "id") for n in range(30)]


def commit(context, workloads):
    changes = [WorkloadChange(None, workload, NOW) for workload in workloads]
    context.topics.committed.publish(Committed([], changes, has_new_policy=False))


def test_workloads_without_a_job_or_on_an_unreachable_worker_make_no_rush(context):
    rush = context.use(Rush)
    commit(context, admitted("worker"))
    assert rush.is_on
    commit(context, [replace(w, cause=Cause(Reason.WORKER_UNREACHABLE, "")) for w in admitted("worker")])
    assert not rush.is_on
    commit(context, admitted(None))
    assert not rush.is_on


async def test_what_was_held_back_is_done_once_the_jobs_have_started(context):
    rush, starting, turns = context.use(Rush), admitted("worker"), asyncio.Queue()
    commit(context, starting)

    async def tidy(key):
        turns.put_nowait("held back" if rush.holds_back(queue, key) else "done")

    assert await context.lease.acquire()
    queue = context.work_queue("tidying", tidy, 1)
    running = asyncio.create_task(queue.run())
    queue.add("key")
    assert await turns.get() == "held back"
    commit(context, [release(workload, workload.attempt, NOW) for workload in starting])
    assert await asyncio.wait_for(turns.get(), 30) == "done"
    running.cancel()
    await asyncio.wait([running])
