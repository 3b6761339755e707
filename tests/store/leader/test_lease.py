import asyncio

import pytest
import sqlalchemy as sa

from hub.errors import DatabaseError, LeaseLostError
from hub.store.leader.lease import Lease


async def expire(database):
    async with database.transaction() as transaction:
        await transaction.execute(sa.text("UPDATE hub.lease SET expires_at = now() - interval '1s'"))


async def test_a_former_leader_can_neither_commit_nor_renew(database):
    first, second = Lease(database, "first"), Lease(database, "second")
    assert await first.acquire()
    assert not await second.acquire()
    await expire(database)
    assert await second.acquire()

    with pytest.raises(LeaseLostError):
        async with first.transaction():
            pytest.fail("the fence let it in")
    with pytest.raises(LeaseLostError):
        await first.renew()
    await first.release()
    await second.renew()


async def test_a_released_lease_is_free_at_once(database):
    first = Lease(database, "first")
    assert await first.acquire()
    await first.release()
    assert await Lease(database, "second").acquire()


async def test_a_leader_frozen_in_a_transaction_is_cut_off_before_the_next_takes_over(database):
    first, second = Lease(database, "first"), Lease(database, "second")
    await first.acquire()

    async def freeze_and_wake():
        async with first.transaction() as transaction:
            await transaction.execute(sa.text("INSERT INTO hub.settings VALUES ('stale', 'decision')"))
            await expire(database)
            assert await asyncio.wait_for(second.acquire(), 30)

    with pytest.raises(DatabaseError):
        await freeze_and_wake()
    async with second.transaction() as transaction:
        assert await transaction.scalar(sa.text("SELECT count(*) FROM hub.settings WHERE name = 'stale'")) == 0


async def test_a_row_that_has_gone_back_in_time_ends_the_term(database):
    lease = Lease(database, "first")
    await lease.acquire()
    async with database.transaction() as transaction:
        await transaction.execute(sa.text("UPDATE hub.lease SET expires_at = expires_at - interval '1s'"))
    with pytest.raises(LeaseLostError, match="restarted or restored"):
        await lease.renew()
    assert await lease.acquire()


async def test_a_server_that_does_not_answer_is_hung_up_on(database):
    with pytest.raises(DatabaseError):
        async with database.transaction(0.2) as transaction:
            await transaction.execute(sa.text("SELECT pg_sleep(60)"))
    assert await Lease(database, "next").acquire()
