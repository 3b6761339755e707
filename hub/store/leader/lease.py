"""The lease that makes one replica the leader, and the fence around every deciding transaction.

Safety rests on the token alone: a transaction commits only while it holds a lock on the row with
its token, and a takeover must change that token. Expiry only decides when a takeover may happen.

A term also ends if the database may have lost commits: when the server is no longer the same process,
or the row is older than this replica last wrote it. Behind a pooler, no error would say so.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub import clock, ids
from hub.errors import LeaseLostError
from hub.store.db.database import Database, Transaction
from hub.store.db.prepared import prepared
from hub.store.schema.tables import lease

DURATION = timedelta(seconds=4)

# Shorter than the lease, so that a leader frozen inside a transaction cannot block the next one.
_IDLE_LIMIT = sa.func.set_config("idle_in_transaction_session_timeout", "3s", True)
_EXPIRY = sa.func.clock_timestamp() + DURATION
_SERVER = sa.func.pg_postmaster_start_time()
_IS_OURS = (
    (lease.c.token == sa.bindparam("held_token"))
    & (lease.c.expires_at >= sa.bindparam("held_until"))
    & (sa.bindparam("held_on") == _SERVER)
)
# FOR KEY SHARE blocks a change of token, but neither a renewal nor another fenced transaction.
_FENCE = prepared(sa.select(_IDLE_LIMIT).where(_IS_OURS).with_for_update(read=True, key_share=True))
_IS_TAKEN = sa.select(
    sa.exists().where(lease.c.expires_at >= sa.func.clock_timestamp(), lease.c.token != sa.bindparam("held_token"))
)
_LOST = "another replica has taken the lease, or the database was restarted or restored"
_ANSWER_SECONDS = 2 * DURATION.total_seconds()


class Lease:
    def __init__(self, database: Database, holder: str) -> None:
        self._database = database
        self._holder = holder
        self._token = ids.new_id()
        self._proof: dict[str, object] = dict.fromkeys(("held_token", "held_until", "held_on"))
        self._good_until = 0.0
        self._renewed = asyncio.Event()

    async def acquire(self) -> bool:
        """Takes a fresh token, so that nothing from this replica's previous term can still commit."""
        token = ids.new_id()
        values = {"token": token, "holder": self._holder, "expires_at": _EXPIRY}
        available = (lease.c.expires_at < sa.func.clock_timestamp()) | (lease.c.token == self._token)
        statement = (
            insert(lease)
            .values(name="leader", **values)
            .on_conflict_do_update(index_elements=[lease.c.name], set_=values, where=available)
        )
        return await self._extend(statement, {})

    async def is_free(self, transaction: Transaction) -> bool:
        """Whether `acquire` is worth a try. This only reads."""
        return not await transaction.scalar(_IS_TAKEN, {"held_token": self._token})

    async def renew(self) -> None:
        later = sa.func.greatest(_EXPIRY, lease.c.expires_at)
        if not await self._extend(sa.update(lease).where(_IS_OURS).values(expires_at=later), self._proof):
            raise LeaseLostError(_LOST)

    async def release(self) -> None:
        async with self._database.transaction() as transaction:
            await transaction.execute(sa.delete(lease).where(lease.c.token == self._token))

    async def confirmed(self) -> None:
        """Returns at once while the lease must still be ours. After a pause, waits for a renewal."""
        while clock.monotonic() > self._good_until:
            self._renewed.clear()
            await self._renewed.wait()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self._database.transaction() as transaction:
            if (await transaction.execute(_FENCE, self._proof)).first() is None:
                raise LeaseLostError(_LOST)
            yield transaction

    async def _extend(self, statement: sa.Insert | sa.Update, parameters: dict[str, object]) -> bool:
        started = clock.monotonic()
        async with self._database.transaction(_ANSWER_SECONDS) as transaction:
            await transaction.execute(sa.select(_IDLE_LIMIT))
            returning = statement.returning(lease.c.token, lease.c.expires_at, _SERVER)
            held = (await transaction.execute(returning, parameters or None)).first()
        if held:
            self._token, self._proof = held[0], dict(zip(self._proof, held, strict=True))
            self._good_until = started + DURATION.total_seconds()
            self._renewed.set()
        return held is not None
