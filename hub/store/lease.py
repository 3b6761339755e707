"""The lease that makes one replica the leader, and the fence around every deciding transaction.

Safety rests on the token alone: a transaction commits only while it holds a lock on the row with
its token, and a takeover must change that token. Expiry only decides when a takeover may happen.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.errors import LeaseLostError
from hub.store.database import Database, Transaction
from hub.store.tables import lease

DURATION = timedelta(seconds=4)

# Shorter than the lease, so that a leader frozen inside a transaction cannot block the next one.
_IDLE_LIMIT = sa.func.set_config("idle_in_transaction_session_timeout", "3s", True)
_EXPIRY = sa.func.clock_timestamp() + DURATION
# FOR KEY SHARE blocks a change of token, but neither a renewal nor another fenced transaction.
_FENCE = sa.select(_IDLE_LIMIT).where(lease.c.token == sa.bindparam("token")).with_for_update(read=True, key_share=True)


class Lease:
    def __init__(self, database: Database, holder: str) -> None:
        self._database = database
        self._holder = holder
        self._token = str(uuid.uuid4())
        self._good_until = 0.0
        self._renewed = asyncio.Event()

    async def acquire(self) -> bool:
        """Takes a fresh token, so that nothing from this replica's previous term can still commit."""
        token = str(uuid.uuid4())
        values = {"token": token, "holder": self._holder, "expires_at": _EXPIRY}
        available = (lease.c.expires_at < sa.func.clock_timestamp()) | (lease.c.token == self._token)
        statement = (
            insert(lease)
            .values(name="leader", **values)
            .on_conflict_do_update(index_elements=[lease.c.name], set_=values, where=available)
        )
        acquired = await self._extend(statement.returning(lease.c.name))
        if acquired:
            self._token = token
        return acquired

    async def renew(self) -> None:
        statement = sa.update(lease).where(lease.c.token == self._token).values(expires_at=_EXPIRY)
        if not await self._extend(statement.returning(lease.c.name)):
            raise LeaseLostError("another replica has taken the lease")

    async def release(self) -> None:
        async with self._database.transaction() as transaction:
            await transaction.execute(sa.delete(lease).where(lease.c.token == self._token))

    async def confirmed(self) -> None:
        """Returns at once while the lease must still be ours. After a pause, waits for a renewal."""
        while time.monotonic() > self._good_until:
            self._renewed.clear()
            await self._renewed.wait()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self._database.transaction() as transaction:
            if (await transaction.execute(_FENCE, {"token": self._token})).first() is None:
                raise LeaseLostError("another replica has taken the lease")
            yield transaction

    async def _extend(self, statement: sa.Executable) -> bool:
        started = time.monotonic()
        async with self._database.transaction() as transaction:
            await transaction.execute(sa.select(_IDLE_LIMIT))
            held = (await transaction.execute(statement)).first() is not None
        if held:
            self._good_until = started + DURATION.total_seconds()
            self._renewed.set()
        return held
