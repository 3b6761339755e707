"""Finding the workloads that have been in line for too long, and remembering who was told of which wait."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from hub.api import keys
from hub.store.db.columns import Json
from hub.store.db.database import Transaction
from hub.store.schema.job_ids import number_of, submission_of

AT_ONCE = 1000


class WaitKey(NamedTuple):
    id: str
    """Of a workload, or of a submission, whose jobs count as one wait."""
    namespace: str
    receiver: str
    by_admin: bool
    since: datetime


class QueueLimit(NamedTuple):
    """A receiver is to hear of each job of that LocalQueue that has waited for so long."""

    namespace: str
    local_queue: str
    seconds: int
    receiver: str
    by_admin: bool


class Wait(NamedTuple):
    key: WaitKey
    waiting_since: datetime
    name: str
    """Of the job, or of the submission."""
    is_submission: bool
    job_kind: str | None
    submitter: str | None
    local_queue: str
    cluster_queue: str | None
    reason: str
    message: str


_OVERDUE = sa.text(f"""
    WITH chosen AS (
        SELECT id, receiver, false AS by_admin, (subscription #>> '{{events,waiting_seconds}}')::integer AS seconds
        FROM hub.workloads, jsonb_array_elements_text(subscription -> 'receivers') receiver
        WHERE NOT closed AND subscription IS NOT NULL AND subscription #>> '{{events,waiting_seconds}}' IS NOT NULL
        UNION ALL
        SELECT id, receiver, by_admin, seconds FROM hub.workloads JOIN jsonb_to_recordset(:queues)
            AS q(namespace text, local_queue text, receiver text, by_admin boolean, seconds integer)
            USING (namespace, local_queue)
        WHERE NOT closed AND jsonb_array_length(:queues) > 0
    ), overdue AS (
        SELECT coalesce(s.id, w.id) AS id, w.namespace, receiver, by_admin,
               coalesce(s.submitted_at, t.waiting_since) AS since, t.waiting_since,
               coalesce(s.name, w.job_name, w.name) AS name, s.id IS NOT NULL AS is_submission,
               w.job_kind, w.submitter, w.local_queue, w.cluster_queue, w.reason, w.message
        FROM chosen JOIN report.time_in_line t USING (id) JOIN hub.workloads w USING (id)
        LEFT JOIN hub.submissions s ON s.id = {submission_of("w.id")}
            AND w.labels ? '{keys.SUBMISSION}' AND w.arrival = {number_of("w.id")}
        WHERE t.waiting_since + seconds * interval '1s' <= :now
    ), untold AS (
        SELECT DISTINCT ON (id, namespace, receiver, by_admin) * FROM overdue o WHERE NOT EXISTS (
            SELECT FROM hub.told_waits t WHERE (t.id, t.namespace, t.receiver, t.by_admin, t.since)
                = (o.id, o.namespace, o.receiver, o.by_admin, o.since) OFFSET 0
        ) ORDER BY id, namespace, receiver, by_admin, waiting_since, reason, message
    )
    SELECT id::text, {", ".join((*WaitKey._fields[1:], *Wait._fields[1:]))} FROM untold
    ORDER BY row_number() OVER (PARTITION BY namespace ORDER BY waiting_since, id, receiver, by_admin), namespace
    LIMIT {AT_ONCE}""").bindparams(sa.bindparam("queues", type_=Json))
_MARK = sa.text("""
    INSERT INTO hub.told_waits AS t SELECT * FROM jsonb_populate_recordset(CAST(NULL AS hub.told_waits), :waits)
    ON CONFLICT (id, namespace, receiver, by_admin) DO UPDATE SET since = excluded.since WHERE t.since != excluded.since
    RETURNING id::text, namespace, receiver, by_admin, since""").bindparams(sa.bindparam("waits", type_=Json))
_FORGET = sa.text("""
    DELETE FROM hub.told_waits t WHERE NOT EXISTS (SELECT FROM hub.workloads WHERE id = t.id AND NOT closed)
    AND NOT EXISTS (SELECT FROM hub.submissions WHERE id = t.id)""")


async def overdue(transaction: Transaction, limits: Iterable[QueueLimit], now: datetime) -> list[Wait]:
    """Those not told of yet, with namespaces taking turns."""
    queues = [limit._asdict() for limit in limits]
    found, size = await transaction.execute(_OVERDUE, {"queues": queues, "now": now}), len(WaitKey._fields)
    return [Wait(WaitKey(*row[:size]), *row[size:]) for row in found]


async def mark_as_told(transaction: Transaction, waits: Collection[WaitKey]) -> set[WaitKey]:
    """Gives those that were not marked before."""
    return {WaitKey(*row) for row in await transaction.execute(_MARK, {"waits": [each._asdict() for each in waits]})}


async def forget_ended(transaction: Transaction) -> None:
    await transaction.execute(_FORGET)
