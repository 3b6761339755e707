import asyncio

from hub.controllers.workers.pacer import AT_ONCE, LONGEST_TURN_SECONDS, Pacer
from tests.simulation.infrastructure.loop import VirtualLoop


def starts_of_turns(count, seconds_each):
    loop, pacer = VirtualLoop(), Pacer()

    async def connect():
        async with pacer.turn():
            began = loop.time()
            await asyncio.sleep(seconds_each)
        return began

    async def connect_all():
        return await asyncio.gather(*(connect() for _ in range(count)))

    try:
        first, *later = loop.run_until_complete(connect_all())
    finally:
        loop.close()
    return [0, *(round(start - first, 2) for start in later)]


def test_a_worker_that_has_connected_makes_way_for_the_next():
    assert starts_of_turns(2 * AT_ONCE + 1, 0.1) == [0] * AT_ONCE + [0.1] * AT_ONCE + [0.2]


def test_silent_workers_keep_their_places_only_for_a_moment():
    assert starts_of_turns(AT_ONCE + 1, 15) == [0] * AT_ONCE + [LONGEST_TURN_SECONDS]
