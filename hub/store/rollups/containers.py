"""What is kept of an attempt's containers once its job has left the worker."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from hub.lifecycle.objects.containers import MOST_CONTAINERS, Container
from hub.store.db.columns import AnyText
from hub.store.db.database import Transaction
from hub.store.schema.report_tables import containers, missed_deadlines


class Kept(NamedTuple):
    container: Container
    tail: str | None
    remark: str
    """What is missing of its log, and why."""


# The same container is kept several times, perhaps with less luck. What was known of it stays.
_KEEP = sa.text("""
    INSERT INTO hub.containers AS old (attempt_id, pod, name, node, exit_code, reason, tail, remark, failed_at)
    VALUES (:attempt, :pod, :name, :node, :exit_code, :reason, :tail, :remark, :failed_at)
    ON CONFLICT (attempt_id, pod, name) DO UPDATE
    SET node = excluded.node, exit_code = excluded.exit_code, reason = excluded.reason, kept_at = now(),
        failed_at = excluded.failed_at, tail = coalesce(excluded.tail, old.tail),
        remark = CASE WHEN excluded.tail IS NULL AND old.tail IS NOT NULL THEN old.remark ELSE excluded.remark END
    WHERE excluded.exit_code IS NOT NULL OR old.exit_code IS NULL
""").bindparams(sa.bindparam("tail", type_=AnyText))

# A long job can go through any number of pods. Those that failed, and then the latest, get the room.
_TRIM = sa.text("""
    WITH ranked AS (
        SELECT pod, name, row_number() OVER best AS place, sum(length(tail)) OVER best AS total
        FROM hub.containers WHERE attempt_id = :attempt
        WINDOW best AS (ORDER BY coalesce(exit_code, 0) = 0, kept_at DESC, pod, name)
    ), dropped AS (
        DELETE FROM hub.containers
        WHERE attempt_id = :attempt AND (pod, name) IN (SELECT pod, name FROM ranked WHERE place > :most)
    )
    UPDATE hub.containers SET tail = NULL, remark = 'No log was kept: those of other containers took its room'
    WHERE attempt_id = :attempt AND tail IS NOT NULL
      AND (pod, name) IN (SELECT pod, name FROM ranked WHERE place <= :most AND total > :room)
""")


async def keep(transaction: Transaction, attempt: str, all_kept: Iterable[Kept], room: int) -> None:
    """`room` is for the logs of the whole attempt."""
    rows = [
        {"attempt": attempt, "tail": tail, "remark": remark}
        | {name: getattr(container, name) for name in ("pod", "name", "node", "exit_code", "reason", "failed_at")}
        for container, tail, remark in all_kept
    ]
    # Several pods of one attempt may end together, and their trimming would deadlock.
    await transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(attempt, 0))))
    await transaction.execute(_KEEP, rows)
    await transaction.execute(_TRIM, {"attempt": attempt, "most": MOST_CONTAINERS, "room": room})


async def keep_missed_deadline(transaction: Transaction, attempt: str) -> None:
    await transaction.execute(insert(missed_deadlines).values(attempt_id=attempt).on_conflict_do_nothing())


class FailedAttempt(NamedTuple):
    id: str
    namespace: str
    workload_name: str
    job_kind: str
    job_name: str
    job_uid: str


async def recent_failures_without_any(transaction: Transaction, worker: str) -> list[FailedAttempt]:
    """Those of which an earlier leader may not have lived to keep the containers."""
    statement = sa.text("""
        SELECT a.id, w.namespace, w.name, w.job_kind, w.job_name, w.source_uid
        FROM hub.workloads w JOIN hub.attempts a ON a.workload_id = w.id
        WHERE w.state = 'failed' AND a.outcome = 'failed' AND a.worker = :worker
          AND w.ended_at > (SELECT max(ended_at) FROM hub.workloads) - interval '5 minutes'
          AND NOT EXISTS (SELECT FROM hub.containers WHERE attempt_id = a.id)
        ORDER BY w.ended_at, a.id""")
    return [FailedAttempt(*row) for row in await transaction.execute(statement, {"worker": worker})]


async def load(transaction: Transaction, attempt: str) -> list[Container]:
    c = containers.c
    columns = (c.pod, c.name, c.node, c.reason, c.exit_code, c.remark, c.tail.is_not(None))
    rows = await transaction.execute(sa.select(*columns).where(c.attempt_id == attempt).order_by(c.pod, c.name))
    return [Container(*row[:6], has_log=row[6]) for row in rows]


async def tail(transaction: Transaction, attempt: str, container: Container) -> str:
    c = containers.c
    query = sa.select(c.tail).where(c.attempt_id == attempt, c.pod == container.pod, c.name == container.name)
    return await transaction.scalar(query) or ""
