"""A queue's waiting workloads, in order. Any replica can read them, whether or not it leads.

As in Kueue, a position is an index into this list. So, unlike in the `report` views, the backlog is left out.
"""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.api.resources import Key
from hub.lifecycle.model.causes import Reason
from hub.lifecycle.model.records import State
from hub.store.db.database import Database
from hub.store.schema.tables import local_queue_usage, workloads


class Pending(NamedTuple):
    key: Key
    job_kind: str | None
    job_name: str
    source_uid: str
    submitted_at: datetime
    priority: int
    local_queue: str
    position: int
    local_position: int


async def pending_workloads(
    database: Database, cluster_queue: str, local_queue: Key | None = None, *, offset: int = 0, limit: int
) -> list[Pending]:
    w = workloads.c
    usage = local_queue_usage.c
    score = sa.select(usage.score).where(usage.namespace == w.namespace, usage.name == w.local_queue).scalar_subquery()
    order = (w.reason != Reason.PREEMPTING, sa.func.coalesce(score, 0), w.priority.desc(), w.queued_at, w.arrival)
    position = sa.func.row_number().over(order_by=order) - 1
    local_position = sa.func.row_number().over(partition_by=(w.namespace, w.local_queue), order_by=order) - 1
    ranked = (
        sa.select(w.namespace, w.name, w.job_kind, w.job_name, w.source_uid, w.submitted_at, w.priority, w.local_queue)
        .add_columns(position.label("position"), local_position.label("local_position"))
        .where(
            ~w.closed, w.cluster_queue == cluster_queue, w.state.in_([State.PENDING.value, State.INADMISSIBLE.value])
        )
        .subquery()
    )
    query = sa.select(ranked).order_by(ranked.c.position).offset(offset).limit(limit)
    if local_queue:
        query = query.where(ranked.c.namespace == local_queue.namespace, ranked.c.local_queue == local_queue.name)
    async with database.transaction() as transaction:
        return [Pending(Key(row.namespace, row.name), *row[2:]) for row in await transaction.execute(query)]
