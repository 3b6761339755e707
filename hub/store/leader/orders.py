"""Orders and questions for the leader. Any replica may place one. The rows stay as a record."""

from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from hub import ids
from hub.api.model import Json
from hub.store.db.database import Transaction
from hub.store.schema.tables import orders

LIFETIME = timedelta(seconds=15)
"""An order that no leader has taken by then is never carried out, since whoever gave it was told so."""

_WAITING = orders.c.taken_at.is_(None) & (orders.c.placed_at > sa.func.now() - LIFETIME)
_ANY_WAITS = sa.select(sa.exists().where(_WAITING))


class Order(NamedTuple):
    id: str
    action: str
    subject: str
    user: str


async def place(transaction: Transaction, action: str, subject: str, user: str) -> str:
    order = Order(ids.new_id(), action, subject, user)
    await transaction.execute(sa.insert(orders).values(**order._asdict(), placed_at=sa.func.now()))
    return order.id


async def any_waits(transaction: Transaction) -> bool:
    return bool(await transaction.scalar(_ANY_WAITS))


async def take(transaction: Transaction) -> list[Order]:
    statement = sa.update(orders).where(_WAITING).values(taken_at=sa.func.now())
    return [Order(*row) for row in await transaction.execute(statement.returning(*orders.c[Order._fields]))]


async def answer(transaction: Transaction, order: Order, result: Json) -> None:
    await transaction.execute(sa.update(orders).where(orders.c.id == order.id).values(result=result))


async def progress(transaction: Transaction, order_id: str) -> tuple[bool, Json | None]:
    """Whether it has expired, and its result."""
    expired = orders.c.taken_at.is_(None) & (orders.c.placed_at < sa.func.now() - LIFETIME - timedelta(seconds=1))
    row = (await transaction.execute(sa.select(expired, orders.c.result).where(orders.c.id == order_id))).first()
    return (row[0], row[1]) if row else (True, None)


async def withdraw(transaction: Transaction, order_id: str) -> None:
    """For a mere question, which is not worth a record."""
    await transaction.execute(sa.delete(orders).where(orders.c.id == order_id))
