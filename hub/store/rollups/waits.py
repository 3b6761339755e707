"""Percentiles of the wait for a first start. They cannot be added up, so each period's are computed afresh."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from hub.store.db.database import Transaction
from hub.store.leader import settings
from hub.store.schema.tables import attempts

MINUTE, HOUR, DAY = STEPS = (60, 3600, 86400)

_SETTING = "waits counted until"
# A start is committed some time after the moment that it records.
_LATE = timedelta(minutes=2)

_GATHER = sa.text("""
    WITH added AS (
        INSERT INTO hub.first_starts
        SELECT w.id, a.started_at, r.cluster_queue,
               greatest(0, date_part('epoch', a.started_at - coalesce(e.at, w.submitted_at)))
        FROM hub.attempts a
        JOIN hub.workloads w ON w.id = a.workload_id
        JOIN hub.reservations r ON r.id = a.reservation_id
        LEFT JOIN hub.line_entries e ON e.workload_id = w.id AND e.at <= a.started_at
        WHERE a.started_at >= :since AND a.started_at < :until AND (a.number = 1 OR NOT EXISTS (
            SELECT FROM hub.attempts WHERE workload_id = a.workload_id AND started_at < a.started_at
        ))
        ON CONFLICT DO NOTHING RETURNING at
    )
    SELECT min(at) FROM added
""")
_SUMMARIZE = sa.text("""
    INSERT INTO hub.waits
    SELECT :step, period, cluster_queue, started, p[1], p[2], p[3], p[4] FROM (
        SELECT to_timestamp(floor(date_part('epoch', at) / :step) * :step) AS period, cluster_queue,
               count(*) AS started, percentile_cont(ARRAY[0.5, 0.9, 0.99, 1]) WITHIN GROUP (ORDER BY seconds) AS p
        FROM hub.first_starts WHERE at >= :since GROUP BY 1, 2
    ) periods
    ON CONFLICT (step_seconds, at, cluster_queue) DO UPDATE
    SET (started, p50, p90, p99, longest) =
        (excluded.started, excluded.p50, excluded.p90, excluded.p99, excluded.longest)
""")


def start_of(step: int, moment: datetime) -> datetime:
    return datetime.fromtimestamp(moment.timestamp() // step * step, UTC)


async def counted_until(transaction: Transaction) -> datetime | None:
    stored = await settings.read(transaction, _SETTING)
    return datetime.fromisoformat(stored) if stored else None


async def count_waits(transaction: Transaction, now: datetime) -> bool:
    """A few hours' worth at most. Says whether there is more."""
    if not (since := await counted_until(transaction)):
        since = await transaction.scalar(sa.select(sa.func.min(attempts.c.started_at))) or now
    until = min(now, since + timedelta(hours=6))
    if earliest := await transaction.scalar(_GATHER, {"since": min(since, now) - _LATE, "until": until}):
        for step in STEPS:
            await transaction.execute(_SUMMARIZE, {"step": step, "since": start_of(step, earliest)})
    await settings.write(transaction, _SETTING, until.isoformat())
    return until < now
