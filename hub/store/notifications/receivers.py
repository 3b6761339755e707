"""The receivers as the leader has read them, for the reports, and each one's backoff."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.api.extensions.receivers import Receiver
from hub.store.db.batches import Write, write_all
from hub.store.db.database import Transaction
from hub.store.schema.notification_tables import receivers


class Backoff(NamedTuple):
    failures: int = 0
    error: str | None = None
    next_try_at: datetime | None = None


_WRITE = Write.upserting(receivers, ["checked_at"], without=Backoff._fields)


async def replace_all(transaction: Transaction, current: Collection[Receiver], now: datetime) -> None:
    """One whose Secret has changed begins afresh."""
    versions = [(each.name, each.version) for each in current]
    await transaction.execute(sa.delete(receivers).where(sa.tuple_(*receivers.c["name", "version"]).not_in(versions)))
    rows = [
        {
            "name": each.name,
            "version": each.version,
            "format": each.address and each.address.format,
            "namespaces": each.namespaces,
            "problem": each.problem,
            "checked_at": now,
        }
        for each in current
    ]
    await write_all(transaction, {_WRITE: rows})


async def load_backoffs(transaction: Transaction) -> dict[str, Backoff]:
    query = sa.select(receivers.c.name, *receivers.c[Backoff._fields]).where(receivers.c.failures > 0)
    return {name: Backoff(*rest) for name, *rest in await transaction.execute(query)}


async def failures_of(transaction: Transaction, receiver: Receiver) -> int:
    return await transaction.scalar(sa.select(receivers.c.failures).where(_is(receiver))) or 0


async def save_backoff(transaction: Transaction, receiver: Receiver, backoff: Backoff) -> None:
    statement = sa.update(receivers).where(_is(receiver), receivers.c.failures != backoff.failures)
    await transaction.execute(statement.values(backoff._asdict()))


def _is(receiver: Receiver) -> sa.ColumnElement[bool]:
    """What came of an old address says nothing of the new one."""
    return (receivers.c.name == receiver.name) & (receivers.c.version == receiver.version)
