"""The queues over time, and the workers and offers as they are now."""

from collections.abc import Iterable
from datetime import datetime
from operator import itemgetter

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.api.model import Json
from hub.scheduling.cache.queue_usage import QueueUsage
from hub.scheduling.config.policy import ClusterQueue
from hub.store.db.batches import Rows
from hub.store.db.database import Transaction
from hub.store.db.upsert import upsert
from hub.store.rollups.waits import start_of
from hub.store.schema.report_tables import offers, queue_samples, quota_samples, worker_facts

FINE, MEDIUM, COARSE = STEPS = (10, 300, 3600)


async def last_sampled_at(transaction: Transaction) -> datetime | None:
    """Within seconds, that is when there last was a leader. After a restore it is the time of the backup."""
    latest = [sa.select(sa.func.max(queue_samples.c.at)).where(queue_samples.c.step_seconds == s) for s in STEPS]
    at: datetime | None = await transaction.scalar(
        sa.select(sa.func.greatest(*(each.scalar_subquery() for each in latest)))
    )
    return at


async def sample_queues(
    transaction: Transaction, queues: Iterable[tuple[ClusterQueue, QueueUsage]], now: datetime
) -> None:
    """A sample has the longest step of which it is the first, so dropping the shorter steps thins them out."""
    last = await last_sampled_at(transaction)
    step = max((step for step in STEPS if last is None or last < start_of(step, now)), default=FINE)
    counts: list[Json] = []
    amounts: list[Json] = []
    for queue, queue_usage in queues:
        key = {"step_seconds": step, "at": start_of(FINE, now), "cluster_queue": queue.name}
        counts.append(key | {"pending": queue_usage.pending, "admitted": queue_usage.reserving})
        for slot in {*queue.quotas, *+queue_usage.usage}:
            nominal = queue.quotas[slot].nominal if slot in queue.quotas else 0
            sizes = {"used": float(queue_usage.usage[slot]), "nominal": float(nominal)}
            amounts.append(key | {"flavor": slot[0], "resource": slot[1]} | sizes)
    for table, rows in ((queue_samples, counts), (quota_samples, amounts)):
        if rows:
            await transaction.execute(insert(table).on_conflict_do_nothing(), rows)


async def replace_fleet(
    transaction: Transaction, workers: Rows, made: Rows, earlier: tuple[Rows, Rows] | None = None
) -> None:
    """Given the `earlier` workers and offers as they are stored, it writes only what differs."""
    for table, rows, stored in zip((worker_facts, offers), (workers, made), earlier or (None, None), strict=True):
        key_of = itemgetter(*table.primary_key.columns.keys())
        before = {key_of(row): row for row in stored or ()}
        if stored is None or before.keys() - map(key_of, rows):
            await transaction.execute(sa.delete(table))
            before = {}
        if changed := [row for row in rows if before.get(key_of(row)) != row]:
            await transaction.execute(upsert(table), changed)
