import asyncio
from contextlib import asynccontextmanager
from unittest import mock

from hub.controllers.runtime.topics import Topic
from hub.controllers.workers.roster import Roster
from hub.errors import DatabaseError
from hub.lifecycle.workers.connection import Connection


async def save_all(count, error=None):
    """The workers of each transaction, and what each save gave."""
    batches = []

    @asynccontextmanager
    async def transaction():
        await asyncio.sleep(0)
        yield

    async def save_connections(transaction, connections, now):
        batches.append([each.worker for each in connections])
        if error:
            raise error

    roster = Roster(mock.Mock(transaction=transaction), Topic())
    with mock.patch("hub.store.state.workers.save_connections", save_connections):
        saves = (roster.save(Connection(f"w{number}")) for number in range(count))
        return batches, await asyncio.gather(*saves, return_exceptions=True)


async def test_states_that_come_during_a_transaction_share_the_next():
    assert await save_all(4) == ([["w0"], ["w1", "w2", "w3"]], [None] * 4)


async def test_no_state_counts_as_saved_after_its_transaction_has_failed():
    error = DatabaseError("gone")
    assert (await save_all(4, error))[1] == [error] * 4
