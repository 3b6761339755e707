"""The loss clocks of unreachable workers. They outlive both a leader and a worker's registration."""

from collections.abc import Collection

import sqlalchemy as sa

from hub.lifecycle.workers.outage import Outage, OutageState
from hub.store.db.database import Transaction
from hub.store.schema.tables import outages


async def load(transaction: Transaction) -> list[Outage]:
    rows = await transaction.execute(sa.select(outages))
    return [Outage(row.worker, row.since, row.seconds, OutageState(row.fate), row.has_lasted) for row in rows]


async def replace_all(transaction: Transaction, current: Collection[Outage]) -> None:
    await transaction.execute(sa.delete(outages))
    if current:
        rows = [
            {
                "worker": o.worker,
                "since": o.since,
                "seconds": o.seconds,
                "fate": o.state.value,
                "has_lasted": o.has_lasted,
            }
            for o in current
        ]
        await transaction.execute(sa.insert(outages), rows)
