import asyncio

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
