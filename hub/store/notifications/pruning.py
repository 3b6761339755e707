"""Which rows of notifications may be deleted. A pending one never is."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa

from hub.store.schema.notification_tables import outbox, receivers

_KEPT = timedelta(days=7)
# A leader that has nothing to do with notifications does not look at this table. No backoff lasts as long.
_UNCHECKED = timedelta(hours=2)


def rules(now: datetime) -> Iterator[tuple[sa.Table, sa.ColumnElement[bool]]]:
    yield outbox, outbox.c.finished_at < now - _KEPT
    yield receivers, receivers.c.checked_at < now - _UNCHECKED
