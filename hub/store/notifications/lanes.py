"""The pending notifications by receiver and namespace, and what keeps their number bounded."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.store.db.batches import Write, write_all
from hub.store.db.database import Transaction
from hub.store.notifications.outbox import COLUMNS, FIRST_FAILURE, IS_PENDING, Notification
from hub.store.schema.notification_tables import DeliveryState, outbox

_AT_ONCE = 5000
# One that has been tried may have arrived, and so must keep its id. A first failure's row keeps out later failures.
_IS_KEPT_APART = outbox.c.event.startswith("budget.") | (outbox.c.event == FIRST_FAILURE)
_MAY_BE_FOLDED = (outbox.c.tries == 0) & (outbox.c.namespace != "") & ~_IS_KEPT_APART
_GIVE_UP = Write(
    "lanes",
    """
    UPDATE hub.outbox o SET state = lane.state, error = lane.error, finished_at = lane.finished_at
    FROM jsonb_populate_recordset(CAST(NULL AS hub.outbox), :lanes) lane
    WHERE (o.receiver, o.namespace, o.by_admin) = (lane.receiver, lane.namespace, lane.by_admin)
    AND o.state = 'pending' AND o.at <= lane.at""",
)


class Lane(NamedTuple):
    receiver: str
    namespace: str
    by_admin: bool
    pending: int
    foldable: int
    oldest_at: datetime


class GivingUp(NamedTuple):
    state: DeliveryState
    error: str
    at: datetime
    """Later notifications stay."""


async def load(transaction: Transaction) -> list[Lane]:
    """Those that have waited longest come first."""
    key = outbox.c["receiver", "namespace", "by_admin"]
    query = sa.select(*key, sa.func.count(), sa.func.count().filter(_MAY_BE_FOLDED), sa.func.min(outbox.c.at))
    query = query.where(IS_PENDING).group_by(*key).order_by(sa.func.min(outbox.c.number))
    return [Lane._make(row) for row in await transaction.execute(query)]


async def give_up(transaction: Transaction, lanes: Mapping[Lane, GivingUp], now: datetime) -> None:
    rows = [lane._asdict() | how._asdict() | {"finished_at": now} for lane, how in lanes.items()]
    await write_all(transaction, {_GIVE_UP: rows})


async def take_excess(transaction: Transaction, lane: Lane, kept: int) -> list[Notification]:
    """Deletes them, so the same transaction must add their digest. The oldest comes first."""
    own = outbox.c
    in_lane = (own.receiver == lane.receiver, own.namespace == lane.namespace, own.by_admin == lane.by_admin)
    excess = sa.select(own.id).where(*in_lane, IS_PENDING, _MAY_BE_FOLDED).order_by(own.number)
    ids = sa.func.array(excess.offset(kept).limit(_AT_ONCE).correlate(None).scalar_subquery())
    taken = await transaction.execute(sa.delete(outbox).where(own.id == sa.any_(ids)).returning(own.number, *COLUMNS))
    return [Notification(*rest) for _, *rest in sorted(taken, key=lambda row: row.number)]
