import asyncio
from collections import Counter

import pytest
import uvloop

from hub.api.resources import Key
from hub.controllers.runtime.call_budget import FAR_BEHIND, CallBudget, Priority
from hub.controllers.runtime.work_queue import WorkQueue
from hub.errors import LeaseLostError


class HeldLease:
    async def confirmed(self):
        pass


class SlowCluster:
    """Each call stays under way until the test answers it."""

    def __init__(self, places, spare):
        self.budget = CallBudget(HeldLease(), places, spare=spare)
        self.queue = WorkQueue("test", self._call, self.budget)
        self.under_way, self.begun = {}, []

    async def _call(self, key):
        self.begun.append(key)
        self.under_way[key] = asyncio.get_running_loop().create_future()
        await self.under_way[key]

    async def add(self, priority, count, namespace="team", queue=None):
        for number in range(count):
            (queue or self.queue).add(Key(namespace, f"{priority.name} {number}"), priority)
        await self.settle()

    async def answer(self, count):
        """The oldest call each time."""
        for _ in range(count):
            self.under_way.pop(next(iter(self.under_way))).set_result(None)
            await self.settle()

    async def settle(self):
        for _ in range(30):
            await asyncio.sleep(0)

    def places(self):
        return Counter(Priority[key.name.split()[0]] for key in self.under_way)


@pytest.fixture
async def cluster():
    cluster = SlowCluster(10, spare=2)
    running = asyncio.create_task(cluster.budget.run())
    yield cluster
    running.cancel()
    await asyncio.wait([running])


async def test_a_namespaces_clean_up_leaves_places_for_its_starts_which_go_ahead_of_the_rest(cluster):
    await cluster.add(Priority.CLEAN_UP, 100)
    await cluster.add(Priority.URGENT, 3)
    assert cluster.places() == {Priority.CLEAN_UP: 8, Priority.URGENT: 2}
    await cluster.answer(1)
    assert cluster.begun[10] == Key("team", "URGENT 2")


async def test_clean_up_and_routine_work_leave_places_at_which_a_start_begins_at_once(cluster):
    await cluster.add(Priority.CLEAN_UP, 6, "one")
    await cluster.add(Priority.ROUTINE, 100, "another")
    await cluster.add(Priority.URGENT, 5, "third")
    assert cluster.places() == {Priority.CLEAN_UP: 6, Priority.ROUTINE: 4, Priority.URGENT: 2}


@pytest.mark.parametrize(("waiting", "share"), [(100, 2), (FAR_BEHIND + 100, 5)])
async def test_clean_up_has_a_sure_share_among_endless_starts_and_half_once_it_is_far_behind(cluster, waiting, share):
    await cluster.add(Priority.URGENT, 1000)
    await cluster.add(Priority.CLEAN_UP, waiting)
    await cluster.answer(50)
    assert cluster.places() == {Priority.URGENT: 10 - share, Priority.CLEAN_UP: share}


async def test_a_budget_is_exhausted_only_while_starts_wait_for_places(cluster):
    await cluster.add(Priority.CLEAN_UP, 100)
    assert not cluster.budget.is_exhausted
    await cluster.add(Priority.DISPATCH, 3)
    assert cluster.budget.is_exhausted
    await cluster.answer(1)
    assert not cluster.budget.is_exhausted


async def test_a_release_does_not_wait_behind_a_flood_of_creates(cluster):
    await cluster.add(Priority.DISPATCH, 1000)
    await cluster.add(Priority.URGENT, 1)
    await cluster.answer(1)
    assert cluster.begun[10] == Key("team", "URGENT 0")


async def test_work_queues_that_share_a_budget_share_its_places_evenly(cluster):
    other_queue = WorkQueue("other", cluster._call, cluster.budget)
    await cluster.add(Priority.URGENT, 1000, "first")
    await cluster.add(Priority.URGENT, 1000, "second", other_queue)
    await cluster.answer(50)
    assert Counter(key.namespace for key in cluster.under_way) == {"first": 6, "second": 6}


async def test_I_4_a_namespace_whose_calls_all_hang_leaves_room_for_another(cluster):
    await cluster.add(Priority.URGENT, 100, "greedy")
    await cluster.add(Priority.URGENT, 1, "other")
    assert Counter(key.namespace for key in cluster.begun) == {"greedy": 10, "other": 1}


async def test_a_key_waits_once_at_its_highest_priority_and_gets_another_turn_if_added_during_its_own(cluster):
    await cluster.add(Priority.ROUTINE, 100)
    late, busy = Key("team", "ROUTINE 99"), Key("team", "ROUTINE 0")
    for key in (late, busy):
        for priority in (Priority.URGENT, Priority.ROUTINE):
            cluster.queue.add(key, priority)
    await cluster.answer(101)
    assert cluster.begun[8:10] == [late, busy]
    assert (len(cluster.begun), cluster.under_way) == (101, {})


async def test_the_end_of_one_turn_starts_all_that_it_has_made_room_for(cluster):
    await cluster.add(Priority.ROUTINE, 8)
    await cluster.add(Priority.CLEAN_UP, 3, "other")
    await cluster.add(Priority.URGENT, 3)
    await cluster.answer(2)
    assert cluster.places() == {Priority.ROUTINE: 6, Priority.CLEAN_UP: 3, Priority.URGENT: 3}


async def test_a_key_can_still_be_added_while_a_lost_lease_ends_the_budget():
    async def fail(key):
        raise LeaseLostError("lost")

    queue = WorkQueue("test", fail, CallBudget(HeldLease(), 10))
    running = asyncio.create_task(queue.run())
    await asyncio.sleep(0)
    queue.add("first")
    await asyncio.sleep(0)
    for number in range(5):
        await asyncio.sleep(0)
        queue.add(number)
    with pytest.RaisesGroup(LeaseLostError):
        await running


async def test_a_budget_has_no_more_tasks_than_it_has_needed(cluster):
    await cluster.settle()
    before = asyncio.all_tasks()
    for _ in range(3):
        await cluster.add(Priority.URGENT, 2)
        await cluster.answer(2)
    assert (len(cluster.begun), len(asyncio.all_tasks() - before)) == (6, 2)


def test_a_key_can_be_put_off_twice_by_less_than_the_loops_resolution():
    async def put_off():
        cluster = SlowCluster(1, spare=0)
        running = asyncio.create_task(cluster.budget.run())
        for seconds in (0, 0, 5):
            cluster.queue.add_after("key", seconds)
        await cluster.settle()
        running.cancel()
        await asyncio.wait([running])
        return cluster.begun

    assert uvloop.run(put_off()) == ["key"]
