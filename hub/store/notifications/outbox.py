"""Adding notifications, and handing them out to be sent. A row is finished only after its receiver has answered."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.api.extensions.receivers import Receiver
from hub.api.model import Json
from hub.store.db.batches import Write
from hub.store.db.database import Transaction
from hub.store.schema.notification_tables import DeliveryState, outbox, receivers

FIRST_FAILURE = "submission.failing"
_TRIES_IN_A_ROW = 5


class Notification(NamedTuple):
    id: str
    receiver: str
    by_admin: bool
    namespace: str
    job_kind: str | None
    event: str
    at: datetime
    subject: str
    text: str
    details: Json


COLUMNS = outbox.c[Notification._fields]
_INSERT = Write.inserting(outbox, without=[each.name for each in outbox.c if each.name not in Notification._fields])
ADD = _INSERT._replace(sql=f"{_INSERT.sql} ON CONFLICT DO NOTHING")
"""An id follows from the event and the receiver, so what is found twice is sent once."""

IS_PENDING = outbox.c.state == sa.literal_column(f"'{DeliveryState.PENDING}'")


async def take_next(
    transaction: Transaction, receiver: Receiver, after: str | None, now: datetime
) -> Notification | None:
    """The oldest of the namespace that follows `after`, so that namespaces take turns. None during a backoff."""
    own = outbox.c
    is_allowed = sa.true() if receiver.namespaces is None else own.by_admin | own.namespace.in_(receiver.namespaces)
    is_backing_off = sa.exists().where(receivers.c.name == receiver.name, receivers.c.next_try_at > now)
    # A tenant's text may be what the receiver fails on. But "down" must never come after "up".
    rounds_failed = sa.case((own.namespace != "", own.tries // _TRIES_IN_A_ROW), else_=0)
    turn = [] if after is None else [own.namespace <= after]
    first = sa.select(own.id).where(own.receiver == receiver.name, IS_PENDING, is_allowed, ~is_backing_off)
    first = first.order_by(*turn, own.namespace, rounds_failed, own.number).limit(1)
    take = sa.update(outbox).where(own.id == first.correlate(None).scalar_subquery()).values(tries=own.tries + 1)
    row = (await transaction.execute(take.returning(*COLUMNS))).first()
    return Notification(*row) if row else None


async def finish(
    transaction: Transaction, notification: Notification, state: DeliveryState, error: str | None, now: datetime
) -> None:
    statement = sa.update(outbox).where(outbox.c.id == notification.id)
    await transaction.execute(statement.values(state=state.value, error=error, finished_at=now))
