"""Deleting old history, a little at a time. Open workloads, unsettled attempts and daily totals are never touched."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa

from hub.scheduling.budgets.ledger import earliest_period_start
from hub.store.db.database import Transaction
from hub.store.notifications import pruning as notifications
from hub.store.rollups import samples, waits
from hub.store.schema.budget_tables import spending
from hub.store.schema.gpu_tables import gpu_samples
from hub.store.schema.report_tables import first_starts, pod_accesses, queue_samples, quota_samples
from hub.store.schema.report_tables import waits as wait_periods
from hub.store.schema.tables import (
    attempts,
    audits,
    collections,
    connection_changes,
    orders,
    outages,
    workers,
    workloads,
)

BATCH = 500

_Rule = tuple[sa.Table, sa.ColumnElement[bool]]
_THINNED_AFTER = {samples.FINE: timedelta(hours=3), samples.MEDIUM: timedelta(days=7)}
_ROW = sa.literal_column("ctid", sa.Text)
# Its row is how the hub knows to delete the job at once when the worker returns.
_MAY_STILL_RUN = sa.exists().where(outages.c.worker == attempts.c.worker, outages.c.since <= attempts.c.ended_at)


async def prune(transaction: Transaction, retention: timedelta, now: datetime) -> bool:
    """With no `retention`, samples are still thinned out. Says whether there may be more to delete."""
    counted = await waits.counted_until(transaction)
    rules = [*_thinning(now, counted), *(_expired(min(now - retention, counted)) if retention and counted else ())]
    has_more = False
    for table, old in rules:
        # Rows that the cycle has locked are left for later, so that neither waits long for the other.
        some = sa.select(_ROW).select_from(table).where(old).limit(BATCH).with_for_update(skip_locked=True)
        if "step_seconds" in table.c:
            # The coarser steps have many old rows. Expecting as many here, Postgres would scan the table for them.
            some = some.order_by(table.c.at)
        deleted = await transaction.execute(
            sa.delete(table).where(sa.any_(sa.func.array(some.correlate(None).scalar_subquery())) == _ROW)
        )
        has_more |= deleted.rowcount == BATCH
    return has_more


def _of_step(table: sa.Table, step: int, before: datetime) -> _Rule:
    return table, (table.c.step_seconds == step) & (table.c.at < before)


def _thinning(now: datetime, counted: datetime | None) -> Iterator[_Rule]:
    for step, age in _THINNED_AFTER.items():
        yield from (_of_step(table, step, now - age) for table in (queue_samples, quota_samples))
    yield _of_step(gpu_samples, samples.MEDIUM, now - _THINNED_AFTER[samples.MEDIUM])
    yield _of_step(wait_periods, waits.MINUTE, now - timedelta(days=1))
    # With a week to spare, for a leader whose clock is behind.
    yield spending, spending.c.day < earliest_period_start(now - timedelta(days=7)).date()
    if counted:
        yield first_starts, first_starts.c.at < counted - timedelta(days=2)
    yield from notifications.rules(now)


def _expired(before: datetime) -> Iterator[_Rule]:
    # With OFFSET it is asked for each old workload, and not joined to them all.
    needed = sa.select(1).where(attempts.c.workload_id == workloads.c.id, ~attempts.c.settled | _MAY_STILL_RUN)
    yield workloads, workloads.c.closed & (workloads.c.ended_at < before) & ~needed.offset(0).exists()
    for table in (queue_samples, quota_samples):
        yield from (_of_step(table, step, before) for step in samples.STEPS)
    yield from (_of_step(wait_periods, step, before) for step in (waits.MINUTE, waits.HOUR))
    yield from ((table, table.c.at < before) for table in (collections, audits, pod_accesses))
    # A worker keeps the row that says since when it has been as it is.
    own, later = connection_changes.c, connection_changes.alias().c
    is_outdated = sa.exists().where(later.worker == own.worker, later.id > own.id)
    yield connection_changes, (own.at < before) & (is_outdated | own.worker.not_in(sa.select(workers.c.name)))
    # Whoever gave an order may still be waiting for its answer.
    yield orders, (orders.c.placed_at < before) & (orders.c.placed_at < sa.func.now() - timedelta(minutes=5))
