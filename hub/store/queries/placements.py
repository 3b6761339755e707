"""Where the hub has placed an attempt."""

from typing import NamedTuple

import sqlalchemy as sa

from hub.store.db.database import Transaction
from hub.store.schema.tables import attempts, workloads


class Placement(NamedTuple):
    attempt: str
    worker: str
    job_kind: str | None
    job_name: str | None
    is_removed: bool
    """Nothing of its workload is left on any worker."""


async def placement_of(transaction: Transaction, namespace: str, attempt: str) -> Placement | None:
    a, w = attempts.c, workloads.c
    query = (
        sa.select(a.id, a.worker, w.job_kind, w.job_name, w.closed)
        .join_from(attempts, workloads, a.workload_id == w.id)
        .where(a.id == attempt, w.namespace == namespace)
    )
    row = (await transaction.execute(query)).first()
    return Placement(*row) if row else None
