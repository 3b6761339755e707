"""The LocalQueues' decayed usage, so that it survives a restart."""

import sqlalchemy as sa

from hub.api.resources import Key
from hub.scheduling.cache.recent_use import RecentUse, Use
from hub.store.db.database import Transaction
from hub.store.db.upsert import upsert
from hub.store.schema.tables import local_queue_usage as table


async def load_recent_use(transaction: Transaction) -> dict[Key, Use]:
    rows = await transaction.execute(sa.select(table))
    return {Key(row.namespace, row.name): Use(row.consumed, row.sampled_at) for row in rows}


async def save_recent_use(transaction: Transaction, recent: RecentUse) -> None:
    keys, recent.unsaved = recent.unsaved, set()
    rows = [
        key._asdict() | {"consumed": use.consumed, "sampled_at": use.sampled_at, "score": recent.score(key)}
        for key in keys
        if (use := recent.by_queue.get(key))
    ]
    if rows:
        await transaction.execute(upsert(table), rows)
    if gone := [tuple(key) for key in keys - recent.by_queue.keys()]:
        await transaction.execute(sa.delete(table).where(sa.tuple_(table.c.namespace, table.c.name).in_(gone)))
