import asyncio

import uvloop

from hub.api.resources import Key
from hub.controllers.runtime.work_queue import WorkQueue
from hub.turns import Turns


async def test_tenants_take_turns_and_a_cancelled_wait_costs_no_place():
    turns, served = Turns(1), []

    async def use(tenant):
        async with turns.taken(tenant):
            served.append(tenant)
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(use(tenant)) for tenant in "aaaabcb"]
    await asyncio.sleep(0)
    tasks[5].cancel()
    await asyncio.wait(tasks)
    await use("d")
    assert "".join(served) == "aababad"


async def test_I_4_a_namespace_whose_calls_all_hang_leaves_room_in_a_work_queue():
    class Lease:
        async def confirmed(self):
            pass

    begun, other_done = [], asyncio.Event()

    async def handle(key):
        begun.append(key.namespace)
        other_done.set() if key.namespace == "other" else await asyncio.Future()

    queue = WorkQueue("test", handle, Lease(), 2, spare=1)
    for key in (*(Key("greedy", str(number)) for number in range(9)), Key("other", "")):
        queue.add(key)
    running = asyncio.create_task(queue.run())
    await other_done.wait()
    for _ in range(9):
        await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running])
    assert sorted(begun) == ["greedy", "greedy", "other"]


def test_a_key_can_be_put_off_twice_by_less_than_the_loops_resolution():
    async def put_off():
        queue = WorkQueue("test", None, None, 1)
        for seconds in (0, 0, 5):
            queue.add_after("key", seconds)
        await asyncio.sleep(0)
        return queue

    assert uvloop.run(put_off())._routine.holds("", "key")
