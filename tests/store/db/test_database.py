import asyncio

import pytest
import sqlalchemy as sa


async def test_a_transaction_that_is_cancelled_at_any_moment_ends_as_cancelled(database):
    async def write():
        async with database.transaction() as transaction:
            began.set()
            while True:
                await transaction.execute(sa.text("SELECT :n"), [{"n": 1}, {"n": 2}])

    for turns in range(40):
        began, task = asyncio.Event(), asyncio.create_task(write())
        await began.wait()
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled(), repr(task.exception())


async def test_a_transaction_has_a_limit_on_locks_and_an_error_takes_it_back(database):
    async def write_and_fail():
        async with database.transaction() as transaction:
            await transaction.execute(sa.text("INSERT INTO hub.settings VALUES ('half', 'done')"))
            raise KeyError

    with pytest.raises(KeyError):
        await write_and_fail()
    async with database.transaction() as transaction:
        assert await transaction.scalar(sa.text("SHOW lock_timeout")) == "5s"
        assert await transaction.scalar(sa.text("SELECT count(*) FROM hub.settings WHERE name = 'half'")) == 0
